"""The monthly bill that the hosted row's counts come to, with the prices and assumptions of docs/operating.md."""

from benchmarks.common import Json

SCHEDULED = 1_000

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


def per_resource(stack: Json, *requests: str) -> dict[str, float]:
    return {item: sum(stack[request][item] for request in requests) / stack["vms"] for item in _PRICES}


def idle(hosted: Json) -> float:
    return _SCHEDULER + _TICKS * _price(hosted["tick"])


def scheduled(hosted: Json) -> float:
    # A backlog saves polls, and a small stack has fewer resources to share its own steps. The dearer one counts.
    day = max(_price(per_resource(hosted[stack], "stop", "start")) for stack in ("fleet", "few"))
    scopes = SCHEDULED / hosted["fleet"]["vms"]
    return float(
        idle(hosted) + scopes * _DRIFT_CHECKS * _price(hosted["drift_check"]) + SCHEDULED * _WORKING_DAYS * day
    )


def _price(used: Json) -> float:
    return float(sum(price * used[item] for item, price in _PRICES.items()))
