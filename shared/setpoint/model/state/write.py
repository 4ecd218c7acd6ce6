"""A cloud write, from the moment before it is sent until its end has been seen."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Discriminator

from setpoint.model.kind import Verb


@dataclass(frozen=True)
class Intent:
    verb: Verb
    summary: str
    request_id: str
    at: float
    why: str = ""
    """For the history, since another request may have come by the time it ends."""
    resent: bool = False
    """Whether an earlier try with this request id may have got through."""
    completes: str | None = None
    """For the last write that a goal needs: that goal's `Record.aim`."""


@dataclass(frozen=True)
class Sending:
    intent: Intent
    lease: str
    """The process that is sending it."""
    type: Literal["sending"] = "sending"


@dataclass(frozen=True)
class Unconfirmed:
    """No reply came, so it may or may not have got through."""

    intent: Intent
    type: Literal["unconfirmed"] = "unconfirmed"


@dataclass(frozen=True)
class Running:
    intent: Intent
    operation: str
    type: Literal["running"] = "running"


Write = Annotated[Sending | Unconfirmed | Running, Discriminator("type")]
