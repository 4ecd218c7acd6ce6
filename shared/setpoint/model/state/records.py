"""What the store holds: one record per cloud identity, and one watch per scope. Times are Unix seconds."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from setpoint.model.kind import Json, Power, Verb
from setpoint.model.manifest import Entry
from setpoint.model.state.stacks import Request

FORMAT = 1

Phase = Literal["waiting", "working", "ready", "blocked", "failed", "paused", "deleted", "released"]
Fate = Literal["keep", "delete", "discard", "release"]
"""`discard` deletes what the stack created and releases the rest."""
Tenure = Literal["created", "adopted"]
Rule = Literal["command", "override", "state", "enforce", "schedule", "return"]
"""What decides its power. An override is a command with an end, after which power returns."""

WATCH_PREFIX = "watch-"


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def identity_id(entry: Entry) -> str:
    """The id of the one record that can hold a cloud identity."""
    return digest(entry.kind, entry.location.scope, entry.location.name)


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
    members: tuple[str, ...] = ()
    """A selector's matches."""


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
    why: str = ""
    """For the history, since another request may have come by the time it ends."""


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
    drift: bool = False
    """The change is one that it found, not one that Setpoint is making."""
    events: tuple[Json, ...] = ()


@dataclass(frozen=True)
class Happening:
    """One line of a resource's history."""

    began: float
    ended: float
    what: str
    why: str
    verb: Verb | None = None
    ok: bool = True


@dataclass(frozen=True)
class Watch:
    """When the resources of one kind in one scope are next checked for drift."""

    id: str
    kind: str
    family: str
    scope: str
    due: float
    version: Any = field(default=None, compare=False)


@dataclass(frozen=True)
class Record:
    id: str
    stack: str | None
    entry: Entry
    mark: str
    """Random. A create carries it as `setpoint-id`."""

    # What the current run asks of it.
    run: int = 0
    request: Request | None = None
    revision: int = 0
    rank: int = 0
    """Its place in its revision's dependency order."""
    links: Links = Links()
    parent: str | None = None
    """The selector that it is a match of."""
    fate: Fate = "keep"
    paused: bool = False
    power: Power | None = None
    rule: Rule | None = None
    pending: Power | None = None
    """A one-off that has not been carried out: a boundary, or the return from an override."""
    scheduled: bool = False
    """Whether `pending` is a boundary."""
    ordered_at: float = 0.0
    """When what decides its power was asked for. Among selectors and one-off commands, the latest wins."""
    moving: bool = False
    """Its power has been asked for and not yet reached, so getting there is no drift repair."""
    boundary: float = 0.0
    """Boundaries up to this time have been taken up."""
    editing: bool = False
    """An apply has not been carried out in full. Only then may it be restarted or replaced."""
    following: bool = False
    """A value that it refers to has changed. Catching up is no drift repair."""
    drifting: bool = False
    """It was woken by drift and not by a request."""
    state_run: int = 0
    """The run in which its `state` was last edited, which ends earlier power commands."""
    refusal: str | None = None
    """Why admission found it blocked. One whose prune is held goes on being looked after meanwhile."""

    # What is known of the resource.
    tenure: Tenure | None = None
    uid: str | None = None
    born: str | None = None
    """The mark of a create whose result has not been seen."""
    marks: tuple[str, ...] = ()
    """The marks that the stack wrote, meant to write or adopted."""
    applied: Json = field(default_factory=dict)
    memo: Json = field(default_factory=dict)
    carried: Json = field(default_factory=dict)
    outputs: Json = field(default_factory=dict)
    ephemeral: tuple[str, ...] = ()
    inputs: Json = field(default_factory=dict)
    """The last value of each of its references, for when the source has none."""
    aim: Power | None = None
    """The power that it was last left with, by Setpoint or a person."""
    slept: bool = False
    """Its selector stopped it."""
    restore: Power | None = None
    """The power to go back to after a restart."""
    recall: tuple[str, ...] = ()
    """Addresses that it must stop publishing."""
    recalled: tuple[str, ...] = ()
    """Its own addresses that its readers have been told to give up."""

    history: tuple[Happening, ...] = ()
    told: str = ""
    """What the last event said of it."""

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
    fanned: bool = False
    """A selector has handed its goal to its matches."""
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
    def mends(self) -> bool:
        """Whether settings that differ are put right."""
        return self.editing or self.following or self.entry.drift == "repair"

    @property
    def reprieved(self) -> bool:
        return self.refusal is not None and self.claimed and self.fate == "keep"

    @property
    def watch(self) -> str | None:
        if self.stack is None or self.fate != "keep" or self.entry.drift == "ignore":
            return None
        return WATCH_PREFIX + digest(self.entry.kind, self.entry.location.scope)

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
