"""Setpoint creates a fleet that does not fit into one minute's rate quota."""

from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Json, Scale
from benchmarks.programs import Setpoint


def measure(scale: Scale, folder: Path) -> Json:
    with simulated(scale.cases["standard"]) as cloud:
        cloud.limit_rate(scale.per_minute)
        return {"per_minute": scale.per_minute} | Setpoint(cloud, folder).create(scale.fleet)
