"""Holds the figures to the targets. Each function's parameters name the rows that it needs."""

# ruff: noqa: RUF001  # The multiplication signs are meant.

from collections.abc import Callable, Iterator
from inspect import signature
from typing import NamedTuple

from benchmarks import bill
from benchmarks.common import Json
from benchmarks.peers import WIDE


class Line(NamedTuple):
    work: str
    target: str
    measured: str
    met: bool | None = None
    """`None` for a figure that has no target."""


Lines = Iterator[Line]


def lines(figures: Json) -> Lines:
    for judge in _JUDGES:
        yield from judge(*(figures[row] for row in signature(judge).parameters))


def _case(run: Json) -> str:
    latency = f", {run['latency'] * 1000:g} ms per call" if run["latency"] else ""
    return f"{run['op_seconds']:g} s operations{latency}"


def _versus(work: str, ours: Json, theirs: Json, factor: float | None = None) -> Line:
    ratio = theirs["seconds"] / ours["seconds"]
    measured = f"{ratio:.2f}× ({theirs['seconds']:.1f} s, {theirs['calls']:,} calls)"
    return Line(work, f"{factor:g}× as fast" if factor else "", measured, ratio >= factor if factor else None)


def _create(create: Json) -> Lines:
    for name, run in create.items():
        ratio, judged = run["seconds"] / run["op_seconds"], name == "standard"
        work, measured = f"Create {run['vms']} VMs, {_case(run)}", f"{run['seconds']:.1f} s, {ratio:.2f}×"
        yield Line(work, "at most 2× the operation" if judged else "", measured, ratio <= 2 if judged else None)
    each = [run["calls"] / run["vms"] for run in create.values()]
    yield Line("API calls per VM in those runs", "at most 3", ", ".join(f"{n:.2f}" for n in each), max(each) <= 3)


def _defaults(create: Json, peer_defaults: Json) -> Lines:
    yield _versus("Against Terraform's defaults", create["standard"], peer_defaults["terraform"], 10)


def _terraform(create: Json, terraform_create: Json) -> Lines:
    for name, run in create.items():
        work = f"Against Terraform with `-parallelism={WIDE}`, {_case(run)}"
        yield _versus(work, run, terraform_create[name], 1.5 if name == "standard" else None)


def _ansible(create: Json, ansible_create: Json) -> Lines:
    yield _versus("Against Ansible with `async`", create["standard"], ansible_create["async"], 5)
    yield _versus("Against Ansible with a fork per VM", create["standard"], ansible_create["forks"])


def _loop(peer_defaults: Json) -> Lines:
    run = peer_defaults["ansible"]
    yield Line(f"Ansible's plain loop, **{run['vms']} VMs only**", "", f"{run['seconds']:.1f} s, {run['calls']} calls")


def _unchanged(unchanged: Json) -> Lines:
    for verb in ("plan", "apply"):
        run, work = unchanged[verb], f"`{verb}` with nothing to do, {unchanged['vms']:,} VMs"
        yield Line(work, "at most 40 calls", f"{run['calls']:,} calls, {run['seconds']:.1f} s", run["calls"] <= 40)


def _plan(unchanged: Json, terraform_plan: Json) -> Lines:
    yield _versus("Against Terraform's plan", unchanged["plan"], terraform_plan["default"], 10)
    yield _versus(f"Against its plan with `-parallelism={WIDE}`", unchanged["plan"], terraform_plan["wide"], 10)


def _records(records: Json) -> Lines:
    each = records["calls"] / records["records"]
    yield Line(
        f"{records['records']} records in one zone, one of them bad",
        "at most 2 calls each, no conflicts, none held back",
        f"{each:.2f} calls each, {records['conflicts']} conflicts, {records['held_back']} held back",
        each <= 2 and not records["conflicts"] and not records["held_back"],
    )


def _long_operation(long_operation: Json) -> Lines:
    length, polls = long_operation["op_seconds"], long_operation["polls"]
    late, busy = long_operation["late_seconds"], long_operation["busy_seconds"]
    yield Line(f"A {length / 60:g}-minute operation", "at most 60 polls", f"{polls} calls after the write", polls <= 60)
    yield Line("Its end is noticed", "within 5%", f"{late:.0f} s late, {late / length:.1%}", late <= 0.05 * length)
    yield Line("Steps are busy", "under 1% of the time", f"{busy:.2f} s, {busy / length:.3%}", busy < 0.01 * length)


def _drift(drift: Json) -> Lines:
    methods = drift["by_method"]
    calls = ", ".join(f"{count} `{method.partition('.')[2]}`" for method, count in methods.items())
    only_pages = all(method.endswith(".list") and count <= drift["pages"] for method, count in methods.items())
    yield Line(
        f"Quiet drift check, {drift['vms']:,} VMs",
        "one list call per page, no record written",
        f"{calls} for {drift['pages']} pages of VMs; {drift['records_written']} records written",
        only_pages and not drift["records_written"],
    )


def _growth(growth: Json) -> Lines:
    smaller, larger = growth["smaller"], growth["larger"]
    ratio = larger["seconds"] / smaller["seconds"]
    measured = f"{ratio:.1f}× ({larger['seconds']:.1f} s against {smaller['seconds']:.1f} s)"
    yield Line(
        f"Create {larger['vms']:,} VMs against {smaller['vms']:,}", "at most 12× the time", measured, ratio <= 12
    )
    yield Line("Peak memory for the larger", "under 600 MB", f"{larger['peak_mb']} MB", larger["peak_mb"] < 600)


def _quota(quota: Json) -> Lines:
    work = f"Create {quota['vms']} VMs under a quota of {quota['per_minute']} writes and as many reads a minute"
    yield Line(
        work, "converges", f"{quota['seconds']:.0f} s; {quota['throttled']} of {quota['calls']} calls refused", True
    )


def _cold_start(cold_start: Json) -> Lines:
    for family, runs in cold_start.items():
        function, libraries = runs["function"]["seconds"], runs["libraries"]["seconds"]
        measured = f"{function / libraries:.2f}× ({function:.2f} s against {libraries:.2f} s)"
        yield Line(f"Cold start, {family}", "at most 1.25× its libraries", measured, function <= 1.25 * libraries)


def _hosted(hosted: Json) -> Lines:
    fleet, few = hosted["fleet"], hosted["few"]
    yield Line(f"Hosted, {fleet['vms']} VMs", "converges", "applied, stopped and started", True)
    for work, used in {
        "Apply, per VM": bill.per_resource(fleet, "apply"),
        "A stop and a start, per VM": bill.per_resource(fleet, "stop", "start"),
        f"The same in a stack of {few['vms']}": bill.per_resource(few, "stop", "start"),
        "An idle tick": hosted["tick"],
        f"A drift check of {fleet['vms']} VMs": hosted["drift_check"],
    }.items():
        counts = (f"{item} {round(used[item], 1):g}" for item in ("invocations", "reads", "writes", "tasks"))
        yield Line(work, "", ", ".join(counts))
    each = (fleet[request]["calls"] / fleet["vms"] for request in ("apply", "stop", "start"))
    yield Line("Hosted API calls per VM: apply, stop, start", "", ", ".join(f"{calls:.1f}" for calls in each))


_JUDGES: tuple[Callable[..., Lines], ...] = (
    _create,
    _defaults,
    _terraform,
    _ansible,
    _loop,
    _unchanged,
    _plan,
    _records,
    _long_operation,
    _drift,
    _growth,
    _quota,
    _cold_start,
    _hosted,
)
