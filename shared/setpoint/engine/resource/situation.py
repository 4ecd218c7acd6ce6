"""All that a decision rests on: a record, its spec, and what was observed. Pure."""

from dataclasses import dataclass
from typing import Any

from setpoint.model.errors import Refusal
from setpoint.model.kind import Action, Change, Kind, Observed, Power, Subject
from setpoint.model.options import Options
from setpoint.model.state.records import Record


@dataclass(frozen=True)
class Successor:
    """The new identity that replaces a resource."""

    record: Record
    spec: Options
    """Without the options that hold references."""


@dataclass(frozen=True)
class Situation:
    kind: Kind[Any]
    record: Record
    spec: Options
    observed: Observed | None
    successor: Successor | None = None

    @property
    def subject(self) -> Subject[Any]:
        record = self.record
        return Subject(
            spec=self.spec,
            stack=record.stack or "",
            mark=record.mark,
            remembered=record.applied,
            memo=record.memo,
            adopt=record.entry.adopt and record.fate != "discard",
            owned=record.tenure is not None,
            carried=record.carried,
            ours=self.observed is not None and self.observed.mark in record.marks,
        )

    @property
    def want(self) -> Power | None:
        return self.record.power or self.record.restore

    def power_actions(self) -> list[Action]:
        if self.observed is None or self.want is None:
            return []
        return self.kind.power(self.subject, self.observed, self.want)

    def power_change(self) -> Change:
        return Change("power", self.observed and self.observed.power, self.want)

    def at_power(self) -> bool:
        try:
            return not (self.observed and self.observed.busy) and not self.power_actions()
        except Refusal:
            return False
