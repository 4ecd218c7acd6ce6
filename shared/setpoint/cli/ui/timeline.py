"""A stack's operations, from its records' histories. Pure.

Operations take seconds and come hours apart, so they are cut into bursts, each with a time scale of its own.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from setpoint.model.kind import Json
from setpoint.model.state.records import Happening, Record

_BURSTS = 4
_LULL = 300.0
_GRAIN = 0.01
"""Like operations that are closer than this part of a burst make one bar."""


@dataclass(frozen=True)
class _Operation:
    key: str
    happening: Happening
    outcome: str


def under_way(record: Record, now: float) -> Happening | None:
    if not record.intent:
        return None
    why = "drift" if record.drifting else str(record.request or "")
    return Happening(record.intent.at, max(now, record.intent.at), record.intent.summary, why, record.intent.verb)


def bursts(records: Mapping[str, Record], lanes: Mapping[str, str], now: float) -> list[Json]:
    """The latest, oldest first. `lanes` gives each key's node in the graph."""
    found: list[list[_Operation]] = []
    end = 0.0
    for operation in sorted(_operations(records, lanes, now), key=lambda each: each.happening.began):
        began, why = operation.happening.began, operation.happening.why
        if not found or began > end + (_LULL if why == found[-1][-1].happening.why else 0):
            found.append([])
        found[-1].append(operation)
        end = max(end, operation.happening.ended)
    return [_burst(operations, lanes) for operations in found[-_BURSTS:]]


def _operations(records: Mapping[str, Record], lanes: Mapping[str, str], now: float) -> Iterator[_Operation]:
    for key in lanes:
        for happening in records[key].history:
            yield _Operation(key, happening, _outcome(happening))
        if happening_now := under_way(records[key], now):
            yield _Operation(key, happening_now, "running")


def _outcome(happening: Happening) -> str:
    if happening.ok:
        return "done"
    return "blocked" if happening.what.startswith("blocked: ") else "failed"


def _burst(operations: list[_Operation], lanes: Mapping[str, str]) -> Json:
    first, ended = operations[0].happening, max(each.happening.ended for each in operations)
    bars: list[Json] = []
    latest: dict[tuple[str, str | None, str], Json] = {}
    for each in operations:
        happening, like = each.happening, (lanes[each.key], each.happening.verb, each.outcome)
        bar = latest.get(like)
        if bar and happening.began <= bar["ended"] + _GRAIN * (ended - first.began):
            bar |= {"ended": max(bar["ended"], happening.ended), "count": bar["count"] + 1}
            continue
        latest[like] = dict(zip(("lane", "verb", "outcome"), like, strict=True))
        latest[like] |= {"began": happening.began, "ended": happening.ended, "count": 1}
        latest[like] |= {"key": each.key, "what": happening.what}
        bars.append(latest[like])
    return {"why": first.why, "began": first.began, "ended": ended, "bars": bars}
