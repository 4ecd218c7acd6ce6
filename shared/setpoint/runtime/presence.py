"""Tells whether the process that claimed a write still exists, by a file lock that it holds while it does."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


class LockPresence:
    def __init__(self, folder: Path) -> None:
        self.me = uuid.uuid4().hex
        self._folder = folder

    @contextmanager
    def held(self) -> Iterator[None]:
        self._folder.mkdir(exist_ok=True, mode=0o700)
        with self._lock(self.me):
            yield

    def alive(self, owner: str) -> bool:
        if owner == self.me:
            return True
        try:
            with self._lock(owner):
                return False
        except Timeout:
            return True

    @contextmanager
    def _lock(self, owner: str) -> Iterator[None]:
        path = self._folder / owner
        with FileLock(path, timeout=0):
            yield
        path.unlink(missing_ok=True)
