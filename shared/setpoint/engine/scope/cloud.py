"""The engine's way to the cloud: reads that steps share, and throttling that holds back a whole scope."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from setpoint.engine import timing
from setpoint.engine.ports import Ports
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Action, Api, Json, Location
from setpoint.model.state.records import Record

_log = logging.getLogger(__name__)

_CROWD = 5
"""More resources than this asking about one scope within `_CROWD_WINDOW` seconds share a listing."""
_CROWD_WINDOW = 3.0
_CROWD_MEMORY = 120.0
"""The window once there is a crowd, so that it does not disperse when polling or throttling slows it down."""
_ITEMS_PER_CALL = 50
"""Listing this many resources is about as much work as reading one singly."""
_MAX_AGE = 60.0
_MIN_GAP = 0.5
_GIVE_WAY = 0.1
"""A resource that has just changed lets all that are due go first, so that its listing serves them too."""


class NotYet(Exception):
    """The call should be made later."""

    def __init__(self, at: float, reason: str | None = None) -> None:
        super().__init__(reason)
        self.at = at
        self.reason = reason


@dataclass
class _Listing:
    lock: threading.Lock = field(default_factory=threading.Lock)
    askers: OrderedDict[str, float] = field(default_factory=OrderedDict)
    items: dict[str, Any] | None = None
    """`None` if the scope could not be listed, so that each resource gets an answer of its own."""
    began: float = float("-inf")
    ended: float = float("-inf")
    unearned: int = 0
    """How many more must ask before another listing is worth its work. That keeps a chain linear."""
    throttled: bool = False
    used: float = float("-inf")

    def crowded(self, asker: str, now: float) -> bool:
        window = _CROWD_MEMORY if len(self.askers) > _CROWD else _CROWD_WINDOW
        self.askers[asker] = now
        self.askers.move_to_end(asker)
        while len(self.askers) > _CROWD + 1 or next(iter(self.askers.values())) < now - window:
            self.askers.popitem(last=False)
        return len(self.askers) > _CROWD


@dataclass(frozen=True)
class _Throttle:
    until: float
    tries: int
    reason: str


class Cloud:
    """Shared by every step in the process."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._listings: dict[tuple[str, str, str], _Listing] = {}
        self._throttles: dict[tuple[str, str, bool], _Throttle] = {}

    def read(self, record: Record) -> Json | None:
        with self._calling(record) as api:
            return api.read(record.entry.location)

    def shared_listing(self, record: Record) -> dict[str, Json] | None:
        """Of its scope, or `None` if it should be read singly."""
        scope = record.entry.location.scope
        return self._shared(record, "resources", record.attempt.fresh, lambda api: api.read_all(scope))

    def new_listing(self, records: Sequence[Record]) -> dict[str, Json] | None:
        """For records of one kind and scope. The steps that follow share it."""
        first = records[0]
        listing = self._listing(first, "resources")
        with listing.lock:
            items = self._list(first, listing, lambda api: api.read_all(first.entry.location.scope))
            listing.unearned -= len(records)
        return items

    def poll(self, record: Record, operation: str) -> bool:
        location = record.entry.location
        fresh = max(record.attempt.since, (record.due or 0) - 1)
        items = self._shared(record, "operations", fresh, lambda api: api.poll_all(location.scope))
        if items and operation in items:
            return bool(items[operation])
        with self._calling(record) as api:
            return api.poll(location, operation)

    def recover(self, record: Record, request_id: str) -> str | None:
        with self._calling(record) as api:
            return api.recover(record.entry.location, request_id)

    def rehearse(self, record: Record, action: Action) -> Sequence[tuple[str, Location]]:
        with self._calling(record) as api:
            return api.rehearse(record.entry.location, action)

    def send(self, record: Record, action: Action, request_id: str) -> str | None:
        with self._calling(record, write=True, admitted=True) as api:
            return api.send(record.entry.location, action, request_id)

    def check_throttle(self, record: Record, write: bool) -> None:
        throttle = self._throttles.get(_key(record, write))
        if throttle and self._ports.clock() < throttle.until:
            # Coming back spread out lets the first few find out whether the limit has lifted.
            raise NotYet(throttle.until + 2 * self._ports.random.random(), throttle.reason)

    @contextmanager
    def _calling(self, record: Record, write: bool = False, admitted: bool = False) -> Iterator[Api]:
        key = _key(record, write)
        if not admitted:
            self.check_throttle(record, write)
        before = self._throttles.get(key)
        try:
            yield self._ports.registry.api(record.entry.kind)
        except CloudError as error:
            # Calls that were under way together count as one try.
            if error.fault is Fault.THROTTLED and self._throttles.get(key) is before:
                tries = before.tries + 1 if before else 1
                until = self._ports.clock() + timing.throttle(tries)
                self._throttles[key] = _Throttle(until, tries, f"throttled: {error}")
            raise
        if before and self._throttles.get(key) is before and self._ports.clock() >= before.until:
            self._throttles.pop(key, None)

    def _shared(
        self, record: Record, subject: str, fresh: float, fetch: Callable[[Api], dict[str, Any]]
    ) -> dict[str, Any] | None:
        """A listing that began after `fresh`, or `None` if the resource should ask for itself."""
        listing = self._listing(record, subject)
        with listing.lock:
            now = self._ports.clock()
            crowded = listing.crowded(record.id, now)
            listing.unearned = listing.unearned - 1 if crowded else 0
            if listing.throttled and _key(record, write=False) in self._throttles:
                # It may be more than the quota ever has room for, so single reads get the first of the next refill.
                listing.unearned = _CROWD
            if listing.began > fresh and now - listing.ended < _MAX_AGE:
                return listing.items
            if not crowded or listing.unearned > 0:
                return None
            # The pause lets askers gather, so the number of listings depends on time and not on their number.
            pause = max(_MIN_GAP, listing.ended - listing.began if listing.items else 0)
            next_listing = max(listing.ended + pause, fresh + _GIVE_WAY)
            if now < next_listing:
                raise NotYet(next_listing)
            return self._list(record, listing, fetch)

    def _listing(self, record: Record, subject: str) -> _Listing:
        listing = self._listings.setdefault((record.entry.kind, record.entry.location.scope, subject), _Listing())
        listing.used = self._ports.clock()
        return listing

    def _forget_unused(self) -> None:
        """Or a long-lived process would hold a listing of every scope that it has ever seen."""
        now = self._ports.clock()
        for key, listing in self._listings.copy().items():
            if listing.used < now - _CROWD_MEMORY:
                self._listings.pop(key, None)

    def _list(self, record: Record, listing: _Listing, fetch: Callable[[Api], dict[str, Any]]) -> dict[str, Any] | None:
        began = self._ports.clock()
        # Letting go of the old one first halves the memory that a large scope takes.
        listing.items, listing.began, listing.throttled = None, float("-inf"), False
        self._forget_unused()
        try:
            with self._calling(record) as api:
                listing.items = fetch(api)
        except CloudError as error:
            if error.fault is Fault.THROTTLED:
                listing.throttled = True
                raise
        except NotYet:
            raise
        except Exception:
            # If one resource trips a kind up, reading each singly confines the fault to that one.
            _log.exception(
                "a fault in Setpoint, while listing %s in %s", record.entry.kind, record.entry.location.scope
            )
        listing.began, listing.ended = began, self._ports.clock()
        listing.unearned = _CROWD + len(listing.items or ()) // _ITEMS_PER_CALL
        return listing.items


def _key(record: Record, write: bool) -> tuple[str, str, bool]:
    """What is throttled together."""
    return record.entry.traits.family, record.entry.location.scope, write
