"""Setpoint creates a fleet: at two operation times, and with latency."""

from dataclasses import asdict
from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Json, Scale
from benchmarks.programs import Setpoint


def measure(scale: Scale, folder: Path) -> Json:
    figures = {}
    for name, case in scale.cases.items():
        with simulated(case) as cloud:
            figures[name] = asdict(case) | Setpoint(cloud, folder).create(scale.fleet)
    return figures
