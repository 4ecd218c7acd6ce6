"""Renders the saved results into docs/performance.md and its chart."""

from collections.abc import Iterable

from benchmarks import chart, targets
from benchmarks.common import ROOT, ROWS, Json

_PAGE = ROOT / "docs/performance.md"
_BEGIN, _END = "<!-- results: written by `python -m benchmarks --report` -->", "<!-- end of results -->"
_VERDICTS = {True: "met", False: "**missed**", None: ""}


def write(results: Json) -> None:
    before, rest = _PAGE.read_text().split(_BEGIN)
    _, after = rest.split(_END)
    _PAGE.write_text(f"{before}{_BEGIN}\n\n{section(results)}\n\n{_END}{after}")
    _PAGE.with_suffix(".svg").write_text(chart.render(_figures(results)))


def section(results: Json) -> str:
    parts = [_table(results), _provenance(results)] if results else []
    if missing := [f"`{row}`" for row in ROWS if row not in results]:
        parts.append(f"Not measured yet: {', '.join(missing)}.")
    return "\n\n".join(parts)


def _figures(results: Json) -> Json:
    return {row: entry["figures"] for row, entry in results.items()}


def _table(results: Json) -> str:
    lines = targets.lines(_figures(results))
    rows = [f"| {line.work} | {line.target} | {line.measured} | {_VERDICTS[line.met]} |" for line in lines]
    return "\n".join(["| Work | Target | Measured | |", "|---|---|---|---|", *rows])


def _provenance(results: Json) -> str:
    entries = results.values()
    dates, hardware = (_distinct(entry[key] for entry in entries) for key in ("date", "hardware"))
    pythons = [f"Python {entry['versions']['python']}" for entry in entries]
    peers = [entry["figures"]["version"] for entry in entries if "version" in entry["figures"]]
    return f"Measured on {dates}. Hardware: {hardware}.\nVersions: {_distinct(pythons + peers)}."


def _distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))
