"""What the status of a Data Lake or a Data Hub means."""

from dataclasses import dataclass
from typing import Literal

from setpoint.model.kind import Json

KEY = "attachedClusters"
"""Where the `Api` puts them in an environment's description, which has nothing about them."""
UNLISTED = "unlistedClusters"
"""Where it puts CDP's reason for each list that it refused, by `LAKE` or `HUB`."""
LAKE, HUB = "Data Lake", "Data Hub"
KINDS = {LAKE: "cdp_datalake", HUB: "cdp_datahub"}
DELETED = ("DELETED", "DELETE_COMPLETED")

State = Literal["running", "stopped", "starting", "stopping", "stuck", "unwell", "stale", "defunct"]

_STATES: dict[State, tuple[str, ...]] = {
    "stopped": ("STOPPED",),
    "starting": ("START_REQUESTED", "START_IN_PROGRESS", "EXTERNAL_DATABASE_START_IN_PROGRESS"),
    "stopping": ("STOP_REQUESTED", "STOP_IN_PROGRESS", "EXTERNAL_DATABASE_STOP_IN_PROGRESS"),
    # Part of the way there, so that another start or stop may help.
    "stuck": ("START_FAILED", "STOP_FAILED", "EXTERNAL_DATABASE_START_FAILED", "EXTERNAL_DATABASE_STOP_FAILED"),
    "unwell": ("NODE_FAILURE", "UNREACHABLE", "CLUSTER_UNREACHABLE", "AMBIGUOUS", "CLUSTER_AMBIGUOUS"),
    # CDP has lost track of it, and it may well be stopped.
    "stale": ("STALE",),
    # CDP neither starts nor stops these.
    "defunct": ("CREATE_FAILED", "PROVISIONING_FAILED", "DELETE_FAILED", "DELETED_ON_PROVIDER_SIDE"),
}
_AT_REST = ("RUNNING", "AVAILABLE", "MAINTENANCE_MODE_ENABLED")
_HUB_STOPS_FROM = ("AVAILABLE", "STOP_FAILED", "NODE_FAILURE")
_STAGES = ("CREATION", "DELETION", "START", "STOP")
"""A status that ends in `_FINISHED` may last, unless it closes one stage of these."""


@dataclass(frozen=True)
class Cluster:
    title: str
    name: str
    status: str
    reason: str | None

    @property
    def state(self) -> State:
        """Any other work, such as a backup or a resize, counts as running: waiting for it could take hours."""
        other: State = "unwell" if self.status.endswith("_FAILED") else "running"
        return next((state for state, statuses in _STATES.items() if self.status in statuses), other)

    @property
    def turning(self) -> bool:
        return self.state in ("starting", "stopping")

    @property
    def working(self) -> bool:
        """A flow of any sort is under way, so CDP would refuse another. An unknown status counts as one."""
        finished = self.status.endswith("_FINISHED") and not set(self.status.split("_")) & set(_STAGES)
        return self.turning or (self.state == "running" and self.status not in _AT_REST and not finished)

    @property
    def trouble(self) -> str | None:
        if self.state not in ("stuck", "unwell", "stale", "defunct"):
            return None
        text = f"{self.status}: {self.reason}" if self.reason else self.status
        if self.status in ("CREATE_FAILED", "PROVISIONING_FAILED"):
            return f"{text.rstrip('.')}. Retry it in CDP, or delete it (`state: absent`) and apply again"
        return text

    @property
    def needs_start(self) -> bool:
        return self.state in ("stopped", "stuck")

    @property
    def needs_stop(self) -> bool:
        return self.state in ("running", "starting", "stuck", "unwell")

    @property
    def why_no_stop(self) -> str | None:
        """For a Data Hub whose status makes CDP refuse a stop: the cause, and what helps."""
        if self.title != HUB or self.status in _HUB_STOPS_FROM or self.state in ("stopped", "stopping"):
            return None
        if self.state == "stuck":
            advice = f"Start the hub first, with `cdp datahub start-cluster --cluster-name {self.name}`"
        elif self.working:
            advice = "Wait until that work has ended"
        else:
            advice = "Repair the hub in CDP until it is AVAILABLE, or delete it"
        return f"CDP does not stop the Data Hub {self.name} while it is {self.status}. {advice}"

    def __str__(self) -> str:
        return f"the {self.title} {self.name} is {self.status}" + (f": {self.reason}" if self.reason else "")


def of(environment: Json, hubs: bool = True) -> list[Cluster]:
    return [Cluster(**each) for each in environment.get(KEY, ()) if hubs or each["title"] == LAKE]
