"""Whose a resource is. The rules are in `engine/resource/ownership.py` and `claims.py`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Discriminator


@dataclass(frozen=True)
class Creator:
    """This stack created it and let it go. If it returns there with one of these marks, it is that stack's again."""

    stack: str
    marks: tuple[str, ...]
    type: Literal["creator"] = "creator"


@dataclass(frozen=True)
class Heir:
    """It was moved to this stack, which takes it over as soon as it declares it."""

    stack: str
    created: bool
    type: Literal["heir"] = "heir"


Claim = Annotated[Creator | Heir, Discriminator("type")]


@dataclass(frozen=True)
class Unowned:
    claim: Claim | None = None
    type: Literal["unowned"] = "unowned"


@dataclass(frozen=True)
class Unpublished:
    """An apply found that this name has no value yet. It is created as soon as it has one."""

    type: Literal["unpublished"] = "unpublished"


@dataclass(frozen=True)
class Created:
    marks: tuple[str, ...] = ()
    """The marks that the stack wrote, or meant to write."""
    type: Literal["created"] = "created"


@dataclass(frozen=True)
class Adopted:
    marks: tuple[str, ...] = ()
    claim: Claim | None = None
    type: Literal["adopted"] = "adopted"


Proven = Annotated[Unowned | Unpublished | Created | Adopted, Discriminator("type")]


@dataclass(frozen=True)
class Creating:
    """A create with this mark was sent, and its result has not been seen."""

    mark: str
    before: Proven = Unowned()
    sent: tuple[float, ...] = ()
    operation: str | None = None
    """When each try was made, and what the reply gave. See `Kind.recognise`."""
    type: Literal["creating"] = "creating"


Ownership = Annotated[Unowned | Unpublished | Created | Adopted | Creating, Discriminator("type")]
