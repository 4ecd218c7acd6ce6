"""What to do next about one resource, whatever its kind. Pure; `plan` shows what a step carries out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from setpoint.engine.resource.situation import Situation
from setpoint.model.errors import Refusal
from setpoint.model.kind import Action, Allowance, Change, Json, Location, Observed, Power
from setpoint.model.options import Options
from setpoint.model.values import replace

MAX_REPEATS = 3


@dataclass(frozen=True)
class Act:
    """The first action is sent. The rest are what is likely to follow."""

    actions: list[Action]
    changes: tuple[Change, ...] = ()
    restore: Power | None = None
    rehearsal: tuple[Location, Action] | None = None
    """The create that must look sound before a deletion makes way for it."""
    carried: Json | None = None
    obstacle: "Rest | None" = None
    """Where it will stand afterwards, if only its power can be seen to."""


@dataclass(frozen=True)
class Wait:
    reason: str


@dataclass(frozen=True)
class Rest:
    """Nothing more to do in this run."""

    phase: Literal["ready", "blocked", "failed", "paused", "deleted", "released"]
    reason: str | None = None
    changes: tuple[Change, ...] = ()


Decision = Act | Wait | Rest


def decide(situation: Situation, settings: bool = True) -> Decision:
    """Without `settings` only power is considered, and `ready` says no more than that power is right."""
    try:
        if situation.record.fate != "keep":
            decision = _remove(situation)
        elif situation.observed is None:
            decision = _create(situation) if settings else Rest("ready")
        else:
            decision = _converge(situation, situation.observed, settings)
    except Refusal as refusal:
        return Rest("blocked", str(refusal))
    record = situation.record
    if isinstance(decision, Act) and record.drifting and record.entry.drift != "repair" and not record.following:
        reason = f"`{decision.actions[0].summary}` has become possible. With `drift: report`, that takes an apply."
        return Rest("blocked", reason, decision.changes)
    return _unless_futile(situation, decision)


def withdrawal(situation: Situation) -> Decision | None:
    """The write that takes recalled addresses out, if it still publishes any."""
    if situation.observed is None:
        return None
    actions = situation.kind.withdraw(situation.observed, situation.record.recall)
    return _unless_futile(situation, Act(actions)) if actions else None


def _unless_futile(situation: Situation, decision: Decision) -> Decision:
    if not isinstance(decision, Act):
        return decision
    record, observed, action = situation.record, situation.observed, decision.actions[0]
    if record.failure and record.failure.verb == action.verb:
        return Rest("failed", record.failure.reason, decision.changes)
    made = record.writes.get(action.summary, 0)
    if made and observed and observed.broken:
        return Rest("failed", observed.broken)
    if made >= MAX_REPEATS:
        reason = f"gave up on `{action.summary}` after {made} times: it does not hold, or something undoes it"
        return Rest("failed", reason, decision.changes)
    return decision


def _remove(situation: Situation) -> Decision:
    record, observed, successor = situation.record, situation.observed, situation.successor
    if record.fate == "release":
        return _release(situation, None)
    if observed is None:
        return Rest("deleted")
    if record.fate == "discard" and record.tenure != "created":
        return _release(situation, "left in place: the stack did not create it")
    if record.fate == "discard" and not situation.subject.ours:
        return _release(situation, "left in place: someone else has made it theirs")
    if record.failure and successor:
        return Rest("failed", record.failure.reason)
    if observed.busy:
        return Wait(observed.busy)
    if successor is None:
        return Act(situation.kind.delete(situation.subject, observed))
    # A name whose values are all still to come has no creation to check.
    rehearse = not (situation.kind.follows and successor.record.entry.reads)
    return replace(_making_way(situation, observed, successor.spec, rehearse), restore=observed.power)


def _release(situation: Situation, reason: str | None) -> Decision:
    """A restart that is half done is finished first."""
    if situation.want and situation.observed and situation.observed.busy:
        return Wait(situation.observed.busy)
    actions = situation.power_actions()
    return Act(actions) if actions else Rest("released", reason)


def _making_way(situation: Situation, observed: Observed, successor: Options, rehearse: bool = True) -> Act:
    kind, subject = situation.kind, situation.subject
    # Asking for the creation first means that a refusal of it comes before anything is deleted.
    carried = kind.hand_over(replace(subject, successor=successor), observed).carried
    creation = kind.create(replace(subject, spec=successor, memo={}, carried=carried)) if rehearse else []
    rehearsal = (kind.locate(successor), creation[0]) if creation else None
    return Act(kind.delete(replace(subject, successor=successor), observed), rehearsal=rehearsal, carried=carried)


def _create(situation: Situation) -> Decision:
    record = situation.record
    if record.parent:
        return Rest("released", "it no longer exists")
    if record.reprieved and not record.entry.follows:
        return Rest("deleted")
    if record.entry.manage != "all":
        how = f"`manage: {record.entry.manage}`" if not record.entry.deletable else "a name and a `state` alone"
        place = f" in {record.entry.location.scope}" if record.entry.location.scope else ""
        return Rest("failed", f"it does not exist{place}, and {how} never creates")
    actions = situation.kind.create(situation.subject)
    if not actions:
        return Rest("ready", "not published, as it has no value")
    asked = (record.editing and not record.drifting) or (record.following and record.entry.follows)
    if not asked and (rest := _stays_missing(situation)):
        return rest
    final = situation.want or (None if record.editing else record.aim)
    return Act(actions + _then("off" if final == "off" else None), restore=None if situation.want else final)


def _stays_missing(situation: Situation) -> Rest | None:
    """With no apply asking for it, only drift repair makes a resource, and only one that the stack made before."""
    record = situation.record
    if record.failure and record.failure.verb == "create":
        return Rest("failed", record.failure.reason)
    if record.tenure != "created":
        return Rest("failed", "someone deleted it. The stack did not create it, so only an apply makes it anew")
    if record.entry.drift != "repair":
        return Rest("failed", f"someone deleted it. With `drift: {record.entry.drift}`, only an apply makes it anew")
    if situation.want == "off" and not record.drifting:
        return Rest("ready", "someone deleted it, and a stop does not make it anew")
    return None


def _converge(situation: Situation, observed: Observed, settings: bool) -> Decision:
    record = situation.record
    if observed.busy:
        return Wait(observed.busy)
    compare = record.entry.manage == "all" and (settings or record.tenure is None)
    changes = tuple(situation.kind.compare(situation.subject, observed)) if compare else ()
    if changes and record.tenure is None and not record.entry.adopt:
        reason = f"it exists already and differs: {_listed(changes)}. Add `adopt: true` to take it over."
        return Rest("blocked", reason, changes)
    changes, unmended = (changes, ()) if record.mends else ((), changes)
    obstacle = _obstacle(situation, observed, changes)
    if changes and settings and obstacle is None:
        return _mend(situation, observed, changes)
    # Trouble with its settings does not keep it from being started or stopped.
    if actions := situation.power_actions():
        if record.moving or record.entry.drift == "repair":
            return Act(actions, changes, obstacle=obstacle) if settings else Act(actions)
        unmended = (*unmended, situation.power_change())
    if obstacle and settings:
        return obstacle
    if unmended and record.entry.drift == "report":
        return Rest("ready", f"drifted, and not repaired: {_listed(unmended)}", unmended)
    return Rest("ready")


def _obstacle(situation: Situation, observed: Observed, changes: tuple[Change, ...]) -> Rest | None:
    record = situation.record
    if record.failure and (changes or observed.broken):
        return Rest("failed", record.failure.reason, changes)
    if observed.broken:
        return Rest("failed", observed.broken)
    for change in changes:
        if change.how == "never":
            return Rest("blocked", f"{_listed((change,))} cannot be changed: {change.advice}", changes)
    allowed = record.entry.allow if record.tenure == "created" else record.entry.allow_adopted
    recreating = any(change.how == "recreate" for change in changes)
    for need, effect in (
        ("replace", "deletes and recreates" if recreating else "deletes a part of"),
        ("restart", "restarts"),
    ):
        lacking = tuple(change for change in changes if _needs(change, situation.want) == need)
        if not lacking or (recreating and need == "restart"):
            continue
        if not record.editing:
            return Rest("blocked", f"{_listed(lacking)} drifted, and mending that {effect} it; apply again", changes)
        if need not in allowed:
            where = "" if record.tenure == "created" else " on the resource itself, since it is adopted"
            reason = f"changing {_listed(lacking)} {effect} it. Add `allow: [{need}]`{where}."
            return Rest("blocked", reason, changes)
    return None


def _needs(change: Change, want: Power | None) -> Allowance | None:
    if change.how == "stopped":
        return None if want == "off" else "restart"
    return "replace" if change.how == "recreate" else change.needs


def _mend(situation: Situation, observed: Observed, changes: tuple[Change, ...]) -> Act:
    kind, subject = situation.kind, situation.subject
    final = situation.want or observed.power
    if any(change.how == "recreate" for change in changes):
        way = _making_way(situation, observed, situation.spec)
        actions = way.actions + kind.create(replace(subject, memo={})) + _then("off" if final == "off" else None)
        return replace(way, actions=actions, changes=changes, restore=final)
    live, stopped = (_actions(change for change in changes if change.how == how) for how in ("live", "stopped"))
    if stopped:
        actions = live + kind.power(subject, observed, "off") + stopped + _then("on" if final == "on" else None)
        # Power is only owed once the stop is the write at hand.
        return Act(actions, changes, restore=None if live else final)
    return Act(live + _then(None if situation.at_power() else situation.want), changes)


def _actions(changes: Iterable[Change]) -> list[Action]:
    return list({change.action.summary: change.action for change in changes if change.action}.values())


def _then(power: Power | None) -> list[Action]:
    """A start or stop that comes later, and so is only ever shown."""
    return [] if power is None else [Action("start", "start") if power == "on" else Action("stop", "stop")]


def _listed(changes: tuple[Change, ...]) -> str:
    def short(value: Any) -> str:
        text = "none" if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        return text if len(text) <= 120 else f"{text[:119]}…"

    shown = [f"{change.field} ({short(change.old)} → {short(change.new)})" for change in changes[:4]]
    return ", ".join(shown) + (f" and {len(changes) - 4} more" if len(changes) > 4 else "")
