"""The seven days from today under each of a stack's schedules, in hours on the schedule's own wall clock. Pure."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import pairwise

from setpoint.engine.stack import clock
from setpoint.model.kind import Json
from setpoint.model.schedule import Boundary, Schedule
from setpoint.model.state.stacks import Stack

_SHOWN = 4

Period = tuple[float, float]


def weeks(stack: Stack, now: float) -> Json:
    """Resources with equal schedules share a week."""
    names: dict[Schedule, list[str]] = defaultdict(list)
    for name, timetable in sorted(stack.timetables.items()):
        names[timetable.schedule].append(name)
    shown = [_week(stack, schedule, names[schedule], now) for schedule in list(names)[:_SHOWN]]
    return {"shown": shown, "more": len(names) - len(shown)}


def _week(stack: Stack, schedule: Schedule, names: list[str], now: float) -> Json:
    days, boundaries, running = _outline(schedule, datetime.fromtimestamp(now, schedule.zone).date())
    begin, end = days[0][0], days[-1][1]
    held = [(command.request.at, clock.end_of(stack, command) or end) for command in stack.commands]
    expired = [(stack.expiry.at, end)] if stack.expiry and not stack.paused else []
    return {
        "names": names,
        "timezone": schedule.timezone,
        "enforce": schedule.enforce,
        # With one kind of rule, the other half of the week is up to people.
        "hours_off": None if running is None else (end - begin - sum(b - a for a, b in running)) / 3600,
        "hours": (end - begin) / 3600,
        "now": _hour(schedule, days[0], now),
        "days": [
            {
                "begins": day[0],
                "running": _within(schedule, day, running or ()),
                "held": _within(schedule, day, held),
                "expired": _within(schedule, day, expired),
                "boundaries": [
                    {"hour": _hour(schedule, day, each.at), "power": each.power}
                    for each in (boundaries if running is None else ())
                    if day[0] <= each.at < day[1]
                ],
            }
            for day in days
        ],
    }


@lru_cache(maxsize=64)
def _outline(schedule: Schedule, today: date) -> tuple[list[Period], list[Boundary], list[Period] | None]:
    midnights = [datetime.combine(today + timedelta(n), time(), schedule.zone).timestamp() for n in range(8)]
    begin, end = midnights[0], midnights[-1]
    boundaries, before = schedule.between(begin - 1, end), schedule.latest(begin - 1)
    edges = [Boundary(begin, before.power if before else "on"), *boundaries, Boundary(end, "off")]
    running = [(one.at, other.at) for one, other in pairwise(edges) if one.power == "on"]
    return list(pairwise(midnights)), boundaries, running if schedule.start and schedule.stop else None


def _within(schedule: Schedule, day: Period, periods: Iterable[Period]) -> list[Period]:
    clipped = ((max(begin, day[0]), min(end, day[1])) for begin, end in periods)
    return [(_hour(schedule, day, begin), _hour(schedule, day, end)) for begin, end in clipped if begin < end]


def _hour(schedule: Schedule, day: Period, at: float) -> float:
    local = datetime.fromtimestamp(at, schedule.zone)
    return 24 if at >= day[1] else local.hour + local.minute / 60
