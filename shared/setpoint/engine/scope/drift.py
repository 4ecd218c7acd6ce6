"""Drift: one watch per kind and scope lists what is there, and wakes only the records that a step would change."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from setpoint.engine import timing
from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.resource import gates, outcome, power
from setpoint.engine.resource.asks import answered
from setpoint.engine.resource.step import Proposal, advance
from setpoint.engine.scope.cloud import Cloud, NotYet
from setpoint.engine.selector.step import has_drifted
from setpoint.engine.tables import Tables, wake_for
from setpoint.engine.views import events
from setpoint.model.errors import BadInput, CloudError, Fault
from setpoint.model.kind import Json, Kind
from setpoint.model.state.records import Outbox, Record, Watch
from setpoint.model.state.status import Blocked, Failed, HeldBack, Ready

_log = logging.getLogger(__name__)

_ERRORS_IN_A_ROW = 3
"""After so many, it is the scope that cannot be read, and the rest of its resources are not tried."""


def keep_watch(ports: Ports, tables: Tables, records: Iterable[Record]) -> None:
    entries = {watch: record.entry for record in records if (watch := record.watch)}
    for id in sorted(entries.keys() - tables.watches.get_all(entries).keys()):
        entry = entries[id]
        with suppress(Conflict):
            tables.watches.save(Watch(id, entry.kind, entry.traits.family, entry.location.scope, _next_check(ports)))


def check_drift(ports: Ports, tables: Tables, cloud: Cloud, id: str) -> None:
    watch = tables.watches.get(id)
    if watch is None or not timing.is_due(watch.due, now := ports.clock()):
        return
    checked = watch.checked
    with suppress(Conflict):
        # Moving `due` first means that of two wakes only one makes the calls.
        # The check is noted here and taken back if it fails, so a quiet one costs a single write.
        watch = tables.watches.save(replace(watch, due=_next_check(ports), checked=now))
        records = tables.records.find(watch=id)
        if not records:
            tables.watches.delete_all([watch])
            keep_watch(ports, tables, tables.records.find(1, watch=id))  # One may have come meanwhile.
            return
        error = _check(ports, tables, cloud, [record for record in records if _is_idle(record)])
        if error:
            _log.warning("drift was not checked for %s in %s: %s", watch.kind, watch.scope, error)
            soon = isinstance(error, NotYet) or error.fault is not Fault.PERMANENT
            due = min(watch.due, ports.clock() + timing.DRIFT_RETRY) if soon else watch.due
            tables.watches.save(replace(watch, due=due, error=str(error), checked=checked))
        elif watch.error:
            tables.watches.save(replace(watch, error=None))


def _is_idle(record: Record) -> bool:
    if record.entry.traits.selects and isinstance(record.status, HeldBack):
        return not record.outbox
    return isinstance(record.status, Ready | Blocked | Failed) and not (record.due or record.outbox)


def _check(ports: Ports, tables: Tables, cloud: Cloud, records: list[Record]) -> CloudError | NotYet | None:
    """Returns the last error that kept a resource from being checked."""
    if not records:
        return None
    kind, began = ports.registry.kind(records[0].entry.kind), ports.clock()
    error: CloudError | NotYet | None = None
    # The records were read before the cloud is, so one that has moved on since then loses the compare-and-set.
    try:
        listing = None if records[0].entry.traits.selects else cloud.new_listing(records)
    except (CloudError, NotYet) as refusal:
        return refusal
    woken, in_a_row = [], 0
    for record in records:
        try:
            raw = cloud.read(record) if listing is None else listing.get(record.entry.location.name)
            changed, in_a_row = _differing(kind, record, raw, began, ports.policy.drift_interval), 0
        except (CloudError, NotYet) as refusal:
            changed, error, in_a_row = None, refusal, in_a_row + 1
        except Exception:
            # A step of its own meets the same fault, reports it, and fails this resource alone.
            changed = _woken(record, began)
        if changed:
            with suppress(Conflict):
                woken.append(tables.records.save(changed))
        if in_a_row == _ERRORS_IN_A_ROW:
            break
    ports.waker.wake([wake_for(record) for record in woken])
    return error


def _woken(record: Record, now: float) -> Record:
    return outcome.woken(record, now).with_attempt(trigger="drift", searched=False, fresh=now, actions=())


def _differing(kind: Kind[Any], record: Record, raw: Json | None, now: float, interval: float) -> Record | None:
    """The record made due, unless a step would leave it as it is."""
    if record.entry.traits.selects:
        return _woken(record, now) if has_drifted(kind, record, raw) else None
    try:
        gate = gates.as_last_seen(kind, record.with_attempt(trigger="drift"))
    except BadInput:
        return None
    result = answered(advance(kind, gate, now), lambda _: raw)
    after = _after(result)
    if after.seen.in_transition:
        return None
    same = result is after and (not gate.settings or _standing(after) == _standing(record))
    if same and after.seen.outputs == record.seen.outputs:
        return None
    # Repairs in successive checks add up, so that a tug of war with another tool is stopped and reported.
    preempted = isinstance(result, Proposal) and result.situation.observed and result.situation.observed.interrupted
    again = record.history and record.history[-1].ended > now - 1.5 * interval and not preempted
    woken = _woken(record, now) if again else _woken(record, now).with_attempt(repeats={})
    if same or not (after.seen.differences or raw is None):
        return woken
    reason = "it has drifted" if after.seen.differences else "it no longer exists"
    seen = record.with_seen(differences=after.seen.differences).with_goal(request=None)
    event = events.about("drift", seen, now, reason) | {"mode": record.entry.drift}
    return replace(woken, outbox=Outbox(now, events=(event,)))


def _after(result: Record | Proposal) -> Record:
    if not isinstance(result, Proposal):
        return result
    situation = result.situation
    changes = result.act.changes or ((power.change(situation),) if situation.observed else ())
    return situation.record.with_seen(differences=outcome.differences(changes))


def _standing(record: Record) -> tuple[object, ...]:
    return record.phase, record.seen.differences


def _next_check(ports: Ports) -> float:
    return ports.clock() + ports.policy.drift_interval * (0.9 + ports.random.random() / 5)
