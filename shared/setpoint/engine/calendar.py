"""What the passing of time asks of a stack: boundaries, the end of overrides, and expiry. Pure."""

from setpoint.engine import events, requests
from setpoint.model.stacks import Request, Stack
from setpoint.model.times import iso
from setpoint.model.values import replace


def advance(stack: Stack, now: float) -> Stack:
    """However long nothing ran, this is one run, towards where things should stand now."""
    if stack.paused:
        return stack
    expiry = stack.expiry
    if expiry and expiry.at <= now:
        request = Request("destroy", "expiry", expiry.at)
        stack = replace(stack, outbox=(*stack.outbox, events.event("expired", stack.name, request, now)))
        return requests.owing_result(requests.destroy(stack, request, now), request)
    if expiry and expiry.warn_at and expiry.warn_at <= now:
        warning = events.event("expiring", stack.name, None, now, expires_at=iso(expiry.at))
        stack = replace(stack, expiry=replace(expiry, warn_at=None), outbox=(*stack.outbox, warning))
    timetables = {name: timetable.caught_up(now) for name, timetable in stack.timetables.items()}
    boundary = max(filter(None, (timetable.passed for timetable in timetables.values())), default=None)
    commands = tuple(
        command
        for command in stack.commands
        if (command.until > now if command.until else boundary is None or boundary.at <= command.request.at)
    )
    if boundary and timetables != stack.timetables:
        request = Request("start" if boundary.power == "on" else "stop", "schedule", boundary.at)
    elif commands != stack.commands:
        request = Request("return", "the end of an override", now)
    else:
        return stack
    stack = replace(stack, timetables=timetables, commands=commands)
    return requests.owing_result(requests.next_run(stack, request, now), request)


def next_moment(stack: Stack) -> float | None:
    """When `advance` will next have something to do."""
    moments = [timetable.next.at if timetable.next else None for timetable in stack.timetables.values()]
    moments += [command.until for command in stack.commands]
    moments += [stack.expiry.at, stack.expiry.warn_at] if stack.expiry else []
    return None if stack.paused else min(filter(None, moments), default=None)
