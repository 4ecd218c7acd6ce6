"""The CLI creates, stops, starts and destroys a fleet."""

from pathlib import Path

from benchmarks.cloud import simulated
from benchmarks.common import Json, Scale
from benchmarks.programs import Setpoint


def measure(scale: Scale, folder: Path) -> Json:
    with simulated(scale.cases["standard"]) as cloud:
        setpoint = Setpoint(cloud, folder)
        figures: Json = {"vms": scale.fleet, "apply": setpoint.create(scale.fleet)}
        for verb, status in (("stop", "TERMINATED"), ("start", "RUNNING")):
            figures[verb], _ = setpoint.run(verb, arguments=["bench"])
            cloud.require_status(setpoint.project, scale.fleet, status)
        figures["destroy"], _ = setpoint.run("destroy", arguments=["bench", "--yes"])
        cloud.require_status(setpoint.project, 0, "gone")
    return figures
