"""What the store holds about a stack and the requests made of it. Times are Unix seconds."""

from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from typing import Any

from setpoint.model.errors import Problem
from setpoint.model.kind import Json, Power
from setpoint.model.schedule import Boundary, Schedule


@dataclass(frozen=True)
class Request:
    """Who asked for what."""

    action: str
    by: str
    at: float
    """By the server's clock, for one that came as a message or an upload."""
    id: str | None = None
    """The sender's `request_id`."""
    delivery: str | None = None
    """The same for every delivery of one message or upload."""
    source: str | None = None
    """The bucket object, for an upload."""

    def __str__(self) -> str:
        return f"{self.action} by {self.by}" + (f" ({self.id})" if self.id else "")


@dataclass(frozen=True)
class Revision:
    """An immutable manifest, stored in chunks."""

    id: str
    number: int
    digest: str
    chunks: int
    at: float = 0.0
    """The time of the request that made it."""


@dataclass(frozen=True)
class PowerCommand:
    power: Power
    run: int
    request: Request
    only: dict[str, str] = field(default_factory=dict)
    """Keys, each with its cloud identity, so that the command can follow a rename. Empty for the whole stack."""
    until: float | None = None


@dataclass(frozen=True)
class Timetable:
    """Where a schedule has got to."""

    schedule: Schedule
    since: float
    """When it was admitted. Earlier boundaries count only under `enforce`."""
    last: Boundary | None
    next: Boundary | None
    inherited: Boundary | None = None
    """The last boundary of the schedule before an edit, which may not have been carried out yet."""

    @property
    def passed(self) -> Boundary | None:
        return self.last if self.last and self.last.at > self.since else self.inherited

    def caught_up(self, now: float) -> "Timetable":
        if self.next is None or self.next.at > now:
            return self
        last, coming = self.schedule.around(now)
        return replace(self, last=last, next=coming)


@dataclass(frozen=True)
class Expiry:
    declared: str
    """The file's value. The countdown starts again only when this changes."""
    at: float
    warn_at: float | None
    """`None` once the warning has been given."""


@dataclass(frozen=True)
class Stack:
    name: str
    revision: Revision = Revision("", 0, "", 0)
    project: str | None = None
    source: str | None = None
    """The bucket object that holds its name."""
    unnamed: bool = False
    """Made for a power command that named no stack."""

    run: int = 0
    """Counts what has been asked of its resources. No write starts for an earlier run."""
    request: Request | None = None
    """What began the latest run."""
    asked: float = 0.0
    """When that was admitted."""
    applied: int = 0
    """The run of the latest apply or destroy."""
    applied_at: float = 0.0
    spread: int = 0
    """The run that every resource record has."""
    settled: int = 0
    """The latest run that came to rest."""

    destroyed: bool = False
    paused: bool = False
    approved: int = 0
    """The revision whose large prune may go ahead."""
    commands: tuple[PowerCommand, ...] = ()
    timetables: dict[str, Timetable] = field(default_factory=dict)
    expiry: Expiry | None = None

    latest: dict[str, float] = field(default_factory=dict)
    """The time of the latest request in each lane. An earlier one that arrives late is superseded."""
    deliveries: tuple[str, ...] = ()
    """The most recent ones admitted, to recognise a repeat."""
    unsettled: tuple[Request, ...] = ()
    """Those that are owed a `settled` event."""
    outbox: tuple[Json, ...] = ()
    """Events not yet sent."""
    armed: float | None = None
    """The time for which a timer has been set."""
    due: float | None = None
    version: Any = field(default=None, compare=False)
    """The store's, for compare-and-set. `None` until it is first saved."""

    @property
    def id(self) -> str:
        return self.name

    @property
    def zone(self) -> tzinfo:
        """In which its times are shown."""
        return next((timetable.schedule.zone for timetable in self.timetables.values()), UTC)


@dataclass(frozen=True)
class Rejection:
    """A message or upload that changed nothing, kept so that its sender can learn why."""

    id: str
    stack: str | None
    request: Request
    problems: tuple[Problem, ...]
    version: Any = field(default=None, compare=False)
