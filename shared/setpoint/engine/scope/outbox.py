"""What a resource has to tell its neighbours, its stack and the subscribers to events, and the telling of it."""

from dataclasses import replace

from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.resource import addresses, outcome, triggers
from setpoint.engine.stack.permits import is_stuck
from setpoint.engine.tables import Tables, wake_for
from setpoint.engine.views import events
from setpoint.model.state.attempt import Unchecked
from setpoint.model.state.records import Outbox, Record
from setpoint.model.state.stacks import Stack
from setpoint.model.state.status import Blocked, Failed, HeldBack, Waiting, is_downward


def filled(before: Record, after: Record, now: float) -> Record:
    """Notes what others must hear of a change, to be saved along with it."""
    outbox = after.outbox or Outbox(now, drift=triggers.is_drift(after), progressed=_has_progressed(before, after))
    if after.links.consumers and before.seen.outputs != after.seen.outputs:
        lost = dict.fromkeys((*outbox.withdraw, *addresses.found_lost(before, after)))
        outbox = replace(outbox, outputs_changed=True, withdraw=tuple(lost))
    if (news := _news(after)) != after.seen.last_event:
        told = (
            bool(after.history)
            and not after.history[-1].ok
            and after.history[-1].what == str(after.status.reason)[:300]
        )
        if isinstance(after.status, Blocked | Failed) and not told:
            after = outcome.noted(after, f"{after.phase}: {after.status.reason}", now, ok=False)
        after = after.with_seen(last_event=news)
        outbox = replace(outbox, events=(*outbox.events, events.about(after.phase, after, now)))
    has_news = after.outbox or outbox.outputs_changed or outbox.events or _concerns_waiters(before, after)
    return replace(after, outbox=outbox) if has_news else after


def _concerns_waiters(before: Record, after: Record) -> bool:
    return (after.settled and after.status != before.status) or _has_progressed(before, after)


def _has_progressed(before: Record, after: Record) -> bool:
    return (
        after.attempt.down > before.attempt.down
        or is_downward(after.status) > is_downward(before.status)
        or (isinstance(before.attempt.check, Unchecked) and _was_checked_in_a_group(after))
        or not set(before.addresses.to_withdraw) <= set(after.addresses.to_withdraw)
        or (after.settled and after.attempt.serving != before.attempt.serving)
    )


def _was_checked_in_a_group(record: Record) -> bool:
    check = record.attempt.check
    return check is not None and check.group is not None and not isinstance(check, Unchecked)


def _news(record: Record) -> str:
    """Changes when there is something to tell. Being found ready again with nothing done is nothing."""
    if record.phase in ("waiting", "working", "paused"):
        return record.seen.last_event
    if record.phase in ("blocked", "failed"):
        return f"{record.phase} {record.goal.request and record.goal.request.at}"
    return f"{record.phase} {max((each.ended for each in record.history if each.verb and each.ok), default=0)}"


def deliver(ports: Ports, tables: Tables, record: Record) -> Record | None:
    """Returns the record with its outbox empty, or `None` if it has moved on meanwhile."""
    if (outbox := record.outbox) is None:
        return record
    now = ports.clock()
    ports.events.emit(outbox.events)
    consumers = tables.records.get_all(record.links.consumers if outbox.outputs_changed else ())
    waiters = (
        other for other in tables.records.find(waiting_for=record.id) if outbox.progressed or not _knows(other, record)
    )
    others = consumers | {other.id: other for other in waiters}

    def wake(other: Record) -> Record | None:
        return _woken(other, record, outbox if other.id in consumers else None, now)

    woken = [changed for other in others.values() if (changed := wake(other))]
    try:
        tables.records.save_all(woken)
    except Conflict:
        for other in tables.records.get_all(other.id for other in woken).values():
            tables.records.update(other, wake)
    ports.waker.wake([wake_for(other) for other in woken])
    emptied = tables.records.update(
        record, lambda latest: replace(latest, outbox=None) if latest.outbox == outbox else None
    )
    if emptied and emptied.settled and record.stack and not tables.records.exists(stack=record.stack, busy=True):
        wake_stack(ports, tables, record.stack, unsettle=is_stuck(emptied))
    return emptied


def wake_stack(ports: Ports, tables: Tables, name: str, unsettle: bool = False) -> None:
    """With `unsettle`, it looks at its records again even if its run has settled already."""

    def due(stack: Stack) -> Stack:
        return replace(stack.with_runs(settled=min(stack.settled, stack.run - unsettle)), due=ports.clock())

    if stack := tables.stacks.update(tables.stacks.get(name), due):
        ports.waker.wake([wake_for(stack)])


def _knows(waiter: Record, blocker: Record) -> bool:
    """Resources that hold each other back, as those of a failed replacement can, must not wake each other for ever."""
    one, other = waiter.status, blocker.status
    return (
        isinstance(one, HeldBack)
        and isinstance(other, HeldBack)
        and (one.cause, one.passing) == (other.cause, other.passing)
    )


def _woken(other: Record, source: Record, outbox: Outbox | None, now: float) -> Record | None:
    """`outbox` is given if the other one consumes the source's outputs."""
    if other.stack != source.stack or other.phase == "deleted":
        return None
    if outbox and outbox.drift and other.entry.drift != "repair":
        outbox = None
    woken = outcome.woken(other, now)
    if outbox and other.settled:
        drift = outbox.drift and not isinstance(other.status, HeldBack)
        woken = triggers.turned(woken, follow=triggers.follows(other), drift=drift)
        woken = woken.with_attempt(repeats={} if other.phase == "ready" else other.attempt.repeats, fresh=now)
    if outbox and (withdrawing := addresses.asked_to_withdraw(woken, outbox.withdraw)):
        return withdrawing
    if other.waiting_for == source.id:
        return woken
    # One that waits for someone else reads all its dependencies afresh when it is woken.
    parked = isinstance(other.status, Waiting) and (other.due or 0) > now + 1
    return None if outbox is None or parked or other.gone else woken
