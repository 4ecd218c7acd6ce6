"""Where a stack stands, in the one shape that the CLI and events show. Pure."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from setpoint.model.kind import Json, Location, Verb
from setpoint.model.state.records import Difference, Phase, Record
from setpoint.model.state.stacks import Stack
from setpoint.model.values import replace


@dataclass(frozen=True)
class Row:
    key: str
    kind: str
    phase: Phase
    actions: tuple[Verb, ...]
    reason: str | None
    outputs: Json
    changes: tuple[Difference, ...]
    settled: bool
    wait: bool
    under_way: bool
    """The cloud is at work on what was sent."""
    parked: bool
    """It waits for another resource."""
    steps: tuple[str, ...] = ()
    """In a plan, the actions in words."""

    @property
    def changed(self) -> bool:
        return bool(self.actions)

    @property
    def troubled(self) -> bool:
        return self.phase in ("failed", "blocked")

    def as_json(self) -> Json:
        return {
            "key": self.key,
            "kind": self.kind,
            "phase": self.phase,
            "changed": self.changed,
            "actions": list(self.actions),
            "reason": self.reason,
            "outputs": self.outputs,
            "changes": [asdict(change) for change in self.changes],
            **({"steps": list(self.steps)} if self.steps else {}),
        }


@dataclass(frozen=True)
class Report:
    stack: Stack
    rows: tuple[Row, ...]

    def __getitem__(self, key: str) -> Row:
        return {row.key: row for row in self.rows}[key]

    @property
    def changed(self) -> bool:
        return any(row.changed for row in self.rows)

    @property
    def ok(self) -> bool:
        return not any(row.troubled for row in self.rows)

    def fulfils(self, action: str) -> bool:
        """Whether such a request has had its way. A pause holds most of them back."""
        return self.ok and (not self.stack.paused or action in ("pause", "extend"))

    @property
    def left(self) -> list[Row]:
        """What a teardown did not delete."""
        return [row for row in self.rows if row.phase != "deleted" and (row.outputs or row.troubled)]

    def as_json(self) -> Json:
        return {
            "stack": self.stack.name,
            "changed": self.changed,
            "resources": [r.as_json() for r in self.rows],
        }


def row_of(record: Record) -> Row:
    intent, actions = record.intent, record.actions
    if intent and intent.operation and actions[-1:] != (intent.verb,):
        actions = (*actions, intent.verb)
    return Row(
        key=record.entry.key,
        kind=record.entry.kind,
        phase=record.phase,
        actions=actions,
        reason=record.reason,
        outputs=record.outputs,
        changes=record.differences,
        settled=not record.busy,
        wait=record.entry.wait,
        under_way=bool(intent.operation) if intent else record.in_transition,
        parked=record.waiting_for is not None,
    )


def report_of(stack: Stack, rows: Sequence[tuple[Record, Row]]) -> Report:
    """One row per key: what happens to an identity that is being replaced is told on its successor's."""
    merged: dict[str, Row] = {}
    places: dict[str, Location] = {}
    for record, row in sorted(rows, key=lambda pair: (-pair[0].revision, pair[0].rank, pair[1].key)):
        if record.run < stack.run:
            row = replace(row, phase="waiting", reason=None, actions=(), settled=False, under_way=False, parked=False)
        successor = merged.get(row.key)
        # A resource that is left behind under its old name must not go unmentioned.
        left = row.phase == "released" and bool(record.outputs) and places.get(row.key) != record.entry.location
        if successor and not left and (record.superseded or row.phase == "released"):
            if row.troubled and not successor.troubled:
                successor = replace(successor, phase=row.phase, reason=row.reason)
            merged[row.key] = replace(
                successor,
                actions=row.actions + successor.actions,
                steps=row.steps + successor.steps,
                outputs=successor.outputs or row.outputs,
                settled=row.settled and successor.settled,
                under_way=row.under_way or successor.under_way,
            )
        else:
            key = f"{row.key} ({record.entry.location.name})" if successor else row.key
            merged[key], places[key] = replace(row, key=key), record.entry.location
    return Report(stack, tuple(merged.values()))
