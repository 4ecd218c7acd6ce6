"""What a `snooze` does to a stack record. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from setpoint.engine.views.outlook import Outlook, outlooks, turns
from setpoint.engine.views.report import Report
from setpoint.model.errors import BadInput
from setpoint.model.state.records import Record
from setpoint.model.state.stacks import Request, Snooze, Stack, Timetable


def snoozed(report: Report, only: Collection[str], length: float, request: Request, now: float) -> Stack:
    """It begins no run: no goal changes until the stop's time has come."""
    stack, everyone = report.stack, outlooks(report, selectors=True)
    stops = {each.record.id: stop for each in everyone if (stop := _next_stop(stack, each, now))}
    named = [each for each in everyone if not only or {each.record.entry.key, each.ruled.entry.key} & {*only}]
    ends = {each.record.id: max(stops[each.record.id], now) + length for each in named if each.record.id in stops}
    if not ends:
        raise BadInput(_nothing_to_put_off(stack, named, only))
    ends = {id: end for id, end in _with_dependencies(ends, report.stored).items() if stops.get(id, end) < end}
    groups: dict[tuple[str, float, float], list[Outlook]] = defaultdict(list)
    for each in (each for each in everyone if each.record.id in ends):
        since = min(stops[each.record.id], each.snooze.since if each.snooze else float("inf"))
        groups[str(each.ruled.entry.schedule), since, ends[each.record.id]].append(each)
    timetables = dict(stack.timetables)
    for (name, since, until), group in groups.items():
        timetables[name] = _with(timetables[name], Snooze(since, until, _keys(group), request))
    return replace(stack, timetables=timetables)


def _next_stop(stack: Stack, outlook: Outlook, now: float) -> float | None:
    coming = turns(stack, outlook, now) if outlook.follows_schedule else ()
    return next((turn.at for turn in coming if turn.power == "off"), None)


def _with_dependencies(ends: Mapping[str, float], records: Mapping[str, Record]) -> dict[str, float]:
    """What a resource needs stays up for as long as that does."""
    found = dict[str, float]()
    for first, end in sorted(ends.items(), key=lambda each: -each[1]):
        todo = [first]
        while todo:
            if (id := todo.pop()) not in found:
                found[id] = end
                todo += _needs(records[id], records)
    return found


def _needs(record: Record, records: Mapping[str, Record]) -> Iterator[str]:
    links = records.get(record.links.selector or "", record).links
    yield from (id for id in (*links.dependencies, *record.links.members) if id in records)


def _keys(group: Sequence[Outlook]) -> tuple[str, ...]:
    """A selector's key stands for its members, those that it finds later included."""
    keys = {each.record.entry.key for each in group}
    return tuple(
        each.record.entry.key for each in group if each.record is each.ruled or each.ruled.entry.key not in keys
    )


def _with(timetable: Timetable, snooze: Snooze) -> Timetable:
    keys = set(snooze.keys)
    earlier = (replace(each, keys=tuple(key for key in each.keys if key not in keys)) for each in timetable.snoozes)
    return replace(timetable, snoozes=(*(each for each in earlier if each.keys), snooze))


def _nothing_to_put_off(stack: Stack, named: Sequence[Outlook], only: Collection[str]) -> str:
    whose = f"`{next(iter(only))}`" if len(only) == 1 else "these" if only else f"the stack `{stack.name}`"
    if stack.paused:
        return f"the stack `{stack.name}` is paused, so nothing is stopped anyway"
    if stack.expiry and any(each.follows_schedule for each in named):
        return f"no scheduled stop of {whose} comes before the expiry; `setpoint extend` puts that off"
    return f"no scheduled stop of {whose} is coming. To keep something running for a while, use `setpoint start --for`"
