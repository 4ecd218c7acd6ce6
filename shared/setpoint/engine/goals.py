"""Which rule decides a resource's power. Pure."""

from setpoint.model.kind import Power
from setpoint.model.manifest import Entry
from setpoint.model.records import Stack

_HELD: dict[str, Power] = {"started": "on", "stopped": "off"}


class PowerRules:
    def __init__(self, stack: Stack) -> None:
        self._whole = next((command for command in stack.commands if not command.only), None)
        self._named = {key: command for command in stack.commands for key in command.only}

    def goal(self, entry: Entry, state_run: int) -> Power | None:
        """`None` leaves its power alone."""
        if not entry.powered or entry.manage == "observe" or entry.state == "absent":
            return None
        command = self._named.get(entry.key, self._whole)
        if command and command.run > state_run and (command.only or entry.state != "stopped"):
            return command.power
        return _HELD.get(entry.state)
