"""Whether a store is the one that may act. Most stores have no such document, which means that it is."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Discriminator

HOME = "home"


@dataclass(frozen=True)
class Leaving:
    """A file whose state is being copied to another store. That store knows whether the move has taken effect."""

    to: str
    move: str
    staged: bool = False
    """The other store has a placeholder for each stack. Until then the move cannot have taken effect."""
    type: Literal["leaving"] = "leaving"


@dataclass(frozen=True)
class Fetching:
    """A file that is to get a deployment's state. The deployment knows whether the move has taken effect."""

    source: str
    move: str
    type: Literal["fetching"] = "fetching"


@dataclass(frozen=True)
class Moved:
    to: str
    move: str
    complete: bool = True
    """Until it is, this store has the only whole copy."""
    type: Literal["moved"] = "moved"


@dataclass(frozen=True)
class Backup:
    at: float
    type: Literal["backup"] = "backup"


Whereabouts = Annotated[Leaving | Fetching | Moved | Backup, Discriminator("type")]


@dataclass(frozen=True)
class Home:
    state: Whereabouts | None = None
    fences: int = 0
    """How often the document was changed only to make a killed move's late write fail."""
    id: str = HOME
    version: Any = field(default=None, compare=False)

    @property
    def refusal(self) -> str | None:
        """Why nothing may be done here."""
        match self.state:
            case Moved(to):
                return f"this state has moved to {to}, and no longer acts. Use SETPOINT_STATE={to}"
            case Leaving(to):
                return f"this state is being moved to {to}"
            case Fetching(source):
                return f"the state of {source} is being moved here"
        return None
