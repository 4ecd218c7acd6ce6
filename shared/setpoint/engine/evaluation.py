"""Hands a record to its reconciler."""

from setpoint.engine.resource import step as resource
from setpoint.engine.resource.asks import Asking, Neighbours
from setpoint.engine.selector import members
from setpoint.engine.selector import step as selector
from setpoint.model.kind import Kinds
from setpoint.model.state.records import Record


def evaluate(kinds: Kinds, record: Record, neighbours: Neighbours, now: float) -> Asking[Record | resource.Proposal]:
    if record.entry.traits.selects:
        return selector.evaluate(kinds, record, neighbours, now)
    kind = kinds.kind(record.entry.kind)
    record = members.with_saved_memo(kind, members.giving_way(record, neighbours), neighbours)
    return resource.evaluate(kind, record, neighbours, now)
