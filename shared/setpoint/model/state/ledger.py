"""The times for which Setpoint has had resources off."""

from dataclasses import dataclass, field
from typing import Any

from setpoint.model.machines import Machines


@dataclass(frozen=True)
class Sleep:
    since: float
    machines: tuple[Machines, ...]
    until: float | None = None
    """`None` while it lasts."""
    noted: float = 0.0
    """When its end was found out, which is later if a person ended it."""


@dataclass(frozen=True)
class Line:
    """Resources that slept alike."""

    kind: str
    sleep: Sleep
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Page:
    """Sleeps of one stack that have ended. It never changes."""

    id: str
    stack: str
    team: str | None
    ended: float
    """When the last of them was noted."""
    lines: tuple[Line, ...]
    version: Any = field(default=None, compare=False)
