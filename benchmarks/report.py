"""Renders the saved results into docs/performance.md, its chart, and the bill in docs/operating.md."""

from collections.abc import Iterable
from pathlib import Path

from benchmarks import bill, chart, tables
from benchmarks.common import ROOT, ROWS, Json, require

_PAGE = ROOT / "docs/performance.md"
_BEGIN, _END = "<!-- results: written by `python -m benchmarks --report` -->", "<!-- end of results -->"
_SECTIONS = {
    "Beside Terraform and Ansible": tables.peers,
    "API calls per VM": tables.calls,
    "Long operations": tables.long_operations,
    "Hosted usage": tables.hosted_usage,
    "Scale, quotas and cold starts": tables.others,
}
_COMPARED = ("create", "unchanged", "terraform_create", "terraform_plan", "ansible_create", "peer_defaults")


def write(results: Json) -> None:
    missing = [row for row in ROWS if row != "commands" and "run" not in results.get(row, {})]
    require(not missing, f"measure these rows first: {' '.join(missing)}")
    figures = {row: entry["figures"] for row, entry in results.items()}
    # All is rendered before anything is written, so that a failure leaves the pages in step.
    text, price, picture = _sections(figures), bill.table(figures["hosted"]["fleet"]), chart.render(figures)
    _fill(_PAGE, f"{_provenance(results)}\n\n{text}")
    _fill(ROOT / "docs/operating.md", price)
    _PAGE.with_suffix(".svg").write_text(picture)


def _fill(page: Path, text: str) -> None:
    before, rest = page.read_text().split(_BEGIN)
    _, after = rest.split(_END)
    page.write_text(f"{before}{_BEGIN}\n\n{text}\n\n{_END}{after}")


def _sections(figures: Json) -> str:
    sections = {title: table(figures) for title, table in _SECTIONS.items()}
    if "commands" in figures:
        from benchmarks.rows import commands  # It imports every kind, which the other rows can do without.

        sections["Every command"] = commands.table(figures["commands"])
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items())


def _provenance(results: Json) -> str:
    entries = results.values()
    dates, hardware = (_distinct(entry[key] for entry in entries) for key in ("date", "hardware"))
    pythons = [f"Python {entry['versions']['python']}" for entry in entries]
    peers = [entry["figures"]["version"] for entry in entries if "version" in entry["figures"]]
    runs = "the same run" if len({results[row]["run"] for row in _COMPARED}) == 1 else "**different runs**"
    return (
        f"Measured on {dates}, Setpoint and its peers in {runs}. Hardware: {hardware}.\n"
        f"Versions: {_distinct(pythons + peers)}."
    )


def _distinct(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(texts))
