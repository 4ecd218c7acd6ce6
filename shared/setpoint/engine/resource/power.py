"""Which rule decides a resource's power. Pure.

A command comes first, then `state`, then the schedule. A boundary that is not enforced is a one-off: it is kept as
`pending` until it has been carried out, and then leaves power to people.
"""

from setpoint.model.kind import Power
from setpoint.model.state.records import Record, Rule
from setpoint.model.state.stacks import PowerCommand, Stack
from setpoint.model.values import replace

_HELD: dict[str, Power] = {"started": "on", "stopped": "off"}


class PowerRules:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._whole = next((command for command in stack.commands if not command.only), None)
        self._named = {key: command for command in stack.commands for key in command.only}

    def command_for(self, record: Record) -> PowerCommand | None:
        command = self._named.get(record.entry.key, self._whole)
        if command and command.run > record.state_run and (command.only or record.entry.state != "stopped"):
            return command
        return None

    def applied_to(self, record: Record) -> Record:
        entry = record.entry
        if not entry.powered or entry.manage == "observe" or entry.state == "absent":
            return _with(record, None, None, None, 0)
        timetable = None if entry.schedule is None else self._stack.timetables.get(entry.schedule)
        if timetable and timetable.passed and timetable.passed.at > record.boundary:
            record = replace(record, pending=timetable.passed.power, boundary=timetable.passed.at, scheduled=True)
        if command := self.command_for(record):
            if command.until:
                overtaken = record.power if record.rule == "command" and record.moving else None
                return _with(record, command.power, "override", record.pending or overtaken, command.request.at)
            return _with(record, command.power, "command", None, command.request.at)
        if entry.state in _HELD:
            unchanged = (record.power, record.rule) == (_HELD[entry.state], "state")
            return _with(
                record, _HELD[entry.state], "state", None, record.ordered_at if unchanged else self._stack.asked
            )
        if timetable and timetable.schedule.enforce and timetable.last:
            return _with(record, timetable.last.power, "enforce", None, max(timetable.last.at, timetable.since))
        return _one_off(record, record.boundary if record.scheduled else record.ordered_at)


def for_member(member: Record, selector: Record, wake_all: bool) -> Record:
    """A selector's goal as it applies to one of its matches."""
    power, rule, at = selector.power, selector.rule, selector.ordered_at
    member = replace(member, moving=member.moving or selector.editing)
    if rule == "override":
        overtook_a_start = selector.pending == "on" and not selector.scheduled
        return _with(member, power, rule, "on" if overtook_a_start else member.pending, at)
    if power is None:
        return _one_off(member, member.ordered_at)
    before_override = None if member.scheduled else member.pending
    if power == "on" and rule in ("schedule", "enforce") and not (wake_all or member.slept):
        return _one_off(replace(member, pending="on" if member.pending == "on" else before_override), at)
    if power == before_override == "off":
        # But for the override it would have been found stopped, so it does not count as put to sleep.
        return _one_off(member, at) if rule in ("schedule", "return") else _with(member, power, rule, "off", at)
    member = replace(member, slept=member.slept or (power, member.pending) == ("off", "on"))
    if rule in ("schedule", "return"):
        return _one_off(replace(member, pending=power, scheduled=rule == "schedule"), at)
    return _with(member, power, rule, None, at)


def _one_off(record: Record, at: float) -> Record:
    rule: Rule = "schedule" if record.scheduled else "return"
    return _with(record, record.pending, rule if record.pending else None, record.pending, at)


def _with(record: Record, power: Power | None, rule: Rule | None, pending: Power | None, at: float) -> Record:
    new = record.editing or (power, rule, at) != (record.power, record.rule, record.ordered_at)
    return replace(
        record,
        power=power,
        rule=rule,
        pending=pending,
        scheduled=record.scheduled and bool(pending),
        ordered_at=at,
        moving=record.moving or (new and power is not None),
    )
