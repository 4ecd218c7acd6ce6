"""What the passing of time asks of a stack: boundaries, the end of overrides, and expiry. Pure."""

from setpoint.engine.admission import commands as requests
from setpoint.engine.views import events
from setpoint.model.schedule import Boundary
from setpoint.model.state.stacks import PowerCommand, Request, Stack, Timetable
from setpoint.model.times import iso
from setpoint.model.values import replace


def advance(stack: Stack, now: float) -> Stack:
    """However long nothing ran, this is one run, towards where things should stand now."""
    if stack.paused:
        # Time stands still, but a command that arrives late may be older than a boundary that has passed.
        return replace(stack, commands=_in_force(stack.commands, _last_boundary(stack.timetables), now=0))
    expiry = stack.expiry
    if expiry and expiry.at <= now:
        request = Request("destroy", "expiry", expiry.at)
        stack = replace(stack, outbox=(*stack.outbox, events.event("expired", stack.name, request, now)))
        return requests.owing_result(requests.destroy(stack, request, now), request)
    if expiry and expiry.warn_at and expiry.warn_at <= now:
        warning = events.event("expiring", stack.name, None, now, expires_at=iso(expiry.at))
        stack = replace(stack, expiry=replace(expiry, warn_at=None), outbox=(*stack.outbox, warning))
    timetables = {name: timetable.caught_up(now) for name, timetable in stack.timetables.items()}
    boundary = _last_boundary(timetables)
    commands = _in_force(stack.commands, boundary, now)
    if boundary and timetables != stack.timetables:
        request = Request("start" if boundary.power == "on" else "stop", "schedule", boundary.at)
    elif commands != stack.commands:
        request = Request("return", "the end of an override", now)
    else:
        return stack
    stack = replace(stack, timetables=timetables, commands=commands)
    return requests.owing_result(requests.next_run(stack, request, now), request)


def _last_boundary(timetables: dict[str, Timetable]) -> Boundary | None:
    return max(filter(None, (timetable.passed for timetable in timetables.values())), default=None)


def _in_force(commands: tuple[PowerCommand, ...], boundary: Boundary | None, now: float) -> tuple[PowerCommand, ...]:
    return tuple(
        command
        for command in commands
        if (command.until > now if command.until else boundary is None or boundary.at <= command.request.at)
    )


def next_moment(stack: Stack) -> float | None:
    """When `advance` will next have something to do."""
    moments = [timetable.next.at if timetable.next else None for timetable in stack.timetables.values()]
    moments += [command.until for command in stack.commands]
    moments += [stack.expiry.at, stack.expiry.warn_at] if stack.expiry else []
    return None if stack.paused else min(filter(None, moments), default=None)
