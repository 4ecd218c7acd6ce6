"""The figures as the tables of docs/performance.md. Each function takes every row's figures."""

# ruff: noqa: RUF001  # The multiplication signs are meant.

from collections.abc import Iterator

from benchmarks.common import Json
from benchmarks.markdown import Row, table_of

_LIFE = ("apply", "stop", "start", "destroy")
_BILLED = ("invocations", "reads", "writes", "tasks", "busy_seconds")


def peers(figures: Json) -> str:
    ours, tuned, defaults = figures["create"], figures["terraform_create"], figures["peer_defaults"]
    ansible, unchanged, plan = figures["ansible_create"], figures["unchanged"], figures["terraform_plan"]

    def created(case: str, *others: Json) -> Row:
        run = ours[case]
        latency = f", {run['latency'] * 1000:g} ms per call" if run["latency"] else ""
        return _beside(
            f"Create {run['vms']:,} VMs, {run['op_seconds']:g} s operations{latency}", run, tuned[case], *others
        )

    head = ("Work", "Setpoint", "Terraform, tuned", "Terraform, defaults", "Ansible, a fork per VM", "Ansible, `async`")
    rows = [
        created("standard", defaults["terraform"], ansible["forks"], ansible["async"]),
        *map(created, ("large", "short", "latency")),
        _beside(f"Plan {unchanged['vms']:,} VMs, nothing to do", unchanged["plan"], plan["wide"], plan["default"]),
    ]
    loop = defaults["ansible"]
    table = table_of(head, ([*row, *[""] * (len(head) - len(row))] for row in rows))
    return f"{table}\n\nAnsible's plain loop creates one VM after another, and {loop['vms']} take {_cost(loop)}."


def calls(figures: Json) -> str:
    hosted = figures["hosted"]
    runs = {"Embedded": figures["life"], f"Hosted on {hosted['instances']} instances": hosted["fleet"]}
    return table_of(
        ("Runtime", "Create", "Stop", "Start", "Destroy"),
        (
            (f"{name}, {run['vms']:,} VMs", *(f"{run[verb]['calls'] / run['vms']:.2f}" for verb in _LIFE))
            for name, run in runs.items()
        ),
    )


def long_operations(figures: Json) -> str:
    runs = figures["long_operation"]
    first = runs["first"]["op_seconds"]

    def named(key: str) -> str:
        if key == "first":
            return f"{first / 60:g} minutes, the first in its zone"
        change = abs(runs[key]["op_seconds"] / first - 1)
        return f"The next, {change:.0%} {key}" if change else "The next, as long"

    return table_of(
        ("Operation", "Calls after the write", "End noticed after", "Busy"),
        (
            (named(key), str(run["polls"]), f"{run['late_seconds']:.0f} s", f"{run['busy_seconds']:.2f} s")
            for key, run in runs.items()
        ),
    )


def hosted_usage(figures: Json) -> str:
    fleet, few, layers = (figures["hosted"][name] for name in ("fleet", "few", "layers"))
    size, half = f"{fleet['vms']:,}", layers["vms"] // 2

    def each(work: str, stack: Json, *requests: str) -> Row:
        sums = (sum(stack[request][item] for request in requests) for item in _BILLED)
        return f"{work}, per VM", *(_number(amount / stack["vms"]) for amount in sums)

    def whole(work: str, used: Json) -> Row:
        return work, *(_number(used[item]) for item in _BILLED)

    one = fleet["stop_one"]
    return table_of(
        ("Work", "Invocations", "Firestore reads", "Writes", "Tasks", "Busy seconds"),
        [
            each(f"Create {size} VMs", fleet, "apply"),
            each("Stop and start them", fleet, "stop", "start"),
            each(f"Stop and start a stack of {few['vms']} on its second night", few, "stop", "start"),
            each(f"Stop and start {half} VMs that each depend on {half} others", layers, "stop", "start"),
            whole(f"`stop --only` one VM of {size} ({one['record_writes']:,} writes are of resource records)", one),
            whole(f"The first drift check of {size} VMs after a start", fleet["first_check"]),
            whole(f"The next, with nothing changed ({fleet['quiet_check']['calls']} API calls)", fleet["quiet_check"]),
            whole("An idle tick", fleet["tick"]),
        ],
    )


def others(figures: Json) -> str:
    return table_of(("Work", "Measured"), _others(figures))


def _others(figures: Json) -> Iterator[Row]:
    burst, unchanged, records, quota = (figures[row] for row in ("burst", "unchanged", "records", "quota"))
    stop, beside, alone = burst["stop"], burst["beside_seconds"], burst["alone_seconds"]
    yield (
        f"Stop {burst['vms']:,} VMs, hosted",
        f"{stop['seconds']:.0f} s; {stop['refused']:,} pushes refused, {stop['dead_letters']:,} dead letters",
    )
    yield (
        "Meanwhile, stop or start one VM in another zone",
        f"{min(beside):.1f} to {max(beside):.1f} s in {len(beside)} tries, against {alone:.1f} s alone",
    )
    yield f"Apply {unchanged['vms']:,} VMs, nothing to do", _cost(unchanged["apply"])
    for run in (figures["growth"]["smaller"], figures["growth"]["larger"]):
        work = f"Create {run['vms']:,} VMs, {figures['growth']['op_seconds']:g} s operations"
        yield work, f"{run['seconds']:.1f} s, {run['peak_mb']} MB at most"
    yield (
        f"Create {quota['vms']} VMs under a quota of {quota['per_minute']} writes and as many reads a minute",
        f"{quota['seconds']:.0f} s; {quota['throttled']} of {quota['calls']} calls refused",
    )
    yield (
        f"{records['records']} DNS records in one zone, one of them bad",
        f"{records['calls'] / records['records']:.2f} calls each, {records['conflicts']} conflicts, "
        f"{records['held_back']} held back",
    )
    for family, runs in figures["cold_start"].items():
        function, libraries = runs["function"]["seconds"], runs["libraries"]["seconds"]
        yield f"Cold start, {family}", f"{function:.2f} s; its libraries alone take {libraries:.2f} s"


def _beside(work: str, ours: Json, *theirs: Json) -> Row:
    return work, f"**{_cost(ours)}**", *(f"{_cost(run)} ({run['seconds'] / ours['seconds']:.1f}×)" for run in theirs)


def _cost(run: Json) -> str:
    return f"{run['seconds']:.1f} s, {run['calls']:,} calls"


def _number(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"
