"""Works out, from who needs whom, who waits for whom on the way down and who reads whose outputs. Pure."""

from collections import defaultdict
from collections.abc import Mapping

from setpoint.model.state.records import Record
from setpoint.model.values import replace


def linked(records: list[Record], before: Mapping[str, Record]) -> list[Record]:
    """A need counts only if it comes earlier in `records`, so needs from several revisions form no cycle."""
    position = {record.id: index for index, record in enumerate(records)}
    below: dict[str, frozenset[str]] = {}
    direct: dict[str, set[str]] = defaultdict(set)
    readers: dict[str, set[str]] = defaultdict(set)
    result = []
    for record in reversed(records):
        needs = [
            records[position[id]] for id in record.links.needs if position.get(id, len(records)) < position[record.id]
        ]
        own = direct.pop(record.id, set())
        after = _union(below.pop(record.id, frozenset()), frozenset(own))
        reads = set(record.entry.reads)
        for need in needs:
            if record.sinking:
                direct[need.id].add(record.id)
            else:
                # One that keeps running, such as a record set between two VMs, passes the order on.
                below[need.id] = _union(below.get(need.id, frozenset()), after)
            if need.entry.key in reads or need.entry.group in reads:
                readers[need.id].add(record.id)
        former = {id for id in record.links.readers if id in position and _may_publish(before.get(id), record)}
        links = replace(
            record.links,
            needs=tuple(need.id for need in needs),
            after=tuple(sorted(after if record.sinking else own)),
            readers=tuple(sorted(readers.pop(record.id, set()) | former)),
        )
        result.append(replace(record, links=links))
    return result[::-1]


def _union(one: frozenset[str], other: frozenset[str]) -> frozenset[str]:
    """Shares a set where it can, so that a long chain does not copy it at every link."""
    return one if one is other or not other else one | other if one else other


def _may_publish(reader: Record | None, source: Record) -> bool:
    """An edit that drops a reference has not taken the address out of the cloud until the reader is ready."""
    if reader is None or not reader.entry.follows:
        return False
    return reader.phase != "ready" or source.id in reader.links.needs
