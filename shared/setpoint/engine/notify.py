"""Tells a resource's neighbours, and its stack, what they are owed."""

from dataclasses import replace

from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.state import State, wake_for
from setpoint.model.records import Owed, Record


def notify(ports: Ports, state: State, record: Record, owed: Owed) -> Record | None:
    """Returns the record with its debt cleared, or `None` if it has moved on meanwhile."""
    now = ports.clock()
    readers = state.records.get_all(record.links.readers if owed.readers else ())
    others = readers | {other.id: other for other in state.records.find(waiting_for=record.id)}

    def tell(other: Record) -> Record | None:
        return _told(other, record, owed if other.id in readers else None, now)

    told = [changed for other in others.values() if (changed := tell(other))]
    try:
        state.records.save_all(told)
    except Conflict:
        for other in state.records.get_all(other.id for other in told).values():
            state.records.update(other, tell)
    ports.waker.wake([wake_for(other) for other in told])
    cleared = state.records.update(record, lambda latest: replace(latest, owed=None) if latest.owed == owed else None)
    if cleared and cleared.settled and record.stack and not state.records.find(1, stack=record.stack, busy=True):
        stack = state.stacks.update(state.stacks.get(record.stack), lambda stack: replace(stack, due=ports.clock()))
        ports.waker.wake([wake_for(stack)] if stack else [])
    return cleared


def roused(record: Record, now: float) -> Record:
    """Due now. The write also makes a step that has read its neighbours too early lose its compare-and-set."""
    phase = "waiting" if record.settled else record.phase
    return replace(record, phase=phase, cause=None, waiting_for=None, due=now)


def _told(other: Record, source: Record, owed: Owed | None, now: float) -> Record | None:
    if other.stack != source.stack or other.phase == "deleted":
        return None
    if owed and owed.recall and other.entry.follows and other.entry.manage == "all":
        return replace(roused(other, now), recall=tuple(dict.fromkeys((*other.recall, *owed.recall))))
    if other.waiting_for == source.id:
        return roused(other, now)
    # One that waits for someone else reads all its dependencies afresh when it is woken.
    parked = other.waiting_for is not None and not other.settled and (other.due or 0) > now + 1
    return None if owed is None or parked or other.gone else roused(other, now)
