"""What the store holds about a stack and the requests made of it."""

from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator

from setpoint.model.errors import Problem
from setpoint.model.kind import Json, Power
from setpoint.model.schedule import Boundary, Schedule
from setpoint.model.state.ids import digest
from setpoint.model.state.notifications import Notify
from setpoint.model.teams import Team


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
    team: str | None = None
    """Known from the subscription that delivered it; `by` is only the sender's word. `None`: the administrators."""

    def __str__(self) -> str:
        team = f" from the team {self.team}," if self.team else ""
        return f"{self.action}{team} by {self.by}" + (f" ({self.id})" if self.id else "")


@dataclass(frozen=True)
class Revision:
    """An immutable manifest, stored in chunks."""

    id: str
    number: int
    digest: str
    chunks: int
    at: float = 0.0
    """The time of the request that made it."""
    by: str | None = None
    team: str | None = None
    restores: int | None = None
    """The revision that a rollback copied."""
    earlier: tuple["Revision", ...] = ()
    """For the latest: those before it that are still stored, the oldest first."""

    @property
    def kept(self) -> tuple["Revision", ...]:
        """One with no digest has been deleted, or is damaged."""
        return (*self.earlier, replace(self, earlier=())) if self.digest else self.earlier


@dataclass(frozen=True)
class PowerCommand:
    power: Power
    run: int
    request: Request
    only: dict[str, str] = field(default_factory=dict)
    """Keys, each with its cloud identity, so that the command can follow a rename. Empty for the whole stack.

    A key such as `web[*]` stands for a whole group. See `engine/admission/groups.py`.
    """
    until: float | None = None


@dataclass(frozen=True)
class Snooze:
    """From `since`, the time of the first stop that it puts off, no stop is made until `until`."""

    since: float
    until: float
    request: Request
    only: dict[str, str] = field(default_factory=dict)
    """As in a `PowerCommand`."""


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
    retired: bool = False
    """It has left the file, and lasts only while a resource that could not be deleted follows it."""
    warned: tuple[float, ...] = ()
    """The stops whose warning has been given."""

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
class Origin:
    """Where the stack belongs. A manifest from elsewhere is refused."""

    project: str | None = None
    source: str | None = None
    """The bucket object that holds its name."""
    team: Team | None = None
    """Its owner, with the bounds that it had at the last request. `None`: the administrators."""
    restored: str | None = None
    """What became of the state, until a person has resumed or destroyed the stack."""
    notify: Notify | None = None


@dataclass(frozen=True)
class Runs:
    """Each request, boundary or retry begins a run. No write starts for an earlier one."""

    latest: int = 0
    request: Request | None = None
    """What began the latest."""
    asked: float = 0.0
    """When that was admitted."""
    dispatched: int = 0
    """The latest run whose goals the resource records have."""
    partial: int = 0
    """How many runs in a row, up to that one, were given only to the records that they concerned."""
    settled: int = 0
    armed: float | None = None
    """The time for which a timer has been set."""
    entered: float = 0.0
    """The ledger has every sleep whose end was noted up to this time."""
    next_look: float = 0.0
    """Until then the records are not searched again for a scheduled stop or start that hangs."""

    def covers(self, run: int) -> bool:
        """Whether a record that was last given this run has the goal of the latest that was dispatched."""
        return self.dispatched - self.partial <= run <= self.dispatched


@dataclass(frozen=True)
class Doubt:
    """A restored state may be out of date, so it destroys nothing until a person has confirmed what it says."""

    run: int
    """The run that the restore began. Every record that the stack had by then is unconfirmed."""
    at: float = 0.0
    approved: int = 0
    """The run of the latest `approve` since, which confirms every resource. An apply confirms what it declares."""
    expiry: Expiry | None = None
    """The stack's expiry, which is suspended until an `extend`, or until an apply gives it another value."""


@dataclass(frozen=True)
class Consent:
    """The requests that may issue permits."""

    run: int = 0
    """The run of the latest apply, or of the latest try at a teardown."""
    at: float = 0.0
    renew_at: float | None = None
    """When that request is taken up again, because it is not done."""
    approved: int = 0
    """The revision whose large prune may go ahead."""
    recreate: dict[str, int] = field(default_factory=dict)
    """The run in which each of these keys is to be recreated."""
    reclaim: bool = False
    """The latest apply takes what bears Setpoint's mark for the stack's own."""
    reviewed: dict[str, tuple[str, ...]] | None = None
    """By record id, digests of the only disruptions that the latest apply may make. `None`: all that its file allows.

    It is emptied once the records have been given their parts. See `engine/resource/reviews.py`.
    """
    applied: int = 0
    """The run of the latest apply of a file. A rollback or a restore only brings back what an earlier file said."""
    doubt: Doubt | None = None


@dataclass(frozen=True)
class Inbox:
    latest: dict[str, float] = field(default_factory=dict)
    """The time of the latest request in each lane. An earlier one that arrives late is superseded."""
    deliveries: tuple[str, ...] = ()
    """The most recent ones admitted, to recognise a repeat."""
    unsettled: tuple[Request, ...] = ()
    """Those that have yet to get a `settled` event."""
    moves: int = 0
    """How often resources have been moved to the stack."""


@dataclass(frozen=True)
class Live:
    type: Literal["live"] = "live"


@dataclass(frozen=True)
class Teardown:
    request: Request
    failures: int = 0
    """How often it has settled with something left to delete."""
    type: Literal["teardown"] = "teardown"


@dataclass(frozen=True)
class Destroyed:
    at: float
    type: Literal["destroyed"] = "destroyed"


@dataclass(frozen=True)
class Damaged:
    """Its documents contradict each other, so nothing is done until the next apply or destroy."""

    reason: str
    type: Literal["damaged"] = "damaged"


@dataclass(frozen=True)
class Arriving(Damaged):
    """A restore or a move has brought only some of its documents so far. No request changes that."""

    move: str | None = None
    fences: int = 0
    """How often this placeholder was changed only to make a killed move's late write fail."""
    type: Literal["arriving"] = "arriving"  # type: ignore[assignment]


Life = Annotated[Live | Teardown | Destroyed | Damaged | Arriving, Discriminator("type")]


@dataclass(frozen=True)
class Stack:
    name: str
    revision: Revision = Revision("", 0, "", 0)
    origin: Origin = Origin()
    life: Life = Live()
    runs: Runs = Runs()
    consent: Consent = Consent()
    paused: bool = False
    commands: tuple[PowerCommand, ...] = ()
    snoozes: tuple[Snooze, ...] = ()
    timetables: dict[str, Timetable] = field(default_factory=dict)
    expiry: Expiry | None = None
    inbox: Inbox = Inbox()
    outbox: tuple[Json, ...] = ()
    """Events not yet sent."""
    due: float | None = None
    version: Any = field(default=None, compare=False)
    """The store's, for compare-and-set. `None` until it is first saved."""

    def with_runs(self, **changes: Any) -> Self:
        return replace(self, runs=replace(self.runs, **changes))

    def with_consent(self, **changes: Any) -> Self:
        return replace(self, consent=replace(self.consent, **changes))

    def with_inbox(self, **changes: Any) -> Self:
        return replace(self, inbox=replace(self.inbox, **changes))

    def is_for(self, team: str | None) -> bool:
        """Every stack is for the administrators."""
        return team is None or (self.origin.team is not None and self.origin.team.name == team)

    @property
    def id(self) -> str:
        return self.name

    @property
    def run(self) -> int:
        return self.runs.latest

    @property
    def settled(self) -> int:
        return self.runs.settled

    @property
    def request(self) -> Request | None:
        return self.runs.request

    @property
    def asked(self) -> float:
        return self.runs.asked

    @property
    def unsettled(self) -> tuple[Request, ...]:
        return self.inbox.unsettled

    @property
    def destroyed(self) -> bool:
        """Its teardown has begun."""
        return isinstance(self.life, Teardown | Destroyed)

    @property
    def lingers(self) -> bool:
        """Its teardown has left something that it could not delete."""
        return isinstance(self.life, Teardown) and self.life.failures > 0

    @property
    def suspended_expiry(self) -> Expiry | None:
        return self.consent.doubt.expiry if self.consent.doubt else None

    @property
    def edition(self) -> str:
        """Tells whether a plan is still current. It changes with a revision, a teardown, a move here and a restore."""
        restored = self.consent.doubt.at if self.consent.doubt else None
        return digest(self.name, self.revision.id, str((self.destroyed, self.inbox.moves, restored)))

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
