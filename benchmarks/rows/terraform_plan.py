"""Terraform plans a fleet that is already as declared."""

from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Case, Json, Scale
from benchmarks.peers import WIDE
from benchmarks.peers.terraform import terraform


def measure(scale: Scale, folder: Path) -> Json:
    with simulated(Case(0)) as cloud, terraform(cloud, folder) as tool:
        tool.pretend_to_have_created(scale.unchanged)
        return {
            "version": tool.version(),
            "default": tool.plan(scale.unchanged),
            "wide": tool.plan(scale.unchanged, WIDE),
        }
