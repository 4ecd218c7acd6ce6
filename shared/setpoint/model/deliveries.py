"""What a trigger hands to a function."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Message:
    id: str
    published: float
    data: bytes
    attributes: Mapping[str, str]
    team: str | None = None
    """Whose subscription delivered it. `None`: the administrators'."""


@dataclass(frozen=True)
class Upload:
    bucket: str
    name: str
    generation: int
    created: float
    size: int
    metadata: Mapping[str, str]
    team: str | None = None

    @property
    def url(self) -> str:
        return f"gs://{self.bucket}/{self.name}"
