"""An environment's Data Lake and Data Hubs, which start and stop in the course of its flows."""

from dataclasses import dataclass
from typing import Literal

_LEFT_ALONE = ("CREATE_FAILED", "PROVISIONING_FAILED", "DELETED_ON_PROVIDER_SIDE")


@dataclass(eq=False)
class Cluster:
    name: str
    stage: Literal["DATALAKE", "DATAHUB"]
    status: str = "STOPPED"
    reason: str | None = None
    jams: int = 0
    jam_reason: str = ""

    @property
    def running(self) -> str:
        return "RUNNING" if self.stage == "DATALAKE" else "AVAILABLE"

    def turn(self, verb: str) -> bool:
        """`verb` is START or STOP. Returns whether it went well. One that is there already is skipped."""
        goal = self.running if verb == "START" else "STOPPED"
        if self.status in (goal, *_LEFT_ALONE):
            return True
        if self.jams:
            self.jams -= 1
            self.status, self.reason = f"{verb}_FAILED", self.jam_reason
            return False
        self.status, self.reason = goal, None
        return True
