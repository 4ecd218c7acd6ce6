"""The page's three views, as JSON. Times are Unix seconds.

Every field is named here, and no record is ever sent whole: its options, memo and inputs are not masked.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict

from setpoint.cli.show import render
from setpoint.cli.ui import graph, timeline, week
from setpoint.cli.ui.reader import Reader, Snapshot
from setpoint.engine.stack import clock
from setpoint.engine.views.explain import explain, is_overridden
from setpoint.engine.views.report import Row
from setpoint.model.errors import BadInput
from setpoint.model.kind import Json, Kinds
from setpoint.model.manifest.entries import STACK_SCHEDULE
from setpoint.model.state.records import Record
from setpoint.model.state.stacks import Rejection, Stack

_URGENCY = ("failed", "blocked", "working", "waiting", "paused", "ready", "released", "deleted")
_TROUBLES_SHOWN = 3
_NEIGHBOURS_SHOWN = 24
_OVERDUE = 120.0
"""Twice the tick's period. Work that is later than this has no engine behind it."""


class Views:
    def __init__(self, reader: Reader, kinds: Kinds) -> None:
        self._reader = reader
        self._kinds = kinds

    def overview(self) -> Json:
        stacks = sorted(map(_summary, self._reader.snapshots()), key=_trouble_first)
        return {"stacks": stacks, "rejected": [_rejection(each) for each in self._reader.rejections()]}

    def stack(self, name: str) -> Json:
        snapshot = self._snapshot(name)
        rows, records = {row.key: row for row in snapshot.report.rows}, snapshot.report.records
        nodes = graph.fold([(key, records[key]) for key in rows])
        homes = {key: node.id for node in nodes for key in node.keys}
        return _summary(snapshot) | {
            "rejected": [_rejection(each) for each in self._reader.rejections() if each.stack == name],
            "graph": [_node(node, rows, records) for node in nodes],
            "resources": [self._line(row, records[key]) | {"node": homes[key]} for key, row in rows.items()],
            "timeline": timeline.bursts(records, homes, snapshot.at),
            "weeks": week.weeks(snapshot.stack, self._reader.clock()),
        }

    def resource(self, name: str, key: str) -> Json:
        snapshot = self._snapshot(name)
        row = next((row for row in snapshot.report.rows if row.key == key), None)
        if row is None:
            raise BadInput(f"The stack `{name}` has no resource `{key}`.")
        record, now = snapshot.report.records[key], self._reader.clock()
        watch = self._reader.watch(record.watch) if record.watch else None
        told = explain(snapshot.stack, record, snapshot.records, watch, now)
        running, place = timeline.under_way(record, now), record.entry.location
        others = [(each, snapshot.report.records[each.key]) for each in snapshot.report.rows]
        needs = {*record.links.dependencies, record.links.selector}
        return self._line(row, record) | {
            "stack": name,
            "read_at": snapshot.at,
            "timezone": _timezone(snapshot),
            "location": "/".join(filter(None, (place.scope, place.name))),
            "explanation": [{"heading": heading, "text": text} for heading, text in told],
            "differences": [asdict(each) for each in row.changes],
            "outputs": row.outputs,
            "history": [asdict(each) for each in record.history],
            "under_way": asdict(running) if running else None,
            "needs": _neighbours(each for each, other in others if other.id in needs),
            "needed_by": _neighbours(
                e for e, other in others if record.id in (*other.links.dependencies, other.links.selector)
            ),
        }

    def _snapshot(self, name: str) -> Snapshot:
        if snapshot := self._reader.snapshot(name):
            return snapshot
        raise BadInput(f"There is no stack `{name}`.")

    def _line(self, row: Row, record: Record) -> Json:
        detail = render.detail(row, self._kinds)
        return {"key": row.key, "kind": row.kind, "phase": row.phase, "off": _is_off(row, record), "detail": detail}


def _summary(snapshot: Snapshot) -> Json:
    stack, rows = snapshot.stack, snapshot.report.rows
    pairs = [(row, snapshot.report.records[row.key]) for row in rows]
    due = min(filter(None, (stack.due, *(record.due for record in snapshot.records if record.busy))), default=None)
    return {
        "name": stack.name,
        "project": stack.origin.project,
        "revision": stack.revision.number,
        "read_at": snapshot.at,
        "timezone": _timezone(snapshot),
        "request": str(stack.request or ""),
        "asked": stack.asked,
        "destroyed": stack.destroyed,
        "paused": stack.paused,
        "overdue_since": due if due and due < snapshot.at - _OVERDUE and not stack.paused else None,
        "counts": _counts(rows),
        "off": sum(_is_off(row, record) for row, record in pairs),
        "asleep": {_is_off(row, record) for row, record in pairs if _has_power(record)} == {True},
        "troubles": _troubles(rows),
        "next": _next_boundary(stack),
        "expires": stack.expiry.at if stack.expiry else None,
        "overrides": [
            {"power": each.power, "only": list(each.only), "by": each.request.by, "end": clock.end_of(stack, each)}
            for each in stack.commands
        ],
    }


def _next_boundary(stack: Stack) -> Json | None:
    coming = [(each.next, name) for name, each in stack.timetables.items() if each.next]
    if not coming:
        return None
    boundary, name = min(coming)
    only = None if name == STACK_SCHEDULE else name
    return asdict(boundary) | {"only": only, "held": stack.paused or is_overridden(stack, boundary.at)}


def _timezone(snapshot: Snapshot) -> str | None:
    return str(snapshot.stack.zone) if snapshot.stack.timetables else None


def _trouble_first(summary: Json) -> tuple[bool, bool, bool, str]:
    """Otherwise by name, so that stacks do not change places whenever one works."""
    counts = summary["counts"]
    return "failed" not in counts, "blocked" not in counts, summary["destroyed"], summary["name"]


def _has_power(record: Record) -> bool:
    return record.entry.traits.powered and not record.entry.traits.selects and not record.gone


def _is_off(row: Row, record: Record) -> bool:
    return row.phase == "ready" and _has_power(record) and record.power.last == "off"


def _counts(rows: Iterable[Row]) -> dict[str, int]:
    """The most urgent phase comes first."""
    counts = Counter[str](row.phase for row in rows)
    return {phase: counts[phase] for phase in _URGENCY if phase in counts}


def _by_urgency(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: _URGENCY.index(row.phase))


def _troubles(rows: Iterable[Row]) -> list[Json]:
    """Resources with one reason are told together."""
    found: dict[tuple[str, str | None], Json] = {}
    for row in _by_urgency(row for row in rows if row.troubled):
        first = {"key": row.key, "phase": row.phase, "reason": row.reason, "count": 0}
        found.setdefault((row.phase, row.reason), first)["count"] += 1
    return list(found.values())[:_TROUBLES_SHOWN]


def _node(node: graph.Node, rows: dict[str, Row], records: dict[str, Record]) -> Json:
    # A selector is not one of its own matches, unless it has none or is itself what is wrong.
    counted = [key for key in node.keys if not records[key].links.members or rows[key].troubled] or node.keys
    return {
        "id": node.id,
        "label": node.label if node.keys[1:] else node.keys[0],
        "kind": node.kind,
        "column": node.column,
        "needs": sorted(node.needs),
        "key": None if node.keys[1:] else node.keys[0],
        "counts": _counts(rows[key] for key in counted),
        "off": sum(_is_off(rows[key], records[key]) for key in counted),
    }


def _neighbours(rows: Iterable[Row]) -> Json:
    found = _by_urgency(rows)
    return {"shown": [{"key": row.key, "phase": row.phase} for row in found[:_NEIGHBOURS_SHOWN]], "count": len(found)}


def _rejection(rejection: Rejection) -> Json:
    request, problems = rejection.request, [str(problem) for problem in rejection.problems]
    return {"stack": rejection.stack, "source": request.source, "by": request.by, "at": request.at, "errors": problems}
