"""Terraform creates the fleet with every VM in flight at once, in each of Setpoint's cases."""

from dataclasses import asdict
from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Json, Scale
from benchmarks.peers import WIDE
from benchmarks.peers.terraform import terraform


def measure(scale: Scale, folder: Path) -> Json:
    figures: Json = {}
    for name, case in scale.cases.items():
        with simulated(case) as cloud, terraform(cloud, folder) as tool:
            figures[name] = asdict(case) | tool.create(scale.fleet, WIDE)
            figures["version"] = tool.version()
    return figures
