"""What the store holds: one record per stack and one per cloud identity. Times are Unix seconds."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from setpoint.model.kind import Json, Power, Verb
from setpoint.model.manifest import Entry

FORMAT = 1

Phase = Literal["waiting", "working", "ready", "blocked", "failed", "paused", "deleted", "released"]
Fate = Literal["keep", "delete", "discard", "release"]
"""`discard` deletes what the stack created and releases the rest."""
Tenure = Literal["created", "adopted"]


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Revision:
    """An immutable manifest, stored in chunks."""

    id: str
    number: int
    digest: str
    chunks: int


@dataclass(frozen=True)
class PowerCommand:
    power: Power
    run: int
    only: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stack:
    name: str
    revision: Revision
    project: str | None = None
    run: int = 0
    """Counts the requests admitted. No write starts for an earlier run."""
    applied: int = 0
    """The run of the latest apply or destroy."""
    spread: int = 0
    """The run that every resource record has."""
    settled: int = 0
    """The latest run that came to rest."""
    asked: float = 0.0
    """When the latest request was admitted."""
    destroyed: bool = False
    commands: tuple[PowerCommand, ...] = ()
    due: float | None = None
    version: Any = field(default=None, compare=False)
    """The store's, for compare-and-set. `None` until it is first saved."""

    @property
    def id(self) -> str:
        return self.name


@dataclass(frozen=True)
class Links:
    """Other records of the stack, by id."""

    needs: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    """Earlier identities of its key, which go before it comes."""
    successor: tuple[str, ...] = ()
    """The new identity of its key, if it is being replaced."""
    after: tuple[str, ...] = ()
    """The nearest dependants that are to stop or go."""
    readers: tuple[str, ...] = ()
    """Those that refer to its outputs, or that may still publish one of its addresses."""


@dataclass(frozen=True)
class Intent:
    """A write that is about to be sent, or whose end has not been seen."""

    verb: Verb
    summary: str
    request_id: str
    at: float
    owner: str | None = None
    """The process that is sending it. This is the claim."""
    operation: str | None = None
    resent: bool = False
    """Whether an earlier attempt with this request id may have got through."""


@dataclass(frozen=True)
class Failure:
    reason: str
    verb: Verb | None = None
    retry_at: float | None = None


@dataclass(frozen=True)
class Difference:
    """A `Change` as it is stored and shown."""

    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Owed:
    """What others must be told. The record stays due until they have been."""

    at: float
    readers: bool = False
    """Its outputs changed."""
    recall: tuple[str, ...] = ()


@dataclass(frozen=True)
class Record:
    id: str
    stack: str | None
    entry: Entry
    mark: str
    """Random. A create carries it as `setpoint-id`."""

    # What the current run asks of it.
    run: int = 0
    revision: int = 0
    rank: int = 0
    """Its place in its revision's dependency order."""
    links: Links = Links()
    fate: Fate = "keep"
    power: Power | None = None
    editing: bool = False
    """An apply has not been carried out in full. Only then may it be restarted or replaced."""
    state_run: int = 0
    """The run in which its `state` was last edited, which ends earlier power commands."""
    refusal: str | None = None
    """Why admission found it blocked."""

    # What is known of the resource.
    tenure: Tenure | None = None
    uid: str | None = None
    born: str | None = None
    """The mark of a create whose result has not been seen."""
    marks: tuple[str, ...] = ()
    """The marks that the stack wrote, meant to write or adopted."""
    applied: Json = field(default_factory=dict)
    memo: Json = field(default_factory=dict)
    outputs: Json = field(default_factory=dict)
    ephemeral: tuple[str, ...] = ()
    inputs: Json = field(default_factory=dict)
    """The last value of each of its references, for when the source has none."""
    restore: Power | None = None
    """The power to go back to after a restart."""
    recall: tuple[str, ...] = ()
    """Addresses that it must stop publishing."""
    recalled: tuple[str, ...] = ()
    """Its own addresses that its readers have been told to give up."""

    # Progress in the current run.
    phase: Phase = "waiting"
    reason: str | None = None
    cause: str | None = None
    """The failed or blocked resource that it waits behind, and why. Such waiting counts as settled."""
    waiting_for: str | None = None
    downward: bool = False
    """What it waits for, itself or through others, is something getting out of the way."""
    differences: tuple[Difference, ...] = ()
    actions: tuple[Verb, ...] = ()
    writes: dict[str, int] = field(default_factory=dict)
    """How often each write has been made."""
    intent: Intent | None = None
    failure: Failure | None = None
    tries: int = 0
    """Errors in a row."""
    in_transition: bool = False
    """When last observed, the cloud was at work on it."""
    deleted: bool = False
    """A delete of it has been carried out."""
    down: bool = False
    """It was to stop or go, and has."""
    serving: bool = False
    """It exists, is the stack's to use, and has the power that it should, whatever else is wrong."""
    since: float = 0.0
    """When the present wait began, for the timeout and the polling interval."""
    fresh: float = 0.0
    """A shared listing that began earlier is too old for it."""
    owed: Owed | None = None
    due: float | None = None
    version: Any = field(default=None, compare=False)

    @property
    def settled(self) -> bool:
        return self.phase not in ("waiting", "working") or self.cause is not None

    @property
    def busy(self) -> bool:
        """Its stack has not come to rest."""
        return not self.settled or self.owed is not None

    @property
    def claimed(self) -> bool:
        """The stack has created or adopted it, or may have."""
        return bool(self.tenure or self.born or self.intent)

    @property
    def superseded(self) -> bool:
        return bool(self.links.successor)

    @property
    def gone(self) -> bool:
        """The stack has let go of it."""
        return self.phase in ("deleted", "released")

    @property
    def sinking(self) -> bool:
        """It is to stop or go, so its dependants come first."""
        return self.fate in ("delete", "discard") or (self.fate == "keep" and self.power == "off")
