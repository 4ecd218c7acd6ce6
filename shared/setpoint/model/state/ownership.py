"""Whose a resource is. The rules are in `engine/resource/ownership.py`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Discriminator


@dataclass(frozen=True)
class Unowned:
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
    type: Literal["adopted"] = "adopted"


Proven = Annotated[Unowned | Unpublished | Created | Adopted, Discriminator("type")]


@dataclass(frozen=True)
class Creating:
    """A create with this mark was sent, and its result has not been seen."""

    mark: str
    before: Proven = Unowned()
    type: Literal["creating"] = "creating"


Ownership = Annotated[Unowned | Unpublished | Created | Adopted | Creating, Discriminator("type")]
