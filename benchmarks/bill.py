"""The monthly bill that the hosted row's counts come to. docs/operating.md gives the assumptions."""

# ruff: noqa: RUF001  # The multiplication signs are meant.

from benchmarks.common import Json

_SECONDS_PER_INVOCATION = 0.5
_MESSAGE = 2 * 1000 * 40 / 2**40  # 1 kB, in and out.
_PRICES = {
    "invocations": 0.40 / 1e6 + _SECONDS_PER_INVOCATION * (0.000024 + 0.0000025) + _MESSAGE,
    "reads": 0.03 / 1e5,
    "writes": 0.09 / 1e5,
    "tasks": 2 * 0.40 / 1e6,  # Created, and sent.
}
_SCHEDULER = 0.10
_TICKS = 30 * 24 * 60
_DRIFT_CHECKS = _TICKS // 10
_WORKING_DAYS = 22
_VMS = 1_000


def per_resource(stack: Json, *requests: str) -> dict[str, float]:
    return {item: sum(stack[request][item] for request in requests) / stack["vms"] for item in _PRICES}


def table(hosted: Json) -> str:
    # A backlog saves polls, and a small stack has fewer resources to share its own steps. The dearer one counts.
    night = max((per_resource(hosted[stack], "stop", "start") for stack in ("fleet", "few")), key=_price)
    scopes = _VMS // hosted["fleet"]["vms"]
    idle = _SCHEDULER + _TICKS * _price(hosted["tick"])
    busy = idle + scopes * _DRIFT_CHECKS * _price(hosted["drift_check"]) + _VMS * _WORKING_DAYS * _price(night)
    return "\n".join(
        [
            "| Work | Times a month | Invocations | Reads | Writes | Tasks | USD |",
            "|---|---|---|---|---|---|---|",
            f"| The Cloud Scheduler job | | | | | | {_SCHEDULER:.2f} |",
            _row("A tick", hosted["tick"], 1, _TICKS),
            f"| **Idle** | | | | | | **{idle:.2f}** |",
            _row("A zone's drift check", hosted["drift_check"], scopes, _DRIFT_CHECKS),
            _row("A VM's stop and start", night, _VMS, _WORKING_DAYS),
            f"| **With {_VMS:,} scheduled VMs** | | | | | | **{busy:.2f}** |",
        ]
    )


def _row(work: str, used: Json, things: int, times: int) -> str:
    count = f"{things:,} × {times:,}" if things > 1 else f"{times:,}"
    totals = " | ".join(f"{things * times * used[item]:,.0f}" for item in _PRICES)
    return f"| {work} | {count} | {totals} | {things * times * _price(used):.2f} |"


def _price(used: Json) -> float:
    return float(sum(price * used[item] for item, price in _PRICES.items()))
