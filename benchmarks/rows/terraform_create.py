"""Terraform creates the fleet with every VM in flight at once, in each of Setpoint's cases."""

from dataclasses import asdict
from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Json, Scale
from benchmarks.peers import WIDE
from benchmarks.peers.terraform import terraform

_POLL_INTERVALS = (None, "2s", "5s")


def measure(scale: Scale, folder: Path) -> Json:
    figures: Json = {}
    for name, case in scale.cases.items():
        runs = []
        for interval in _POLL_INTERVALS:
            with simulated(case) as cloud, terraform(cloud, folder, interval) as tool:
                runs.append(asdict(case) | {"poll_interval": interval} | tool.create(scale.fleet, WIDE))
                figures["version"] = tool.version()
        figures[name] = min(runs, key=lambda run: run["seconds"])
    return figures
