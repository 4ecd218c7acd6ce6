"""Check everything, then destroy.

When a request may disrupt a resource, that resource and all that are connected to it are first looked at without
being touched. The check issues the permits for what it finds to be needed, and none is added later. If it finds a
write that could not work, it vetoes every disruption in the group.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from setpoint.engine.resource import gates, inputs, order, outcome, replacement
from setpoint.engine.resource.asks import Asking, Neighbours, Read, Rehearse, linked
from setpoint.engine.resource.look import look
from setpoint.engine.resource.situation import Act, Decision, Situation, Wait
from setpoint.model.kind import Action, Kind, Location
from setpoint.model.phrases import first_few
from setpoint.model.state.attempt import Failure, Forecast, Passed, Unchecked, Vetoed
from setpoint.model.state.goal import Barred, Delete, Discard, Spared
from setpoint.model.state.ids import location_id
from setpoint.model.state.ownership import Created
from setpoint.model.state.records import Record
from setpoint.model.state.status import Blocked, Failed, Waiting

_NAMED = 3


def is_due(record: Record) -> bool:
    return isinstance(record.attempt.check, Unchecked) and not record.goal.paused


def check(kind: Kind[Any], record: Record, neighbours: Neighbours, now: float) -> Asking[Record]:
    """If it is still unchecked afterwards, its status says what it waits for."""
    group = record.attempt.check.group if record.attempt.check else None
    if gates.is_untouched(record):
        return record.with_attempt(check=Passed(group))
    gate = _gate(kind, record, group, neighbours)
    if isinstance(gate.then, Waiting):
        return outcome.standing(record, gate.then, now)
    if parent := (yield from _parent_being_replaced(kind, gate, neighbours)):
        return record.with_attempt(check=Vetoed(group, f"{record.entry.key} stays, and lives in {parent.entry.key}"))
    if gate.then:
        return _in_trouble(record, group, str(gate.then.reason))
    situation, decision = yield from look(kind, gate, alone=record.leaving and group is None)
    record = situation.record
    if isinstance(decision, Wait):
        return outcome.waited(record.with_attempt(tries=0, fresh=now), decision.reason, now)
    failure = yield from _objection(situation, decision, neighbours)
    if failure:
        return _vetoing(record, failure)
    done = decision.trouble if isinstance(decision, Act) else decision
    if done and isinstance(done.status, Blocked | Failed):
        if done.refused or record.leaving:
            return _vetoing(record, Failure(done.status, "delete" if situation.observed else "create"))
        return _in_trouble(record, group, order.cause_of(record, done.status))
    if not isinstance(decision, Act):
        return record.with_attempt(check=Passed(group, coexists=True))
    coexists = decision.handover is None or decision.handover.coexists
    record = record.with_seen(carried=decision.handover.carried) if decision.handover else record
    return record.with_attempt(check=Passed(group, decision.permits, forecast(situation, decision), None, coexists))


def _gate(kind: Kind[Any], record: Record, group: str | None, neighbours: Neighbours) -> gates.Gate:
    """It waits for no write, only for the checks whose findings it needs."""
    if record.leaving:
        successor = next(iter(linked(neighbours, record, [record.links.successor])), None)
        return gates.Gate(record, power=True, settings=True, successor=successor)
    dependencies = linked(neighbours, record, record.links.dependencies)
    predecessors = linked(neighbours, record, record.links.predecessors)
    earlier = [each for each in (*dependencies, *predecessors) if _check_in(each, group)]
    if hold := order.behind_checks([each for each in earlier if isinstance(each.attempt.check, Unchecked)]):
        return gates.Gate(record, hold)
    if cause := next(filter(None, (_trouble(each, group) for each in (*dependencies, *predecessors))), None):
        return gates.Gate(record, Blocked(cause))
    record = replacement.inheriting(record, predecessors)
    return gates.with_inputs(kind, record, [_foreseen(each, group) for each in dependencies])


def _parent_being_replaced(kind: Kind[Any], gate: gates.Gate, neighbours: Neighbours) -> Asking[Record | None]:
    """The parent's own check looks for what lives in it, but only in a listing, which may have missed this one."""
    record = gate.record
    for other in linked(neighbours, record, record.links.dependencies) if record.stays else ():
        replaced = any(permit.effect == "replace" for permit in other.permits)
        if replaced and (other.entry.kind, other.entry.location) in kind.parents(gate.spec(kind)):
            return other if (yield Read(record, kind.name, record.entry.location, True)) else None
    return None


def _check_in(record: Record, group: str | None) -> Unchecked | Passed | Vetoed | None:
    found = record.attempt.check
    return found if found and group and found.group == group else None


def _trouble(other: Record, group: str | None) -> str | None:
    if isinstance(other.fate, Barred | Spared) and not other.gone:
        return order.cause_of(other, other.fate.status)
    found = _check_in(other, group)
    return found.cause if isinstance(found, Vetoed) else found.trouble if isinstance(found, Passed) else None


def _foreseen(other: Record, group: str | None) -> Record:
    found = _check_in(other, group)
    return inputs.foreseen(other, found.forecast) if isinstance(found, Passed) else other


def _in_trouble(record: Record, group: str | None, cause: str) -> Record:
    """Most trouble holds back only dependants. But half of a replacement must not go ahead alone."""
    return record.with_attempt(
        check=Vetoed(group, cause) if replacement.is_awaited(record) else Passed(group, trouble=cause)
    )


def _vetoing(record: Record, failure: Failure) -> Record:
    found = record.attempt.check
    return record.with_attempt(
        failure=failure, check=found and Vetoed(found.group, order.cause_of(record, failure.status))
    )


def called_off(record: Record, failure: Failure) -> Record:
    """For what is found at the last look before a disruptive write."""
    return record.with_attempt(failure=failure) if _is_torn_down(record) else _vetoing(record, failure)


def _is_torn_down(record: Record) -> bool:
    """Only protection stops a whole teardown. A zone that strangers still use is left, and holds nothing else back."""
    return isinstance(record.fate, Discard) and record.fate.teardown


def _objection(situation: Situation, decision: Decision | None, neighbours: Neighbours) -> Asking[Failure | None]:
    record = situation.record
    if replacement.is_awaited(record) and situation.observed and not record.entry.rights.adopt:
        reason = f"{record.entry.location.name} exists already. Add `adopt: true` to take it over."
        return Failure(Failed(f"not deleted, since its replacement could not be made: {reason}"), "delete")
    if not isinstance(decision, Act) or _is_torn_down(record):
        return None
    alone = record.attempt.check is None or record.attempt.check.group is None
    return None if alone and not decision.permits else (yield from rehearsal(situation, decision, neighbours))


def rehearsal(situation: Situation, act: Act, neighbours: Neighbours) -> Asking[Failure | None]:
    """Why these actions would fail, as far as reads can tell."""
    record = situation.record
    for action in act.actions:
        if status := (yield from _rehearsed(situation, action, neighbours)):
            replacing = action.verb == "create" and (act.handover or replacement.is_awaited(record))
            lead = "not deleted, since its replacement could not be made" if replacing else action.summary
            verb = "delete" if act.handover or record.leaving else action.verb
            return Failure(replace(status, reason=f"{lead}: {status.reason}"), verb)
    return None


def _rehearsed(situation: Situation, action: Action, neighbours: Neighbours) -> Asking[Blocked | Failed | None]:
    record, kind = situation.record, situation.kind
    if action.verb == "create":
        declared = {(each.entry.kind, each.entry.location): each for each in situation.dependencies}
        for parent in kind.parents(situation.spec):
            if parent in declared and inputs.is_yet_to_be_made(declared[parent]):
                return None
            if parent not in declared and not (yield from _exists(record, *parent)):
                return Failed(f"there is no {parent[0]} {' in '.join(filter(None, (parent[1].name, parent[1].scope)))}")
        if not set(situation.later) <= set(kind.live):
            return None  # It would be tried with defaults in place of the values that are still to come.
    if not action.call or action.verb not in ("create", "update", "delete"):
        return None
    changing = (each for each in situation.dependencies if inputs.is_yet_to_change(each))
    answer = yield Rehearse(record, replace(action, promised=tuple((e.entry.kind, e.entry.location) for e in changing)))
    return Failed(answer) if isinstance(answer, str) else _in_the_way(situation, action, answer, neighbours)


def _exists(record: Record, kind: str, location: Location) -> Asking[bool]:
    return (yield Read(record, kind, location, False)) is not None or (
        yield Read(record, kind, location, True)
    ) is not None


def _in_the_way(
    situation: Situation, action: Action, found: Sequence[tuple[str, Location]], neighbours: Neighbours
) -> Blocked | None:
    record, ids = situation.record, {location_id(*each): each for each in found}
    # The ranges that the file declares were compared when it was loaded, as they are going to be.
    overlap = action.verb == "create" and bool(situation.kind.referred_as)
    excused = {
        other.id
        for other in linked(neighbours, record, ids)
        if _is_to_be_deleted(other) or _lets_go(other, record) or (overlap and other.stays)
    }
    staying = [f"the {kind} {place.name}" for id, (kind, place) in ids.items() if id not in excused | {record.id}]
    if not staying:
        return None
    users = first_few(staying, _NAMED)
    if overlap:
        return Blocked(f"when last checked it would overlap {users}")
    # The reason stands until the next apply, whatever becomes of the users, so it says when it was true.
    lead = f"when last checked it was in use by {users}"
    if not situation.kind.referred_as:
        return Blocked(f"{lead}, which would have to be deleted first. The stack does not do that; apply again after")
    advice = f"{lead}. Detach or delete what uses it, then apply again"
    if record.stays or record.links.successor:
        advice += ". Or declare the new one under a new key and name, point the users at it, and `prune` the old one"
    return Blocked(advice)


def _lets_go(user: Record, record: Record) -> bool:
    """The file has taken it off this resource. If it then does not let go, the last look before the deletion tells."""
    return user.stays and order.is_taken_off(user, record) and (not user.settled or inputs.is_yet_to_change(user))


def _is_to_be_deleted(record: Record) -> bool:
    discarded = isinstance(record.fate, Discard) and isinstance(record.proven, Created)
    return discarded or isinstance(record.fate, Delete) or record.phase == "deleted"


def forecast(situation: Situation, act: Act) -> Forecast:
    seen, verbs = situation.record.seen, [action.verb for action in act.actions]
    if "create" in verbs:
        return Forecast(unknown=situation.kind.outputs)
    if not situation.record.stays:
        return Forecast(emptied=tuple(seen.outputs))
    drops = {name for action in act.actions for name in action.drops}
    dropped = {name for name in drops if name in seen.ephemeral or seen.outputs.get(name) is None}
    changed = {change.field.partition(".")[0] for change in act.changes if not act.trouble} | {"status"}
    return Forecast(tuple(sorted(changed | (set() if verbs[-1] == "stop" else dropped))), tuple(sorted(dropped)))
