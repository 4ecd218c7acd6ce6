"""What a resource owes its neighbours, its stack and the subscribers to events, and the telling of it."""

from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.resource import writes as progress
from setpoint.engine.tables import State, wake_for
from setpoint.engine.views import events
from setpoint.model.state.records import Owed, Record
from setpoint.model.values import replace


def owing(before: Record, after: Record, now: float) -> Record:
    """Notes what others must hear of a change, to be saved along with it."""
    owed = after.owed or Owed(now, drift=after.drifting)
    lost = [
        before.outputs.get(name) for name in before.ephemeral if before.outputs.get(name) != after.outputs.get(name)
    ]
    recall = [address for address in lost if address and address not in (*before.recalled, *after.recalled)]
    if after.links.readers and before.outputs != after.outputs:
        owed = replace(owed, readers=True, recall=tuple(dict.fromkeys((*owed.recall, *recall))))
    if (news := _news(after)) != after.told:
        if after.phase in ("blocked", "failed") and not (after.failure and after.failure.verb):
            after = progress.noted(after, f"{after.phase}: {after.reason}", now, ok=False)
        after, owed = (
            replace(after, told=news),
            replace(owed, events=(*owed.events, events.about(after.phase, after, now))),
        )
    moved = after.down > before.down or after.downward > before.downward or bool(set(before.recall) - set(after.recall))
    rested = after.settled and (after.phase, after.cause, after.serving) != (before.phase, before.cause, before.serving)
    return replace(after, owed=owed) if after.owed or owed.readers or owed.events or moved or rested else after


def _news(record: Record) -> str:
    """Changes when there is something to tell. Being found ready again with nothing done is nothing."""
    if record.phase in ("waiting", "working", "paused"):
        return record.told
    if record.phase in ("blocked", "failed"):
        return f"{record.phase} {record.run}"
    return f"{record.phase} {max((each.ended for each in record.history if each.verb and each.ok), default=0)}"


def notify(ports: Ports, state: State, record: Record, owed: Owed) -> Record | None:
    """Returns the record with its debt cleared, or `None` if it has moved on meanwhile."""
    now = ports.clock()
    ports.events.emit(owed.events)
    readers = state.records.get_shared(record.links.readers if owed.readers else ())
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
    if cleared and cleared.settled and record.stack and not state.records.exists(stack=record.stack, busy=True):
        rouse_stack(ports, state, record.stack)
    return cleared


def rouse_stack(ports: Ports, state: State, name: str) -> None:
    if stack := state.stacks.update(state.stacks.get(name), lambda latest: replace(latest, due=ports.clock())):
        ports.waker.wake([wake_for(stack)])


def roused(record: Record, now: float) -> Record:
    """Due now. The write also makes a step that has read its neighbours too early lose its compare-and-set."""
    phase = "waiting" if record.settled else record.phase
    return replace(record, phase=phase, cause=None, waiting_for=None, due=now)


def _told(other: Record, source: Record, owed: Owed | None, now: float) -> Record | None:
    """`owed` is given if the other one reads the source's outputs."""
    if other.stack != source.stack or other.phase == "deleted":
        return None
    if owed and owed.drift and other.entry.drift != "repair":
        owed = None
    woken = roused(other, now)
    if owed and other.settled:
        woken = replace(
            woken,
            drifting=owed.drift and not other.cause,
            writes={} if other.phase == "ready" else other.writes,
            fresh=now,
        )
    if owed and owed.recall and other.entry.follows and other.entry.manage == "all":
        return replace(woken, recall=tuple(dict.fromkeys((*other.recall, *owed.recall))))
    if other.waiting_for == source.id:
        return woken
    # One that waits for someone else reads all its dependencies afresh when it is woken.
    parked = other.waiting_for is not None and not other.settled and (other.due or 0) > now + 1
    return None if owed is None or parked or other.gone else woken
