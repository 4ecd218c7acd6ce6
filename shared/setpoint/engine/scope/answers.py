"""What an evaluation asks, answered from the cloud and the store."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from setpoint.engine.resource.asks import Read, Rehearse
from setpoint.engine.scope.cloud import Cloud
from setpoint.engine.tables import Tables
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json, Location
from setpoint.model.state.ids import identity_id
from setpoint.model.state.records import Record

_log = logging.getLogger(__name__)

Rehearsal = Sequence[tuple[str, Location]] | str


class Answers:
    """For one step or plan. A resource that is checked and then acted on is not read twice."""

    def __init__(self, cloud: Cloud, single: bool = False) -> None:
        """With `single`, no listing is shared."""
        self._cloud = cloud
        self._single = single
        self._read: dict[tuple[str, Location], tuple[Json | None, bool]] = {}
        self._rehearsed: dict[tuple[str, str], Rehearsal] = {}

    def to(self, ask: Read | Rehearse) -> object:
        return self.read(ask) if isinstance(ask, Read) else self._rehearse(ask)

    def read(self, ask: Read) -> Json | None:
        record, place = ask.record, (ask.kind, ask.location)
        if place not in self._read or (ask.alone and not self._read[place][1]):
            if place != (record.entry.kind, record.entry.location):
                record = replace(record, entry=replace(record.entry, kind=ask.kind, location=ask.location))
            listing = None if ask.alone or self._single else self._cloud.shared_listing(record)
            found = self._cloud.read(record) if listing is None else listing.get(ask.location.name)
            self._read[place] = found, listing is None
        return self._read[place][0]

    def _rehearse(self, ask: Rehearse) -> Rehearsal:
        key = ask.record.id, ask.action.summary
        if key not in self._rehearsed:
            try:
                self._rehearsed[key] = self._cloud.rehearse(ask.record, ask.action)
            except CloudError as error:
                if error.fault is not Fault.PERMANENT:
                    raise
                self._rehearsed[key] = str(error)
        return self._rehearsed[key]


class StoredNeighbours:
    """For one step."""

    def __init__(self, tables: Tables) -> None:
        self._records = tables.records
        self._read: dict[str, Record] = {}

    def get(self, ids: Sequence[str]) -> list[Record]:
        found = self._records.get_all(ids)
        return self._noted([found[id] for id in ids if id in found])

    def not_passed(self, record: Record, group: str) -> list[Record]:
        # Its own document may not say yet that it has passed.
        return self._noted([other for other in self._records.find(2, not_passed=group) if other.id != record.id][:1])

    def twins(self, record: Record) -> list[Record]:
        return [other for other in self._records.find(identity=identity_id(record.entry)) if other.id != record.id]

    def read_so_far(self) -> Iterable[Record]:
        return self._read.values()

    def has_moved_on(self, id: str) -> bool:
        """Since this step read it, if it has."""
        if id not in self._read:
            return False
        latest = self._records.get_all([id]).get(id)
        return latest is None or latest.version != self._read[id].version

    def _noted(self, records: list[Record]) -> list[Record]:
        self._read |= {record.id: record for record in records}
        return records


def own_fault(record: Record, error: Exception, fault: Fault = Fault.PERMANENT) -> CloudError:
    """For an error that no kind should raise. It is logged here."""
    _log.error("a fault in Setpoint, at %s.%s", record.stack, record.entry.key, exc_info=error)
    return CloudError(fault, f"a fault in Setpoint ({type(error).__name__}); the log has its traceback")
