"""Reports and plans as lines for people."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rich.text import Text

from setpoint.cli.show.output import Part, count, text
from setpoint.engine.views.report import Report, Row
from setpoint.model.kind import Kinds
from setpoint.model.state.attempt import Permit

STYLES = {
    "waiting": "dim",
    "working": "cyan",
    "ready": "green",
    "blocked": "yellow",
    "failed": "red",
    "paused": "magenta",
    "deleted": "dim",
    "released": "dim",
}
_REMARKS = 20
_DONE = {
    "create": "created",
    "update": "updated",
    "start": "started",
    "stop": "stopped",
    "delete": "deleted",
    "withdraw": "gave up an address",
}


def value(item: Any) -> str:
    if isinstance(item, list) and all(isinstance(part, str) for part in item):
        return ", ".join(item) or "none"
    if isinstance(item, str):
        return item or '""'
    return "none" if item is None else json.dumps(item, ensure_ascii=False)


def table(rows: Sequence[Sequence[Part]]) -> Text:
    """Aligned by spaces alone, so that no cell is ever cut or wrapped for a pipe."""
    cells = [[text(cell) for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        for cell, width in zip(row, widths, strict=True):
            cell.pad_right(width - cell.cell_len)
        lines.append(Text("  ").join(row))
        lines[-1].rstrip()
    return Text("\n").join(lines)


def detail(row: Row, kinds: Kinds) -> str:
    """What a person wants to know of it, besides its phase."""
    if row.troubled or not row.settled:
        return row.reason or ""
    done = ", ".join(_DONE[verb] for verb in row.actions if _DONE[verb] != row.phase)
    shown = () if row.phase != "ready" else kinds.kind(row.kind).highlights
    facts = "  ".join(value(row.outputs[name]) for name in shown if row.outputs.get(name))
    return "; ".join(part for part in (done, row.reason, facts) if part)


def status(report: Report, kinds: Kinds) -> Text:
    header: list[Part] = [(title, "bold") for title in ("KEY", "KIND", "PHASE", "DETAIL")]
    rows: list[list[Part]] = [
        [row.key, row.kind, (row.phase, STYLES[row.phase]), detail(row, kinds)] for row in report.rows
    ]
    return table([header, *rows])


def tally(rows: Iterable[Row]) -> str:
    counts = Counter[str](row.phase for row in rows)
    return ", ".join(f"{counts[phase]:,} {phase}" for phase in STYLES if phase in counts) or "no resources"


def troubles(report: Report) -> list[Text]:
    """What went wrong, and what a teardown left. Resources with one reason are named together."""
    groups = defaultdict(list)
    for row in report.left if report.stack.destroyed else (row for row in report.rows if row.troubled):
        if row.settled:
            groups[row.phase, row.reason or "left in place"].append(row.key)
    lines = []
    for (phase, reason), keys in groups.items():
        names = ", ".join(keys[:3]) + (f" and {len(keys) - 3:,} more" if len(keys) > 3 else "")
        lines.append(text((f"{phase}: ", STYLES[phase]), (names, "bold"), f": {reason}"))
    return lines


def remarks(report: Report) -> list[Text]:
    """What is so although nothing needs doing, such as how many VMs a selector matches, or drift that is left."""
    rows = [row for row in report.rows if row.phase == "ready" and row.reason and not row.changed]
    return [text((row.key, "bold"), f": {row.reason}") for row in rows[:_REMARKS]]


def summary(report: Report) -> Text:
    changed = sum(row.changed for row in report.rows)
    outcome = f"{changed:,} changed" if changed else "nothing changed"
    return Text("\n").join(
        [*remarks(report), *troubles(report), text((report.stack.name, "bold"), f": {tally(report.rows)}; {outcome}.")]
    )


def _sign(row: Row) -> tuple[str, str, str]:
    """The sign, its style, and the word in the totals."""
    if row.troubled:
        return "!", STYLES[row.phase], row.phase
    if "delete" in row.actions:
        return ("±", "red", "to replace") if "create" in row.actions else ("-", "red", "to delete")
    if row.actions:
        return ("+", "green", "to create") if "create" in row.actions else ("~", "yellow", "to change")
    if row.phase == "released":
        return "<", "dim", "to release"
    if row.phase in ("waiting", "working"):
        return "?", "dim", "waiting"
    return ("=", "cyan", "to adopt") if row.steps else ("", "", "unchanged")


def _disruption(permit: Permit, row: Row) -> str:
    whole = "delete" in row.actions
    harm = {
        "delete": "deletes it",
        "replace": "replaces it" if whole else "removes a part of it",
        "restart": "restarts it",
    }
    unsure = "once it is idle, this possibly " if row.phase == "working" and not whole else ""
    cause = f", for {', '.join(permit.fields)}" if permit.fields else ""
    return f"{unsure}{harm[permit.effect]}{cause}" + (f". Lost: {'; '.join(permit.loses)}" if permit.loses else "")


def plan(report: Report) -> Text:
    width = max((len(row.key) for row in report.rows), default=0)
    kind_width = max((len(row.kind) for row in report.rows), default=0)
    lines, totals = [], Counter[str]()
    for row in report.rows:
        sign, style, word = _sign(row)
        totals[word] += 1
        if not sign:
            continue
        what = "; then ".join(row.steps) or row.reason or "leaves the stack, and stays in the cloud"
        what = "; then ".join((*row.steps, f"{row.phase}: {row.reason}")) if row.troubled else what
        lines.append(
            text((f"{sign} {row.key:<{width}}", f"bold {style}"), (f"  {row.kind:<{kind_width}}  ", "dim"), what)
        )
        for change in row.changes:
            old: list[Part] = [] if row.actions[:1] == ("create",) else [(value(change.old), "red"), " → "]
            lines.append(text(f"      {change.field}: ", *old, (value(change.new), "green")))
        lines += [text(("      disruptive: ", "bold red"), _disruption(permit, row)) for permit in row.permits]
    counts = ", ".join(f"{number:,} {word}" for word, number in totals.items())
    counts += f"; {disrupted:,} disrupted" if (disrupted := sum(bool(row.permits) for row in report.rows)) else ""
    outcome = counts if lines else f"no changes; {count(len(report.rows), 'resource')} as declared"
    lines += [Text()] if lines else []
    return Text("\n").join([*lines, *remarks(report), text((report.stack.name, "bold"), f": {outcome}.")])
