"""What the stack's latest run asks of one resource."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Discriminator

from setpoint.model.state.stacks import Request
from setpoint.model.state.status import Trouble
from setpoint.model.teams import Team


@dataclass(frozen=True)
class Keep:
    """The file declares it."""

    type: Literal["keep"] = "keep"


@dataclass(frozen=True)
class Barred:
    """The file declares it, but another stack holds it, or what it replaces is still in use. It is left alone."""

    status: Trouble
    type: Literal["barred"] = "barred"


@dataclass(frozen=True)
class Delete:
    """It is to be deleted, whoever made it."""

    type: Literal["delete"] = "delete"


@dataclass(frozen=True)
class Discard:
    """It is to be deleted if the stack created it, and released otherwise."""

    teardown: bool = False
    type: Literal["discard"] = "discard"


@dataclass(frozen=True)
class Release:
    reason: str | None = None
    type: Literal["release"] = "release"


@dataclass(frozen=True)
class Spared:
    """It was to be deleted, and nothing permits that now. It follows its schedule meanwhile."""

    until: Literal["approved", "allowed", "asked again"]
    """A held prune awaits `approve`, a replacement awaits `allow`, a failed deletion another request."""
    status: Trouble
    type: Literal["spared"] = "spared"


Fate = Annotated[Keep | Barred | Delete | Discard | Release | Spared, Discriminator("type")]


@dataclass(frozen=True)
class Links:
    """Other records of the stack, by id."""

    dependencies: tuple[str, ...] = ()
    predecessors: tuple[str, ...] = ()
    """Earlier identities of its key, which it replaces."""
    successor: str | None = None
    """The new identity of its key, if it is being replaced."""
    after: tuple[str, ...] = ()
    """The nearest dependants that are to stop or go."""
    consumers: tuple[str, ...] = ()
    """Those that refer to its outputs, or that may still use it though the file no longer says so."""
    members: tuple[str, ...] = ()
    """What a selector has found."""
    selector: str | None = None
    """For a member."""
    part_of: tuple[str, ...] = ()
    """The ids of `Observed.part_of`, as last observed. These may have no record, or belong to another stack."""
    alone: bool = False
    """No other record is linked to it, so none can be waiting for it."""


@dataclass(frozen=True)
class Goal:
    mark: str
    """Random, and the same for as long as the stack holds the record. A create carries it as `setpoint-id`."""
    earlier_stacks: tuple[str, ...] = ()
    """The stacks from which the resource has been moved."""
    run: int = 0
    request: Request | None = None
    revision: int = 0
    rank: int = 0
    """Its place in its revision's dependency order."""
    fate: Fate = Keep()
    links: Links = Links()
    paused: bool = False
    team: Team | None = None
    """The stack's. Admission could not check the values of references against its bounds."""
    unconfirmed: bool = False
    """The record comes from a restored state, and no person has confirmed it since. See `Doubt`."""
    notifies: bool = False
    """The stack has channels. Without this, a drift check would have to read the stack to find out."""
