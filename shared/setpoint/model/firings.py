"""When a cron rule comes, on the wall clock.

cronsim reads the rule and says which days fit it. Its own iterator steps through every hour between two firings,
which is too slow for a thousand schedules, so days and times of day are paired here.
"""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from datetime import MAXYEAR, date, datetime, time
from functools import lru_cache

from cronsim import CronSim

_KEPT = 4096


def after(rule: str, moment: datetime) -> Iterator[datetime]:
    """In order. Neither they nor `moment` have a time zone."""
    times, calendar = times_of_day(rule), rule.split(maxsplit=2)[2]
    for year in range(moment.year, MAXYEAR + 1):
        days = _days(calendar, year)
        for day in days[bisect_left(days, moment.date()) :]:
            for each in times:
                if (at := datetime.combine(day, each)) > moment:
                    yield at


@lru_cache(maxsize=_KEPT)
def times_of_day(rule: str) -> tuple[time, ...]:
    read = _read(rule)
    return tuple(time(hour, minute) for hour in sorted(read.hours) for minute in sorted(read.minutes))


@lru_cache(maxsize=_KEPT)
def _days(calendar: str, year: int) -> tuple[date, ...]:
    """`calendar` is a rule's last three fields, which most rules share."""
    read = _read(f"0 0 {calendar}")
    days = (date(year, month, day + 1) for month in sorted(read.months) for day in range(monthrange(year, month)[1]))
    return tuple(filter(read.match_day, days))


def _read(rule: str) -> CronSim:
    return CronSim(rule, datetime.min)  # noqa: DTZ901 - it is never iterated
