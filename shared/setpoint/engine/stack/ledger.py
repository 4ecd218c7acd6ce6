"""A stack that settles copies the sleeps that have ended from its records into the ledger, in one write. Pure."""

from collections import defaultdict
from collections.abc import Iterable

from setpoint.model.state.ids import digest
from setpoint.model.state.ledger import Line, Page, Sleep
from setpoint.model.state.records import Record
from setpoint.model.state.stacks import Stack

_PER_PAGE = 1000
"""Sleeps. Even if no two are alike, so many fit a Firestore document."""


def is_entered(sleep: Sleep, stack: Stack) -> bool:
    return sleep.until is not None and sleep.noted <= stack.runs.entered


def without_entered(record: Record, stack: Stack) -> Record:
    sleeps = record.seen.sleeps
    return record.with_seen(sleeps=tuple(each for each in sleeps if not is_entered(each, stack))) if sleeps else record


def new_pages(stack: Stack, records: Iterable[Record]) -> list[Page]:
    found = [
        (record, sleep)
        for record in records
        for sleep in record.seen.sleeps
        if sleep.until is not None and not is_entered(sleep, stack)
    ]
    ended, team = (
        max((sleep.noted for _, sleep in found), default=0),
        stack.origin.team.name if stack.origin.team else None,
    )
    return [
        Page(
            digest(stack.name, str(ended), found[at][0].id, str(len(found))),
            stack.name,
            team,
            ended,
            lines(found[at : at + _PER_PAGE]),
        )
        for at in range(0, len(found), _PER_PAGE)
    ]


def lines(found: Iterable[tuple[Record, Sleep]]) -> tuple[Line, ...]:
    """To the second, so that resources which were stepped together share a line."""
    keys = defaultdict(list)
    for record, sleep in found:
        rounded = Sleep(int(sleep.since), sleep.machines, sleep.until and int(sleep.until))
        keys[record.entry.kind, rounded].append(record.entry.key)
    return tuple(Line(kind, sleep, tuple(each)) for (kind, sleep), each in keys.items())
