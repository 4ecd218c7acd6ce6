"""Renders the saved results into docs/performance.md, its chart, and the bill in docs/operating.md."""

from collections.abc import Iterable
from pathlib import Path

from benchmarks import bill, chart, targets
from benchmarks.common import ROOT, Json

_PAGE = ROOT / "docs/performance.md"
_BEGIN, _END = "<!-- results: written by `python -m benchmarks --report` -->", "<!-- end of results -->"
_VERDICTS = {True: "met", False: "**missed**", None: ""}


def write(results: Json) -> None:
    _fill(_PAGE, f"{_table(results)}\n\n{_provenance(results)}")
    _fill(ROOT / "docs/operating.md", bill.table(results["hosted"]["figures"]))
    _PAGE.with_suffix(".svg").write_text(chart.render(_figures(results)))


def _fill(page: Path, text: str) -> None:
    before, rest = page.read_text().split(_BEGIN)
    _, after = rest.split(_END)
    page.write_text(f"{before}{_BEGIN}\n\n{text}\n\n{_END}{after}")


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
