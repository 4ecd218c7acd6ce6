"""Ansible creates the fleet with `async`, and with a fork for each VM."""

from dataclasses import asdict
from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Json, Scale
from benchmarks.peers import ansible


def measure(scale: Scale, folder: Path) -> Json:
    case = scale.cases["standard"]
    figures: Json = {"version": ansible.prepare(folder)}
    for style in ("async", "forks"):
        with simulated(case) as cloud:
            figures[style] = asdict(case) | ansible.create(cloud, folder, scale.fleet, style)
    return figures
