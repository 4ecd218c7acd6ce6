"""A schedule as the file declares it, and the instants at which it starts and stops things."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import islice, takewhile
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from setpoint.model import cron, firings, timezones
from setpoint.model.kind import Power
from setpoint.model.options.shapes import Also
from setpoint.model.options.values import CommaList, Options, Span

_DAY = 86400.0
_WINDOWS = (2 * _DAY, 9 * _DAY, 40 * _DAY, 400 * _DAY, 3000 * _DAY)
"""Looking ever further keeps a frequent rule cheap, and still finds 29 February."""
_LONGEST_MOVE = 31
"""Days by which holidays can put off a start."""
_MOST_HOLIDAYS = 1000
_DATE_RANGE = re.compile(r"(\d{4}-\d\d-\d\d) *(?:\.\.\.?|to|[-/\u2013]) *(\d{4}-\d\d-\d\d)")


@dataclass(frozen=True, order=True)
class Boundary:
    at: float
    power: Power


@dataclass(frozen=True)
class Schedule:
    timezone: str
    start: tuple[str, ...] = ()
    stop: tuple[str, ...] = ()
    lead: float = 0.0
    holidays: tuple[str, ...] = ()
    enforce: bool = False
    warn: float = 0.0

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def between(self, after: float, until: float) -> list[Boundary]:
        """Those later than `after`, and no later than `until`."""
        margin = _LONGEST_MOVE * _DAY if self.holidays else 0
        stops = _firings(self.stop, self.zone, after - margin, until + self.lead)
        starts = sorted({*self._starts(_firings(self.start, self.zone, after - margin, until + self.lead), stops)})
        boundaries = [Boundary(at - self.lead, "on") for at in starts]
        for at in stops:
            # A stop that falls within the lead of a start would undo it.
            following = bisect_right(starts, at - 1)
            if following == len(starts) or starts[following] - self.lead > at:
                boundaries.append(Boundary(at, "off"))
        return sorted(boundary for boundary in boundaries if after < boundary.at <= until)

    def upcoming(self, after: float) -> Iterator[Boundary]:
        while found := next(filter(None, (self.between(after, after + span) for span in _WINDOWS)), None):
            yield from found
            after = found[-1].at

    def latest(self, now: float) -> Boundary | None:
        found = next(filter(None, (self.between(now - span, now) for span in _WINDOWS)), None)
        return found[-1] if found else None

    @lru_cache(maxsize=2048)  # noqa: B019 - many resources share one schedule, and it is a small value
    def around(self, now: float) -> tuple[Boundary | None, Boundary | None]:
        """The last boundary and the next."""
        return self.latest(now), next(self.upcoming(now), None)

    def hours_off_per_week(self, start: float) -> float | None:
        """The average of four weeks with no holiday and no clock change. `None` without both kinds of rule."""
        hours = replace(self, timezone="UTC", holidays=()).hours_off(start, start + 28 * _DAY)
        return None if hours is None else hours / 4

    def hours_off(self, start: float, end: float) -> float | None:
        """`None` without both kinds of rule."""
        last, off = self.latest(start), 0.0
        if not (self.start and self.stop and last):
            return None
        for boundary in (*self.between(start, end), Boundary(end, "on")):
            off += boundary.at - max(last.at, start) if last.power == "off" else 0
            last = boundary
        return off / 3600

    def holiday(self, day: date) -> str | None:
        """Its name. A date that the file lists has none, and is just a "holiday"."""
        if not _calendar(self.holidays)[0](day):
            return None
        names = (_country(item, day.year).get(day) for item in self.holidays if not item[0].isdigit())
        return next(filter(None, names), "holiday")

    def _starts(self, planned: list[float], stops: list[float]) -> Iterator[float]:
        is_holiday, is_weekend = _calendar(self.holidays)
        for at in planned:
            local = datetime.fromtimestamp(at, self.zone).replace(tzinfo=None)
            if not is_holiday(local.date()):
                yield at
                continue
            later = (local + timedelta(days) for days in range(1, _LONGEST_MOVE))
            working = next((day for day in later if not is_holiday(day.date()) and not is_weekend(day.date())), None)
            moved = working and _instant(working, self.zone)
            if moved and bisect_right(stops, at) == bisect_right(stops, moved):
                yield moved


def _firings(rules: tuple[str, ...], zone: tzinfo, after: float, until: float) -> list[float]:
    """Cron runs on the wall clock, so a time that daylight saving repeats comes up once."""
    first = datetime.fromtimestamp(after, zone).replace(tzinfo=None) - timedelta(hours=3)
    instants = ((_instant(local, zone) for local in firings.after(rule, first)) for rule in rules)
    return sorted({at for each in instants for at in takewhile(lambda at: at <= until, each) if at > after})


def _instant(local: datetime, zone: tzinfo) -> float:
    """A time that daylight saving skips happens as the clocks go forward."""
    while local.replace(tzinfo=zone).astimezone(UTC).astimezone(zone).replace(tzinfo=None) != local:
        local += timedelta(minutes=1)
    return local.replace(tzinfo=zone, fold=0).timestamp()


@cache
def _calendar(items: tuple[str, ...]) -> tuple[Callable[[date], bool], Callable[[date], bool]]:
    dates = {date.fromordinal(day) for item in items for day in _days(item)}
    codes = [item for item in items if not item[0].isdigit()]

    @cache
    def countries(year: int) -> list[Any]:
        # One finished table per year, because a table that fills itself in is not safe to share between threads.
        return [_country(code, year) for code in codes]

    def is_weekend(day: date) -> bool:
        return day.weekday() in (countries(day.year)[0].weekend if codes else (5, 6))

    return (lambda day: day in dates or any(day in country for country in countries(day.year))), is_weekend


@lru_cache(maxsize=256)
def _country(code: str, year: int | None = None) -> Any:
    import holidays  # Slow to import, and most schedules have none.

    country, _, subdivision = code.partition("-")
    return holidays.country_holidays(country, subdivision or None, years=year, expand=False)


@lru_cache(maxsize=256)
def _first_clash(start: tuple[str, ...], stop: tuple[str, ...]) -> datetime | None:
    start_times, stop_times = ({at for rule in rules for at in firings.times_of_day(rule)} for rules in (start, stop))
    if start_times.isdisjoint(stop_times):
        return None
    begin = datetime(2000, 1, 1)  # noqa: DTZ001 - on the wall clock
    starts, stops = (
        {at for rule in rules for at in islice(firings.after(rule, begin), 400)} for rules in (start, stop)
    )
    return min(starts & stops, default=None)


def _days(holiday: str) -> range:
    """The ordinals of a date or of `first..last`. A country has none."""
    if not holiday[0].isdigit():
        return range(0)
    first, _, last = holiday.partition("..")
    return range(date.fromisoformat(first).toordinal(), date.fromisoformat(last or first).toordinal() + 1)


def _check_days(holidays: list[str]) -> list[str]:
    if backwards := next((item for item in holidays if ".." in item and not _days(item)), None):
        raise ValueError(f"{backwards} ends before it begins")
    if sum(len(_days(item)) for item in holidays) > _MOST_HOLIDAYS:
        raise ValueError(f"the dates and ranges may come to {_MOST_HOLIDAYS:,} days at most")
    return holidays


def _holiday(text: str) -> str:
    try:
        if ends := _DATE_RANGE.fullmatch(text):
            return "..".join(date.fromisoformat(end).isoformat() for end in ends.groups())
        if text[:1].isdigit():
            return date.fromisoformat(text).isoformat()
        if re.fullmatch(r"[A-Z]{2,3}(-\w+)?", text.upper()) and _country(text.upper()) is not None:
            return text.upper()
    except (ValueError, NotImplementedError):
        pass
    raise ValueError(
        f"{text[:40]!r} is neither a date such as 2027-12-24, a range such as 2027-12-24..2028-01-02, "
        "nor a known code such as DE or DE-BY"
    )


_Rules = Annotated[
    list[Annotated[str, AfterValidator(cron.rule)]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Also(str),
    Field(max_length=50),
]
_Holidays = Annotated[
    list[Annotated[str, AfterValidator(_holiday)]],
    CommaList,
    Field(max_length=_MOST_HOLIDAYS),
    AfterValidator(_check_days),
]


class ScheduleKeys(Options):
    timezone: Annotated[str, AfterValidator(timezones.timezone)] = Field(description="Such as `Europe/Berlin`.")
    start: _Rules | None = Field(None, description="A cron rule, or a list of them.")
    stop: _Rules | None = Field(None, description="A cron rule, or a list of them.")
    lead: Annotated[Span, Field(le=7 * _DAY)] | None = Field(None, description="Start this much earlier.")
    holidays: _Holidays | None = Field(
        None,
        description="Country codes, dates and `first..last` ranges on which a start moves to the next working day.",
    )
    enforce: bool = Field(False, description="Hold the scheduled power at all times.")
    warn: Annotated[Span, Field(le=_DAY)] | None = Field(
        None, description="Give a `stopping` event this long before each stop."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.start or self.stop):
            raise ValueError("a schedule needs `start`, `stop` or both")
        if self.enforce and not (self.start and self.stop):
            raise ValueError("`enforce` needs both `start` and `stop`, or it would hold one state for ever")
        if not self.start and (self.lead or self.holidays):
            raise ValueError("`lead` and `holidays` move starts, and this schedule has no `start`")
        if self.warn and not self.stop:
            raise ValueError("`warn` comes before a stop, and this schedule has no `stop`")
        if clash := _first_clash(tuple(self.start or ()), tuple(self.stop or ())):
            raise ValueError(f"`start` and `stop` both come at {clash:%H:%M} on some days; move one of them")
        return self

    def schedule(self) -> Schedule:
        start, stop, holidays = (tuple(items or ()) for items in (self.start, self.stop, self.holidays))
        return Schedule(self.timezone, start, stop, self.lead or 0.0, holidays, self.enforce, self.warn or 0.0)
