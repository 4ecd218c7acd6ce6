"""A checked manifest, as the engine stores it, and the keys that belong to the engine and not to a kind."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator

from setpoint.model.kind import Allowance, Json, Location
from setpoint.model.options import CommaList, Duration, Options, matching

State = Literal["present", "started", "stopped", "absent"]
Manage = Literal["all", "power", "observe"]

_STATES = {"active": "present", "deleted": "absent"}
_NOT_YET = "this version of Setpoint does not support this key"

StackName = Annotated[
    str,
    matching(
        r"[a-z0-9][a-z0-9_-]{0,62}",
        "a stack's name has at most 63 lowercase letters, digits, `-` and `_`, with a letter or digit first",
    ),
]


def _state(value: object) -> object:
    return _STATES.get(value.lower(), value.lower()) if isinstance(value, str) else value


class _SharedKeys(Options):
    allow: Annotated[list[Allowance], CommaList] | None = None
    adopt: bool | None = None
    manage: Manage | None = None


class StackKeys(_SharedKeys):
    refused: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("schedule", "expires_after", "expires_at", "drift", "prune"), _NOT_YET
    )

    stack: StackName
    project: str | None = None
    zone: str | None = None
    resources: dict[str, Any]


class ResourceKeys(_SharedKeys):
    refused: ClassVar[Mapping[str, str]] = {"drift": _NOT_YET}

    kind: str
    state: Annotated[State, BeforeValidator(_state)] = "present"
    depends_on: Annotated[list[str], CommaList] = []  # noqa: RUF012 - pydantic copies defaults
    timeout: Duration | None = None
    delay: Duration | None = None
    wait: bool = True


@dataclass(frozen=True)
class Entry:
    """One resource of a manifest. It says enough of its kind that admission and the tick need not load it."""

    key: str
    group: str
    """Its key in the file: `web` for `web[a]`."""
    kind: str
    family: str
    location: Location
    identity: dict[str, str]
    options: Json
    """As declared, under their main names, with references to outputs still in place."""
    reads: tuple[str, ...]
    """The keys that those references name."""
    state: State
    manage: Manage
    deletable: bool
    """False if the file itself limits `manage`: then not even `destroy` deletes it."""
    allow: tuple[Allowance, ...]
    allow_adopted: tuple[Allowance, ...]
    """The part of `allow` that stands on the resource itself, which alone counts for what was adopted."""
    adopt: bool
    timeout: float
    delay: float | None
    wait: bool
    powered: bool
    follows: bool


@dataclass(frozen=True)
class Manifest:
    stack: str
    project: str | None
    entries: tuple[Entry, ...]
    """Dependencies come before their dependants."""
    needs: dict[str, tuple[str, ...]]
    """Each entry's dependencies, by key."""
