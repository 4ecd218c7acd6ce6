"""Tells when an older state file has been put back, by a count that is kept both in it and outside it.

Outside, each stack has a note for each path at which it has been used: which file it was last changed in, and at what
count. So a copy that is used elsewhere leaves the original alone, and one path can serve several files in turn.
"""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from setpoint.engine.ports import FORMAT, Collection, Conflict, Document, Scalar
from setpoint.model.state.ids import digest
from setpoint.runtime.sqlite_store import SqliteStore

_ID = "generation"


@dataclass(frozen=True)
class _Generation:
    lineage: str = ""
    """Random, and shared only with the file's copies. A file of format 1 has none."""
    number: int = 0

    def has_reached(self, other: "_Generation") -> bool:
        return self.lineage == other.lineage and self.number >= other.number


class CountedStore(SqliteStore):
    """Where the notes cannot be read or written, as with no home folder, the file is simply trusted."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Not inside the default state's folder, which may be put back as a whole.
        self._folder = user_state_path("setpoint-generations")
        self._trusted: _Generation | None = None

    def put(self, collection: Collection, documents: Sequence[Document]) -> list[Any]:
        if collection in ("stacks", "home") and not self.is_older_copy():
            self._count([each.id for each in documents] if collection == "stacks" else self._stacks())
        return super().put(collection, documents)

    def is_older_copy(self) -> bool:
        """The notes are written last and read first, so a process that is at work never makes it seem so."""
        own, document = self._generation()
        if self._trusted and own.has_reached(self._trusted):
            return False
        stacks, last_path = self._stacks(), document.fields["path"] if document else None
        here = self._notes(self._path, stacks)
        there = [each for each in self._notes(last_path, stacks) if each.lineage == own.lineage]
        own, _ = self._generation()
        self._trusted = own if all(map(own.has_reached, (*here, *there))) else None
        return self._trusted is None

    def start_anew(self) -> None:
        self._count(self._stacks(), uuid.uuid4().hex)

    def _count(self, stacks: Iterable[str], lineage: str | None = None) -> None:
        while True:
            own, document = self._generation()
            own = _Generation(lineage or own.lineage or uuid.uuid4().hex, own.number + 1)
            fields: dict[str, Scalar] = {"format": FORMAT, "path": str(self._path), **vars(own)}
            with suppress(Conflict):
                super().put("home", [Document(_ID, fields, "", document.version if document else None)])
                break
        self._trusted = own
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            for stack in stacks:
                (self._folder / digest(str(self._path), stack)).write_text(f"{own.number} {own.lineage} end")

    def _notes(self, path: object, stacks: Iterable[str]) -> list[_Generation]:
        found = []
        for stack in stacks:
            # One that is being written just now lacks its last word.
            with suppress(OSError, ValueError):
                number, lineage, _ = (self._folder / digest(str(path), stack)).read_text().split()
                found.append(_Generation(lineage, int(number)))
        return found

    def _generation(self) -> tuple[_Generation, Document | None]:
        for document in self.get("home", [_ID]):
            return _Generation(str(document.fields["lineage"]), int(document.fields["number"] or 0)), document
        return _Generation(), None

    def _stacks(self) -> list[str]:
        return [each.id for each in self.find("stacks", {}, bodies=False)]
