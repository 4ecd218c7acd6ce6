"""Lets the rehearsals of a large plan share one look at their scope."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from setpoint.model.kind import Location

T = TypeVar("T")
_SECONDS = 30.0


@dataclass
class _Scope(Generic[T]):
    until: float
    found: T | None = None
    read_singly: set[str] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Recent(Generic[T]):
    """What is shared may only let a write pass. The caller confirms a refusal, whose cause may be fixed by now.

    It is never older than the read that the write was decided on: a new listing drops it, and a resource that was read
    singly does not get it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._scopes: dict[str, _Scope[T]] = {}

    def forget(self, scope: str) -> None:
        with self._lock:
            self._scopes.pop(scope, None)

    def read_singly(self, location: Location) -> None:
        self._scope(location.scope).read_singly.add(location.name)

    def shared(self, location: Location, look: Callable[[], T]) -> T | None:
        """`None` if the caller should look for itself."""
        scope = self._scope(location.scope)
        if location.name in scope.read_singly:
            return None
        # Held during the calls, so that rehearsals in several threads share them too.
        with scope.lock:
            if scope.found is None:
                scope.found = look()
            return scope.found

    def _scope(self, name: str) -> _Scope[T]:
        with self._lock:
            now = time.monotonic()
            if name not in self._scopes or self._scopes[name].until < now:
                self._scopes = {key: scope for key, scope in self._scopes.items() if scope.until >= now}
                self._scopes[name] = _Scope(now + _SECONDS)
            return self._scopes[name]
