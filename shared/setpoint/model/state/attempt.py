"""A resource's progress towards its goal, and what it is permitted on the way."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Discriminator

from setpoint.model.kind import Verb
from setpoint.model.state.status import Trouble

Trigger = Literal["apply", "reclaim", "recreate", "power", "input", "drift", "drifted input"]
"""Why the attempt runs. `engine/resource/triggers.py` says what each may do."""
Effect = Literal["delete", "replace", "restart"]


@dataclass(frozen=True)
class Permit:
    """The right to disrupt one resource in one way, for these fields."""

    effect: Effect
    uid: str | None
    fields: tuple[str, ...] = ()
    loses: tuple[str, ...] = ()
    """In words, for the plan."""
    ephemeral: tuple[str, ...] = ()
    """The items of `loses` that are ephemeral addresses."""
    takes: tuple[str, ...] | None = None
    """The ids of the other resources that may be deleted along with this one. `None` if that was not recorded."""


@dataclass(frozen=True)
class Forecast:
    """What a resource's writes will do to its outputs."""

    unknown: tuple[str, ...] = ()
    emptied: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unchecked:
    """A request may disrupt it, or something connected to it, and it has yet to be looked at."""

    group: str | None
    """The same for all that are connected. `None` if it stands alone."""
    reviewed: tuple[str, ...] | None = None
    """This resource's part of `Consent.reviewed`."""
    type: Literal["unchecked"] = "unchecked"


@dataclass(frozen=True)
class Passed:
    group: str | None
    permits: tuple[Permit, ...] = ()
    """Emptied when the resource settles."""
    forecast: Forecast = Forecast()
    trouble: str | None = None
    """Why it will not become ready, which matters only to its dependants."""
    coexists: bool = False
    """Whether its successor can be made before it is deleted."""
    type: Literal["passed"] = "passed"


@dataclass(frozen=True)
class Vetoed:
    """Its check failed, so nothing in its group is disrupted."""

    group: str | None
    cause: str
    type: Literal["vetoed"] = "vetoed"


Check = Annotated[Unchecked | Passed | Vetoed, Discriminator("type")]


@dataclass(frozen=True)
class Failure:
    """A write that the cloud refused, or that a check found could not work."""

    status: Trouble
    verb: Verb
    retry: bool = False
    """Otherwise it stands until the next apply."""


@dataclass(frozen=True)
class LastError:
    """A write that came to nothing, for a reason that may not last."""

    summary: str
    reason: str
    """In the cloud's words."""
    operations: int = 0
    """How many operations for this write have failed in a row."""


@dataclass(frozen=True)
class Attempt:
    trigger: Trigger = "power"
    check: Check | None = None
    failure: Failure | None = None
    """Of a create, an update or a delete."""
    setback: Failure | None = None
    """Of a start, a stop or a withdrawal, which go on whatever is wrong with its settings."""
    since: float = 0.0
    """When the present wait began, for the timeout and the polling interval."""
    fresh: float = 0.0
    """A shared listing that began earlier is too old for it."""
    tries: int = 0
    """Errors in a row."""
    retries: int = 0
    """How often it has settled in trouble and been due again, for the backoff."""
    repeats: dict[str, int] = field(default_factory=dict)
    """How often each write has been made."""
    last_error: LastError | None = None
    """The latest, until that write succeeds."""
    actions: tuple[Verb, ...] = ()
    deleted: bool = False
    """A delete of it has been carried out."""
    down: bool = False
    """It was to stop or go, and has."""
    serving: bool = False
    """It exists, is the stack's to use, and has the power that it should, whatever else is wrong."""
    searched: bool = False
    """A selector has handed its goal to its members."""
