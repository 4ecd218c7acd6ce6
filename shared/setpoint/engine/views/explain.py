"""Why a stack or a resource stands as it does, and what comes next, in words. Pure."""

from collections.abc import Sequence

from setpoint.engine.resource.power import PowerRules
from setpoint.model.kind import Power
from setpoint.model.manifest import STACK_SCHEDULE, Manifest
from setpoint.model.state.records import Record, Watch
from setpoint.model.state.stacks import PowerCommand, Stack, Timetable
from setpoint.model.times import wall_clock, when

_VERBS: dict[Power, str] = {"on": "start", "off": "stop"}
_STATES: dict[Power, str] = {"on": "running", "off": "stopped"}
_WAITS = ", which waits for the override to end"


def notices(stack: Stack, now: float) -> list[str]:
    """What is in force for the stack as a whole, besides its manifest."""
    lines = []
    if stack.paused:
        lines.append(f"Paused: nothing is written until `setpoint resume {stack.name}`.")
    for command in stack.commands:
        keys = list(command.only)
        whom = f" of {', '.join(keys[:3])}{' and more' if keys[3:] else ''}" if keys else ""
        lines.append(f"The `{_VERBS[command.power]}`{whom} holds until {_end_of(stack, command, now)}.")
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
    """Headings and their sentences. `neighbours` are its dependencies, its selector and whom it waits for."""
    by_id = {other.id: other for other in neighbours}
    ruled = by_id.get(record.parent or "", record)
    blocker = by_id.get(record.waiting_for or "")
    needs = [by_id[id].entry.key for id in record.links.needs if id in by_id]
    parts = [
        ("Now", f"{record.phase}: {record.reason}" if record.reason else record.phase),
        ("Exists", _existence(stack, record)),
        ("Power", _power(stack, ruled, now) if record.entry.powered and record.fate == "keep" else None),
        ("Needs", ", ".join(needs[:20]) + (f" and {len(needs) - 20:,} more" if needs[20:] else "")),
        ("Waits for", blocker and f"{blocker.entry.key}, which is {blocker.phase}"),
        ("Drift", _drift(record)),
    ]
    coming = sorted(_coming(stack, record, ruled, watch))
    parts += [("Next", f"{when(at, now, stack.zone)}: {what}") for at, what in coming] or [("Next", "nothing")]
    return [(heading, text) for heading, text in parts if text]


def _existence(stack: Stack, record: Record) -> str:
    if record.entry.selects or record.parent:
        return "not up to the stack: a selector only starts and stops"
    if record.fate == "keep":
        if record.entry.manage != "all":
            return f"not up to the stack (`manage: {record.entry.manage}`)"
        origin = {
            "created": "the stack created it, so `destroy` deletes it",
            "adopted": "it was adopted, so `destroy` leaves it",
        }
        return "; ".join(filter(None, ("the manifest declares it", origin.get(record.tenure or ""))))
    if stack.destroyed:
        return "the stack is destroyed, which deletes only what it created"
    if record.superseded:
        return "its key has a new identity, which replaces it"
    if record.fate == "delete":
        return "it is to go: `state: absent`"
    return f"it has left the manifest, and is {'pruned' if record.fate == 'discard' else 'released'}"


def _power(stack: Stack, record: Record, now: float) -> str:
    timetable, zone = _timetable(stack, record), stack.zone
    if stack.paused:
        return "left as it is, since the stack is paused"
    if record.entry.manage == "observe":
        return "only observed"
    if command := PowerRules(stack).command_for(record):
        asked = f"{command.request}, {wall_clock(command.request.at, zone)}"
        return f"held {_STATES[command.power]} until {_end_of(stack, command, now)}: {asked}"
    if record.rule == "state" and record.power:
        overrides = ", which overrides the schedule" if timetable else ""
        return f"held {_STATES[record.power]} by `state: {record.entry.state}`{overrides}"
    if record.rule == "return" and record.power:
        return f"going back to {_STATES[record.power]}, as it was before an override"
    if timetable and timetable.last and timetable.schedule.enforce:
        since = wall_clock(timetable.last.at, zone)
        return f"held {_STATES[timetable.last.power]} by the schedule (`enforce`) since {since}"
    if timetable and timetable.passed:
        last = f"the schedule's {_VERBS[timetable.passed.power]} of {wall_clock(timetable.passed.at, zone)}"
        return f"{last} is being carried out" if record.pending else f"left to people since {last}"
    return "left to people" + (" until the schedule's first boundary" if timetable else "")


def _drift(record: Record) -> str | None:
    words = {"repair": "repaired", "report": "reported, and left", "ignore": "not checked"}
    return f"{words[record.entry.drift]} (`drift: {record.entry.drift}`)" if record.fate == "keep" else None


def _coming(stack: Stack, record: Record, ruled: Record, watch: Watch | None) -> list[tuple[float, str]]:
    if stack.paused or record.gone:
        return []
    coming = []
    if record.due and not record.waiting_for:
        coming.append((record.due, "another try" if record.phase == "failed" else "another look"))
    command, timetable = PowerRules(stack).command_for(ruled), _timetable(stack, ruled)
    if command and command.until and record.entry.powered:
        coming.append((command.until, "the override ends"))
    if timetable and timetable.next and ruled.entry.state == "present":
        covered = command and command.until and command.until > timetable.next.at
        note = _WAITS if covered else ""
        coming.append((timetable.next.at, f"the schedule's {_VERBS[timetable.next.power]}{note}"))
    if watch:
        coming.append((watch.due, "a drift check"))
    if stack.expiry:
        coming.append((stack.expiry.at, "the stack expires"))
    return coming


def _timetable(stack: Stack, record: Record) -> Timetable | None:
    return None if record.entry.schedule is None else stack.timetables.get(record.entry.schedule)


def _end_of(stack: Stack, command: PowerCommand, now: float) -> str:
    if command.until:
        return when(command.until, now, stack.zone)
    return "the next schedule boundary" if stack.timetables else "the next command, or an edit of `state`"
