"""What `setpoint doctor` asks of a family, and what that finds."""

from dataclasses import dataclass, field
from typing import Any

from setpoint.model.kind import Finding, Need


@dataclass(frozen=True)
class Checkup:
    """Stored only by a deployment, where each family's function has to answer for its own account."""

    request: str
    family: str
    at: float
    needs: tuple[Need, ...]
    findings: tuple[Finding, ...] | None = None
    version: Any = field(default=None, compare=False)

    @property
    def id(self) -> str:
        return f"{self.request}-{self.family}"
