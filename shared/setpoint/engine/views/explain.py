"""Why a stack or a resource stands as it does, and what comes next, in words."""

from collections.abc import Sequence

from setpoint.engine.resource import power
from setpoint.engine.stack import clock
from setpoint.model.kind import Power
from setpoint.model.manifest.entries import STACK_SCHEDULE, Manifest
from setpoint.model.state.goal import Barred, Delete, Discard, Keep, Spared
from setpoint.model.state.ownership import Adopted, Created
from setpoint.model.state.power import Held, Once
from setpoint.model.state.records import Record, Watch
from setpoint.model.state.stacks import PowerCommand, Stack
from setpoint.model.state.status import Blocked, Failed, HeldBack
from setpoint.model.times import wall_clock, when

_VERBS: dict[Power, str] = {"on": "start", "off": "stop"}
_STATES: dict[Power, str] = {"on": "running", "off": "stopped"}
_WAITS = ", which waits for the override to end"
_SPARED = {
    "approved": "it has left the manifest, and is deleted once the prune is approved",
    "allowed": "its key has a new identity, which replaces it once that is allowed",
    "asked again": "it could not be deleted, and the next apply tries again",
}


def notices(stack: Stack, now: float) -> list[str]:
    """What is in force for the stack as a whole, besides its manifest."""
    lines = [f"Paused: nothing is written until `setpoint resume {stack.name}`."] if stack.paused else []
    if stack.destroyed and not stack.lingers:
        return lines
    if stack.consent.renew_at and stack.lingers and not stack.paused:
        lines.append(
            f"The teardown is tried again until it is done, next {when(stack.consent.renew_at, now, stack.zone)}."
        )
    for command in stack.commands:
        keys = list(command.only)
        whom = f" of {', '.join(keys[:3])}{' and more' if keys[3:] else ''}" if keys else ""
        scheduled = clock.end_of(stack, command) is not None
        lines.append(f"The `{_VERBS[command.power]}`{whom} holds until {_end_of(stack, command, scheduled, now)}.")
    for name, timetable in stack.timetables.items():
        if timetable.next and not stack.paused:
            whose = "" if name == STACK_SCHEDULE else f" of {name}"
            moment = when(timetable.next.at, now, stack.zone)
            note = _WAITS if is_overridden(stack, timetable.next.at) else ""
            lines.append(f"Next {_VERBS[timetable.next.power]}{whose}: {moment}{note}.")
    if stack.expiry:
        unless = " unless it is still paused" if stack.paused else ""
        lines.append(f"Expires {when(stack.expiry.at, now, stack.zone)}, and is then destroyed{unless}.")
    return lines


def is_overridden(stack: Stack, at: float) -> bool:
    """Whether an override of the whole stack will be in force then."""
    return any(not command.only and (command.until or 0) > at for command in stack.commands)


def overridden(manifest: Manifest) -> list[str]:
    """Where a `state` keeps a schedule from having any effect."""
    states = {entry.group: entry.state for entry in manifest.entries if entry.schedule is not None}
    return [
        f"`{key}` has `state: {state}`, so the schedule does not apply to it"
        for key, state in states.items()
        if state in ("started", "stopped")
    ]


def explain(
    stack: Stack, record: Record, neighbours: Sequence[Record], watch: Watch | None, now: float
) -> list[tuple[str, str]]:
    """Headings and their sentences. `neighbours` are the records that it is linked to, and whom it waits for."""
    by_id = {other.id: other for other in neighbours}
    stand_ins = (by_id[id] for id in record.links.predecessors if id in by_id and by_id[id].stays)
    running = next(stand_ins, record) if isinstance(record.fate, Barred) else record
    ruled = by_id.get(record.links.selector or "", running)
    blocker = by_id.get(record.waiting_for or "")
    needs = [by_id[id].entry.key for id in record.links.dependencies if id in by_id]
    parts = [
        ("Now", f"{record.phase}: {record.status.reason}" if record.status.reason else record.phase),
        ("Exists", _existence(stack, record)),
        ("Power", _power(stack, running, ruled, now) if record.entry.traits.powered and running.stays else None),
        ("Needs", ", ".join(needs[:20]) + (f" and {len(needs) - 20:,} more" if needs[20:] else "")),
        ("Waits for", blocker and f"{blocker.entry.key}, which is {blocker.phase}"),
        ("Drift", _drift(record, watch)),
    ]
    coming = sorted(_coming(stack, running, ruled, watch))
    parts += [("Next", f"{when(at, now, stack.zone)}: {what}") for at, what in coming] or [("Next", "nothing")]
    return [(heading, text) for heading, text in parts if text]


def _existence(stack: Stack, record: Record) -> str:
    fate = record.fate
    if record.entry.traits.selects or record.links.selector:
        return "not up to the stack: a selector only starts and stops"
    if stack.destroyed:
        return "the stack is destroyed, which deletes only what it created"
    if isinstance(fate, Keep | Barred):
        if record.entry.manage != "all":
            return f"not up to the stack (`manage: {record.entry.manage}`)"
        if isinstance(record.proven, Created):
            return "the manifest declares it; the stack created it, so `destroy` deletes it"
        adopted = isinstance(record.proven, Adopted)
        return "the manifest declares it" + ("; it was adopted, so `destroy` leaves it" if adopted else "")
    if isinstance(fate, Spared):
        return _SPARED[fate.until]
    if record.links.successor:
        return "its key has a new identity, which replaces it"
    if isinstance(fate, Delete):
        return "it is to go: `state: absent`"
    return f"it has left the manifest, and is {'pruned' if isinstance(fate, Discard) else 'released'}"


def _power(stack: Stack, record: Record, ruled: Record, now: float) -> str:
    """A member is `ruled` by its selector's goal, but has its own progress towards it."""
    if stack.paused:
        return "left as it is, since the stack is paused"
    if record.entry.manage == "observe":
        return "only observed"
    rules, zone, goal = power.PowerRules(stack), stack.zone, ruled.power.goal
    timetable, progress = rules.timetable(ruled), _progress(record)
    unreached = f"; that {progress}" if progress and record.settled else ""
    if command := rules.command_for(ruled):
        asked = f"{command.request}, {wall_clock(command.request.at, zone)}"
        end = _end_of(stack, command, timetable is not None, now)
        return f"held {_STATES[command.power]} until {end}: {asked}{unreached}"
    if isinstance(goal, Held) and goal.by == "state":
        overrides = ", which overrides the schedule" if timetable else ""
        return f"held {_STATES[goal.power]} by `state: {ruled.entry.state}`{overrides}{unreached}"
    if isinstance(own := record.power.goal, Once) and own.by == "return":
        return f"going back to {_STATES[own.power]}, as it was before an override{unreached}"
    if timetable and timetable.last and timetable.schedule.enforce:
        since = wall_clock(timetable.last.at, zone)
        return f"held {_STATES[timetable.last.power]} by the schedule (`enforce`) since {since}{unreached}"
    if timetable and timetable.passed:
        last = f"the schedule's {_VERBS[timetable.passed.power]} of {wall_clock(timetable.passed.at, zone)}"
        return f"{last} {progress}" if progress else f"left to people since {last}"
    return "left to people" + (" until the schedule's first boundary" if timetable else "")


def _progress(record: Record) -> str | None:
    if not power.is_pending(record):
        return None
    if isinstance(record.status, HeldBack):
        return "is held back, and follows as soon as it can"
    if isinstance(record.status, Blocked | Failed):
        return "has failed, and is tried again until it is done" if record.due else "cannot be carried out"
    return "is being carried out"


def _drift(record: Record, watch: Watch | None) -> str | None:
    words = {"repair": "repaired", "report": "reported, and left", "ignore": "not checked"}
    error = f"; the last check failed: {watch.error}" if watch and watch.error else ""
    return (
        f"{words[record.entry.drift]} (`drift: {record.entry.drift}`){error}" if isinstance(record.fate, Keep) else None
    )


def _coming(stack: Stack, record: Record, ruled: Record, watch: Watch | None) -> list[tuple[float, str]]:
    if stack.paused or record.gone:
        return []
    coming = []
    if record.due and not record.waiting_for:
        coming.append((record.due, "another try" if record.settled else "another look"))
    rules = power.PowerRules(stack)
    command, timetable = rules.command_for(ruled), rules.timetable(ruled)
    if command and command.until and record.entry.traits.powered:
        coming.append((command.until, "the override ends"))
    if timetable and timetable.next and record.stays and ruled.entry.state not in ("started", "stopped"):
        covered = command and command.until and command.until > timetable.next.at
        note = _WAITS if covered else ""
        coming.append((timetable.next.at, f"the schedule's {_VERBS[timetable.next.power]}{note}"))
    if watch:
        coming.append((watch.due, "a drift check"))
    if stack.expiry:
        coming.append((stack.expiry.at, "the stack expires"))
    if stack.consent.renew_at and stack.lingers:
        coming.append((stack.consent.renew_at, "another try at the teardown"))
    return coming


def _end_of(stack: Stack, command: PowerCommand, scheduled: bool, now: float) -> str:
    if command.until:
        return when(command.until, now, stack.zone)
    return "the next schedule boundary" if scheduled else "the next command, or an edit of `state`"
