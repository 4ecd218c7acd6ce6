"""What the store holds for `notify`. A channel appears only by its name."""

from dataclasses import dataclass, field
from typing import Any

KEPT = 30 * 86400.0
"""How long a notification is remembered, so that its occasion is not told again."""


@dataclass(frozen=True)
class Drifted:
    """Drift that has been found and not yet told."""

    tell_at: float
    resources: tuple[str, ...] = ()
    """The start of each record's id, so that one that drifts twice counts once."""
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Notify:
    """A stack's channels, and what it has yet to tell them."""

    channels: tuple[str, ...]
    drifted: Drifted | None = None


@dataclass(frozen=True)
class Notification:
    """One message for one channel."""

    id: str
    """The same for every repeat of its occasion."""
    stack: str
    channel: str
    title: str
    body: str
    at: float
    until: float
    """It is of no use after this."""
    due: float | None
    """When it is next tried. `None` once it has been sent or given up."""
    tries: int = 0
    version: Any = field(default=None, compare=False)
