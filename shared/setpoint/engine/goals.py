"""Which rule decides a resource's power. Pure.

A command comes first, then `state`, then the schedule. A boundary that is not enforced is a one-off: it is kept as
`pending` until it has been carried out, and then leaves power to people.
"""

from dataclasses import replace

from setpoint.model.kind import Power
from setpoint.model.records import Record, Rule
from setpoint.model.stacks import PowerCommand, Stack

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
            return _with(record, None, None, None)
        timetable = None if entry.schedule is None else self._stack.timetables.get(entry.schedule)
        if timetable and timetable.passed and timetable.passed.at > record.boundary:
            record = replace(record, pending=timetable.passed.power, boundary=timetable.passed.at, scheduled=True)
        if command := self.command_for(record):
            if command.until:
                return _with(record, command.power, "override", record.pending)
            return _with(record, command.power, "command", None)
        if entry.state in _HELD:
            return _with(record, _HELD[entry.state], "state", None)
        if timetable and timetable.schedule.enforce and timetable.last:
            return _with(record, timetable.last.power, "enforce", None)
        rule: Rule = "schedule" if record.scheduled else "return"
        return _with(record, record.pending, rule if record.pending else None, record.pending)


def for_member(member: Record, selector: Record, wake_all: bool) -> Record:
    """A selector's goal as it applies to one of its matches."""
    power, rule = selector.power, selector.rule
    if rule == "override":
        return _with(member, power, rule, member.pending)
    if power == "on" and rule in ("schedule", "enforce") and not (wake_all or member.slept):
        power = None
    if power is None:
        return _with(member, member.pending, "return" if member.pending else None, member.pending)
    # An override had stopped it, but it would have been running until now.
    return replace(_with(member, power, rule, None), slept=member.slept or (power, member.pending) == ("off", "on"))


def _with(record: Record, power: Power | None, rule: Rule | None, pending: Power | None) -> Record:
    return replace(record, power=power, rule=rule, pending=pending, scheduled=record.scheduled and bool(pending))
