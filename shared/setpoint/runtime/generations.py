"""Tells when an older copy of a state file has been put back, by a count that is kept both in it and outside it."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from setpoint.engine.ports import FORMAT, Collection, Conflict, Document, Scalar
from setpoint.model.state.ids import digest
from setpoint.runtime.sqlite_store import SqliteStore

_ID = "generation"


class CountedStore(SqliteStore):
    """Where the count outside cannot be read or written, as with no home folder, the file is simply trusted."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Not inside the default state's folder, which may be put back as a whole.
        self._folder = user_state_path("setpoint-generations")

    def put(self, collection: Collection, documents: Sequence[Document]) -> list[Any]:
        if collection in ("stacks", "home") and not self.is_older_copy():
            self._count(documents)
        return super().put(collection, documents)

    def is_older_copy(self) -> bool:
        """The count outside is written last and read first, so a process that is at work never makes it seem so."""
        with suppress(OSError, ValueError):
            if (own := self._generation()) is None:
                # A copy from before the first count, as one of format 1 is.
                marks = [self._mark(stack.id) for stack in self.find("stacks", {}, bodies=False)]
                return any(mark.exists() for mark in marks) and self._generation() is None
            outside = int((self._folder / str(own.fields["lineage"])).read_text())
            return (latest := self._generation()) is not None and _is_behind(latest, own, outside)
        return False

    def start_anew(self) -> None:
        """From here on it counts as a state of its own, and the file that it was copied from is unaffected."""
        with suppress(Conflict):
            self._save(uuid.uuid4().hex, 0, self._generation())

    def _count(self, stacks: Sequence[Document]) -> None:
        # A conflict means that another process has just counted.
        with suppress(Conflict, OSError):
            own = self._generation()
            lineage = str(own.fields["lineage"]) if own else uuid.uuid4().hex
            self._save(lineage, _number(own) + 1, own)
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            (self._folder / lineage).write_text(str(_number(own) + 1))
            for stack in stacks:
                self._mark(stack.id).touch()

    def _save(self, lineage: str, number: int, before: Document | None) -> None:
        fields: dict[str, Scalar] = {"format": FORMAT, "lineage": lineage, "number": number}
        super().put("home", [Document(_ID, fields, "", before.version if before else None)])

    def _generation(self) -> Document | None:
        return next(iter(self.get("home", [_ID])), None)

    def _mark(self, stack: str) -> Path:
        """Exists if a file at this path has been counted while it had this stack."""
        return self._folder / digest(str(self._path), stack)


def _number(generation: Document | None) -> int:
    return int(generation.fields["number"] or 0) if generation else 0


def _is_behind(latest: Document, own: Document, outside: int) -> bool:
    return latest.fields["lineage"] == own.fields["lineage"] and _number(latest) < outside
