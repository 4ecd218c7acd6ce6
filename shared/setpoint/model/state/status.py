"""Where a resource stands. docs/architecture.md has the diagram."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Discriminator

Phase = Literal["waiting", "working", "ready", "blocked", "failed", "paused", "deleted", "released"]
"""A status as users see it."""
HELD_BACK = "held back, because "


@dataclass(frozen=True)
class Queued:
    """Its next step is due."""

    reason: str | None = None
    downward: bool = False
    """As it was `Waiting` until it was woken. Otherwise each wake would be news to a whole chain of waiters."""
    type: Literal["queued"] = "queued"


@dataclass(frozen=True)
class Waiting:
    """Another resource has to get somewhere first, and is on its way."""

    on: str
    reason: str
    downward: bool = False
    """It waits, directly or not, for another resource to stop or be deleted."""
    type: Literal["waiting"] = "waiting"


@dataclass(frozen=True)
class Working:
    """A write, or a transition in the cloud, is under way."""

    reason: str | None = None
    type: Literal["working"] = "working"


@dataclass(frozen=True)
class HeldBack:
    """It waits for a resource that is blocked or failed."""

    on: str
    cause: str
    passing: bool = False
    """As in `Failed`, for the resource at the root of the trouble."""
    type: Literal["held back"] = "held back"

    @property
    def reason(self) -> str:
        return HELD_BACK + self.cause


@dataclass(frozen=True)
class Ready:
    reason: str | None = None
    type: Literal["ready"] = "ready"


@dataclass(frozen=True)
class Blocked:
    """Setpoint will not go on until a person decides."""

    reason: str
    type: Literal["blocked"] = "blocked"


@dataclass(frozen=True)
class Failed:
    """The cloud refused, or would."""

    reason: str
    passing: bool = False
    """The cause may go away by itself, as a stockout or an outage does, so an apply goes on trying."""
    type: Literal["failed"] = "failed"


@dataclass(frozen=True)
class Paused:
    reason: None = None
    type: Literal["paused"] = "paused"


@dataclass(frozen=True)
class Gone:
    """The stack has let go of it."""

    how: Literal["deleted", "released"]
    reason: str | None = None
    type: Literal["gone"] = "gone"


Status = Annotated[
    Queued | Waiting | Working | HeldBack | Ready | Blocked | Failed | Paused | Gone, Discriminator("type")
]
Trouble = Annotated[Blocked | Failed, Discriminator("type")]


def is_settled(status: Status) -> bool:
    """Whether a request need wait for it no longer."""
    return not isinstance(status, Queued | Waiting | Working)


def is_downward(status: Status) -> bool:
    return isinstance(status, Queued | Waiting) and status.downward


def phase_of(status: Status) -> Phase:
    if isinstance(status, Queued | Waiting | HeldBack):
        return "waiting"
    return status.how if isinstance(status, Gone) else status.type
