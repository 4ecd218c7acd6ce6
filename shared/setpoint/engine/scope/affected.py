"""Finds the records, in every stack, that a deletion would affect. `resource/deletion.py` judges them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from setpoint.engine.ports import Conflict
from setpoint.engine.resource.asks import FindAffected
from setpoint.engine.tables import SEVERAL_TIES, Tables
from setpoint.model.kind import Kinds
from setpoint.model.manifest import references
from setpoint.model.state.goal import Goal
from setpoint.model.state.ids import identity_id, location_id
from setpoint.model.state.records import Record
from setpoint.model.state.stacks import Damaged

_CLOCK_SKEW = 10.0
"""Seconds by which the process that accepted a request may be ahead of this one."""


class _Index:
    """Records by their cloud identity, and by each thing that they are tied to."""

    def __init__(self) -> None:
        self._records: dict[str, dict[str, Record]] = defaultdict(dict)

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            for key in (identity_id(record.entry), *record.ties):
                self._records[key][record.id] = record

    def find(self, ask: FindAffected) -> dict[str, Record]:
        return {id: each for key in (*ask.taken, *ask.addresses) for id, each in self._records.get(key, {}).items()}


class StoredAffected:
    """Each thing is looked up once, so a step makes a new instance whenever it needs the latest."""

    def __init__(self, tables: Tables, now: float) -> None:
        self._tables = tables
        self._now = now
        self._index = _Index()
        self._searched: set[str] = set()

    def answer(self, asks: Sequence[FindAffected]) -> list[list[Record]]:
        """All of the asks share a few queries."""
        taken = [*dict.fromkeys(id for ask in asks for id in ask.taken if id not in self._searched)]
        addresses = (address for ask in asks for address in ask.addresses)
        ties = [key for key in dict.fromkeys((*taken, *addresses, SEVERAL_TIES)) if key not in self._searched]
        if not self._searched:
            # The stacks are read first, so that a stack which is stepped meanwhile shows in one read or the other.
            self._index.add(self._not_yet_dispatched())
        self._index.add(self._tables.records.find_any("identity", taken))
        self._index.add(self._tables.readable_records.find_any("tied_to", ties))
        self._searched.update(ties)
        return [[*self._index.find(ask).values()] for ask in asks]

    def _not_yet_dispatched(self) -> list[Record]:
        """An apply declares its resources from the moment it is accepted, which is before they have records."""
        stacks = self._tables.stacks.readable()
        while True:
            due = stacks.get_all(document.id for document in stacks.due(self._now + _CLOCK_SKEW)).values()
            live = (stack for stack in due if not stack.destroyed and not isinstance(stack.life, Damaged))
            with suppress(Conflict):
                return [
                    Record(f"{stack.name}.{entry.key}", stack.name, entry, Goal(""))
                    for stack in live
                    if stack.consent.run > stack.runs.dispatched
                    for entry in self._tables.read_revision(stack).entries
                ]


class PlannedAffected:
    """For a plan, whose own records stand in for those that are stored for its stack."""

    def __init__(self, tables: Tables, kinds: Kinds, now: float, planned: Mapping[str, Record]) -> None:
        """`planned` holds the plan's records by id, as it foresees them so far."""
        self._stored = StoredAffected(tables, now)
        self._kinds = kinds
        self._planned = planned
        self._own: _Index | None = None

    def note(self, record: Record) -> None:
        if self._own:
            self._own.add([record])

    def answer(self, ask: FindAffected) -> list[Record]:
        planned = self._planned
        if self._own is None:
            self._own = _Index()
            self._own.add(planned.values())
            # A plan asks for one resource at a time, so what the others are likely to ask is read along with the first.
            self._stored.answer([self._likely_ask(each) for each in planned.values() if each.attempt.check])
        (stored,) = self._stored.answer([ask])
        others = [each for each in stored if each.stack != ask.record.stack and each.id not in planned]
        return [*others, *(planned[id] for id in self._own.find(ask))]

    def _likely_ask(self, record: Record) -> FindAffected:
        kind, options, seen = self._kinds.kind(record.entry.kind), record.entry.options, record.seen
        made = kind.makes(kind.spec.parse(references.without_references(options)), options) if options else []
        addresses = tuple(address for output in seen.ephemeral if isinstance(address := seen.outputs.get(output), str))
        return FindAffected(record, tuple(location_id(*place) for place in made), addresses)
