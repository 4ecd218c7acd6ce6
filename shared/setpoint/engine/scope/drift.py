"""Drift: one watch per kind and scope lists what is there, and wakes only the records that it differs from."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from setpoint.engine import timing
from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.resource import ownership
from setpoint.engine.resource import writes as progress
from setpoint.engine.resource.decide import Act, Decision, Rest, Wait, decide
from setpoint.engine.resource.inputs import as_last_resolved
from setpoint.engine.resource.situation import Situation
from setpoint.engine.scope.cloud import Cloud, NotYet
from setpoint.engine.scope.outbox import roused
from setpoint.engine.tables import State, wake_for
from setpoint.engine.views import events
from setpoint.model.errors import BadInput, CloudError, Fault
from setpoint.model.kind import Json, Kind
from setpoint.model.state.records import Difference, Owed, Record, Watch
from setpoint.model.values import replace

_log = logging.getLogger(__name__)


def keep_watch(ports: Ports, state: State, records: Iterable[Record]) -> None:
    entries = {record.watch: record.entry for record in records if record.watch}
    for id in sorted(entries.keys() - state.watches.get_all(entries).keys()):
        entry = entries[id]
        with suppress(Conflict):
            state.watches.save(Watch(id, entry.kind, entry.family, entry.location.scope, _next_check(ports)))


def check_drift(ports: Ports, state: State, cloud: Cloud, id: str) -> None:
    watch = state.watches.get(id)
    if watch is None or not timing.is_due(watch.due, ports.clock()):
        return
    with suppress(Conflict):
        # Moving `due` first means that of two wakes only one makes the calls.
        watch = state.watches.save(replace(watch, due=_next_check(ports)))
        records = state.records.find(watch=id)
        if not records:
            state.watches.delete_all([watch])
            keep_watch(ports, state, state.records.find(1, watch=id))  # One may have come meanwhile.
            return
        try:
            _check(ports, state, cloud, [record for record in records if _at_rest(record)])
        except (CloudError, NotYet) as error:
            _log.warning("drift was not checked for %s in %s: %s", watch.kind, watch.scope, error)
            if isinstance(error, NotYet) or error.fault is not Fault.PERMANENT:
                state.watches.save(replace(watch, due=min(watch.due, ports.clock() + timing.DRIFT_RETRY)))


def _check(ports: Ports, state: State, cloud: Cloud, records: list[Record]) -> None:
    if not records:
        return
    kind, began = ports.registry.kind(records[0].entry.kind), ports.clock()
    woken = []
    # The records were read before the cloud is, so one that has moved on since then loses the compare-and-set.
    for record, raw in zip(records, cloud.read_scope(records), strict=True):
        if changed := _differing(kind, record, raw, began, ports.policy.drift_interval):
            with suppress(Conflict):
                woken.append(state.records.save(changed))
    ports.waker.wake([wake_for(record) for record in woken])


def _at_rest(record: Record) -> bool:
    if record.entry.selects and record.cause:
        return not record.owed
    return record.phase in ("ready", "blocked", "failed") and not (record.due or record.owed or record.refusal)


def _differing(kind: Kind[Any], record: Record, raw: Json | None, now: float, interval: float) -> Record | None:
    """The record made due, unless a step would leave it as it is."""
    options, complete = as_last_resolved(record)
    try:
        situation = ownership.situation_of(kind, replace(record, drifting=True), kind.spec.parse(options), raw)
    except BadInput:
        return None
    decision = Rest("ready") if record.entry.selects else decide(situation, complete and not record.superseded)
    differences = _differences(situation, decision)
    same = isinstance(decision, Rest) and (
        not complete or record.entry.selects or (decision.phase, differences) == (record.phase, record.differences)
    )
    if isinstance(decision, Wait) or (same and situation.record.outputs == record.outputs):
        return None
    # Repairs in successive checks add up, so that a tug of war with another tool is stopped and reported.
    again = record.history and record.history[-1].ended > now - 1.5 * interval
    interrupted = situation.observed and situation.observed.interrupted
    woken = replace(roused(record, now), drifting=True, fanned=False, fresh=now, actions=())
    woken = woken if again and not interrupted else replace(woken, writes={})
    if same or not (differences or situation.observed is None):
        return woken
    seen = replace(record, differences=differences, reason="it has drifted" if differences else "it no longer exists")
    event = events.about("drift", replace(seen, request=None), now) | {"mode": record.entry.drift}
    return replace(woken, owed=Owed(now, events=(event,)))


def _differences(situation: Situation, decision: Decision) -> tuple[Difference, ...]:
    changes = () if isinstance(decision, Wait) else decision.changes
    if isinstance(decision, Act) and not changes and situation.observed:
        changes = (situation.power_change(),)
    return progress.differences(changes)


def _next_check(ports: Ports) -> float:
    return ports.clock() + ports.policy.drift_interval * (0.9 + ports.random.random() / 5)
