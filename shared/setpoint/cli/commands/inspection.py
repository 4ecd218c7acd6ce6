"""The commands that only show: `status`, `explain` and `schedule`."""

import heapq
import time
from dataclasses import asdict
from datetime import datetime
from itertools import islice, repeat

from setpoint.cli import arguments
from setpoint.cli.session import Session
from setpoint.cli.show import render
from setpoint.cli.show.output import Part, console, print_json, say, say_each
from setpoint.engine.views.explain import explain_row, overridden
from setpoint.engine.views.notices import notices
from setpoint.engine.views.outlook import DECLARED
from setpoint.engine.views.report import Report
from setpoint.model.errors import BadInput
from setpoint.model.kind import Json
from setpoint.model.manifest.entries import STACK_SCHEDULE, Manifest
from setpoint.model.schedule import Schedule
from setpoint.model.state.stacks import Rejection
from setpoint.model.times import iso, span, wall_clock


def status(session: Session, name: str | None, as_json: bool) -> bool:
    """Returns whether all is well."""
    with session.runtime() as runtime:
        engine = runtime.engine
        rejections = engine.rejections(name)
        names = engine.stack_names()
        if name and (name in names or not rejections):
            names = [name]
        elif name:
            names = []
        reports = [session.current(engine, each) for each in names]
    if as_json:
        one = reports[0].as_json() if reports else {"stack": name, "changed": False, "resources": []}
        document = one if name else {"stacks": [report.as_json() for report in reports]}
        print_json(document | ({"rejected": list(map(_rejection_json, rejections))} if rejections else {}))
    else:
        _print_status(session, name, reports, rejections)
    return not rejections and all(report.ok for report in reports)


def _print_status(session: Session, name: str | None, reports: list[Report], rejections: list[Rejection]) -> None:
    if name and reports:
        console().print(render.status(reports[0], session.registry))
        say_each(notice.sentence for notice in (() if reports[0].damage else notices(reports[0], time.time())))
    elif reports:
        header: list[Part] = [(title, "bold") for title in ("STACK", "PROJECT", "RESOURCES")]
        rows = [[r.stack.name, r.stack.origin.project or "", render.tally(r.rows)] for r in reports]
        console().print(render.table([header, *rows]))
    elif not rejections:
        say("No stacks yet. `setpoint apply FILE` makes one.")
    for damage in filter(None, (report.damage for report in reports)):
        say(("error: ", "bold red"), damage, stderr=True)
    for rejection in rejections:
        say(("rejected: ", "red"), f"{rejection.request} at {iso(rejection.request.at)} changed nothing:")
        for problem in rejection.problems:
            say(f"  {problem}")


def _rejection_json(rejection: Rejection) -> Json:
    request, errors = rejection.request, [problem.as_json() for problem in rejection.problems]
    return {
        "stack": rejection.stack,
        "request_id": request.id,
        "by": request.by,
        "at": iso(request.at),
        "errors": errors,
    }


def explain(session: Session, resource: str, as_json: bool) -> None:
    name, key = arguments.split_resource(resource)
    with session.runtime() as runtime:
        report = session.current(runtime.engine, name)
        stack, record = report.stack, report.record(key)
        watch = runtime.engine.state.watches([record]).get(record.scope_id)
    row, parts = report[key], explain_row(report, key, watch, time.time())
    if as_json:
        history = [asdict(each) | {"began": iso(each.began), "ended": iso(each.ended)} for each in record.history]
        told = [{"heading": heading, "text": text} for heading, text in parts]
        print_json({"stack": name, **row.as_json(), "explanation": told, "history": history})
        return
    location = record.entry.location
    say((f"{name}.{key}", "bold"), f"  {record.entry.kind}  {'/'.join(filter(None, (location.scope, location.name)))}")
    parts += [("Differs", f"{d.field}: {render.value(d.old)} → {render.value(d.new)}") for d in record.seen.differences]
    for each in record.history:
        took = f" ({span(each.ended - each.began)})" if each.verb else ""
        parts.append(("History", f"{wall_clock(each.began, stack.zone)}  {each.what}{took}; {each.why}"))
    headings = ["" if i and heading == parts[i - 1][0] else heading for i, (heading, _) in enumerate(parts)]
    console().print(render.table([[(h, "bold"), text] for h, (_, text) in zip(headings, parts, strict=True)]))


def schedule(manifest: Manifest, start: str | None, number: int, as_json: bool) -> None:
    if not manifest.schedules:
        raise BadInput(f"the stack `{manifest.stack}` has no `schedule`")
    schedules = manifest.schedules
    zone = next(iter(schedules.values())).zone
    begin = (arguments.moment("--from", start, zone) if start else datetime.now(zone)).timestamp()
    coming = heapq.merge(*(zip(each.upcoming(begin), repeat(name)) for name, each in schedules.items()))
    rows = [(b.at, "start" if b.power == "on" else "stop", name) for b, name in islice(coming, number)]
    if as_json:
        own = [{} if name == STACK_SCHEDULE else {"key": name} for _, _, name in rows]
        print_json(
            [{"at": iso(at, schedules[n].zone), "action": a} | k for (at, a, n), k in zip(rows, own, strict=True)]
        )
        return
    styles = {"start": "green", "stop": "yellow"}
    console().print(render.table([[wall_clock(at, schedules[n].zone), (a, styles[a]), n] for at, a, n in rows]))
    say_each(f"{line}." for line in overridden(manifest))
    followed = {entry.schedule for entry in manifest.entries if entry.state not in DECLARED}
    idle = {entry.schedule for entry in manifest.entries} - followed
    say_each(_hours_off(name or manifest.stack, each, begin) for name, each in schedules.items() if name not in idle)


def _hours_off(who: str, rules: Schedule, begin: float) -> str:
    hours = rules.hours_off_per_week(begin)
    if hours is None:
        return f"{who} is only {'stopped' if rules.stop else 'started'} by this, so its hours off are up to people."
    return f"{who} is off for {round(hours, 1):g} of the 168 hours in a week without holidays ({hours / 168:.0%})."
