"""Setpoint plans and applies a fleet that is already as declared."""

from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Case, Json, Scale, require
from benchmarks.programs import Setpoint


def measure(scale: Scale, folder: Path) -> Json:
    figures: Json = {"vms": scale.unchanged}
    with simulated(Case(0)) as cloud:
        setpoint = Setpoint(cloud, folder)
        setpoint.create(scale.unchanged)
        for verb in ("plan", "apply"):
            figures[verb], report = setpoint.run(verb)
            require(not report["changed"] and not figures[verb]["writes"], f"{verb} found something to do")
            require(len(report["resources"]) == scale.unchanged, f"{verb} left resources out")
        cloud.require_running(setpoint.project, scale.unchanged)
    return figures
