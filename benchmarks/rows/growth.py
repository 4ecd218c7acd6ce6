"""Setpoint creates a large stack, and one ten times as large. Short operations leave only its own work to be timed."""

from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Case, Json, Scale
from benchmarks.programs import Setpoint

_CASE = Case(1)


def measure(scale: Scale, folder: Path) -> Json:
    figures: Json = {"op_seconds": _CASE.op_seconds}
    for name, count in zip(("smaller", "larger"), scale.growth, strict=True):
        with simulated(_CASE) as cloud:
            figures[name] = Setpoint(cloud, folder).create(count)
    return figures
