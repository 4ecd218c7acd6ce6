"""Cron rules as people write them, put in the form that cronsim reads."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from cronsim import CronSim, CronSimError

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
_CYCLES = (range(60), range(24), range(1, 32), range(1, 13), range(7))
_MONTH, _WEEKDAY = 3, 4
_NAMES = {_MONTH: _MONTHS.split(), _WEEKDAY: _WEEKDAYS.split()}
_RANGE = re.compile(r"(\w{1,3})-(\w{1,3})(?:/([1-9][0-9]?))?", re.ASCII)
_WEEKS = {"1-7": 1, "8-14": 2, "15-21": 3, "22-28": 4}


def rule(text: str) -> str:
    """Raises `ValueError`."""
    fields = text.replace("\u2013", "-").split()
    if len(fields) != len(_CYCLES):
        raise ValueError('a cron rule has five fields (minute hour day month weekday), such as "0 8 * * mon-fri"')
    plain = " ".join(",".join(_term(term, at) for term in field.split(",")) for at, field in enumerate(fields))
    try:
        next(CronSim(plain, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron rule: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError(f"{text!r} never comes") from None
    return plain


def surprise(plain: str) -> str | None:
    """Cron takes a day that fits either its days or its weekdays, where most people expect both."""
    minute, hour, days, month, weekdays = plain.split()
    if days.startswith("*") or weekdays.startswith("*"):
        return None
    advice = "A weekday by its place in the month is `mon#1` (the first) or `friL` (the last), with `*` as the day"
    if days in _WEEKS and _number(weekdays, _WEEKDAY) is not None:
        advice = f"For only the days that are both, write `{minute} {hour} * {month} {weekdays}#{_WEEKS[days]}`"
    return f"`{plain}` comes on days {days} of the month, and also on every {weekdays}. {advice}"


@lru_cache(maxsize=1024)
def _term(term: str, field: int) -> str:
    if term == "?":
        return "*"
    names = _NAMES.get(field, [])
    term = re.sub(r"[A-Za-z]{4,}", lambda word: _short(word[0], names), term)
    if field == _WEEKDAY and term[-1:] in ("l", "L") and (day := _number(term[:-1], field)) is not None:
        return f"{day}L"
    if not (match := _RANGE.fullmatch(term)):
        return term
    first, last, cycle = _number(match[1], field), _number(match[2], field), _CYCLES[field]
    if first is None or last is None or first <= last:
        return term
    steps = range(0, (last - first) % len(cycle) + 1, int(match[3] or 1))
    return ",".join(str(cycle[(first - cycle.start + step) % len(cycle)]) for step in steps)


def _short(word: str, names: list[str]) -> str:
    return word[:3] if any(name.startswith(word.lower()) for name in names) else word


def _number(word: str, field: int) -> int | None:
    cycle, names = _CYCLES[field], [name[:3] for name in _NAMES.get(field, ())]
    if word.lower() in names:
        return cycle[names.index(word.lower())]
    number = int(word) if re.fullmatch(r"[0-9]{1,3}", word) else None
    # Sunday is both 0 and 7.
    return number if number in cycle or (field, number) == (_WEEKDAY, 7) else None
