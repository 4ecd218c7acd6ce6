"""What an apply would do, from the same assignment and decisions, with nothing written."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from setpoint.engine import order, ownership, progress, requests
from setpoint.engine.assign import assign
from setpoint.engine.decide import Act, Decision, Rest, Situation, Wait, decide
from setpoint.engine.ports import Ports
from setpoint.engine.report import Report, Row, report_of, row_of
from setpoint.engine.resolve import resolve, sources
from setpoint.engine.spread import records_for
from setpoint.engine.state import State
from setpoint.model import references
from setpoint.model.errors import BadInput, CloudError, Refusal
from setpoint.model.kind import Action, Change, Json, Kinds
from setpoint.model.manifest import Manifest
from setpoint.model.records import Record, Revision

Reading = Json | CloudError | None
ReadAll = Callable[[Sequence[Record]], Iterable[Reading]]

LATER = "(known after apply)"


def plan(ports: Ports, state: State, manifest: Manifest, read_all: ReadAll) -> Report:
    now, stack = ports.clock(), state.stacks.get(manifest.stack)
    stack = requests.apply(stack, manifest, Revision("", stack.revision.number + 1 if stack else 1, "", 0), now)
    records = assign(stack, manifest, records_for(state, manifest), lambda: "planned", now).records
    looked_at = [record for record in records if record.fate != "release" and not record.refusal]
    readings = dict(zip((record.id for record in looked_at), read_all(looked_at), strict=True))
    forecast = _Forecast(ports.registry)
    # What leaves comes last in the assignment, but a replacement has to know how its predecessor fares.
    ordered = sorted(records, key=lambda record: not record.superseded)
    return report_of(stack, [(record, forecast.add(record, readings.get(record.id))) for record in ordered])


class _Forecast:
    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self._records: dict[str, Record] = {}
        """As each would be once the apply is over."""
        self._unknown: dict[str, set[str]] = {}
        """The outputs that only the apply will tell."""

    def add(self, record: Record, reading: Reading) -> Row:
        record = replace(record, actions=(), intent=None)
        needs = [self._records[id] for id in record.links.needs if id in self._records]
        predecessors = [self._records[id] for id in record.links.replaces]
        hold = order.behind_predecessors(predecessors) or order.behind_dependencies(record, needs)
        if record.refusal:
            return self._rest(record, Rest("blocked", record.refusal))
        if isinstance(reading, CloudError):
            return self._rest(record, Rest("failed", str(reading)))
        if hold and record.fate == "keep":
            self._records[record.id] = progress.held(record, hold, 0)
            return row_of(self._records[record.id])
        try:
            situation, decision = self._decide(record, needs, reading)
        except (BadInput, Refusal) as error:
            return self._rest(record, Rest("blocked" if isinstance(error, Refusal) else "failed", str(error)))
        record = progress.looked(situation, decision, True, 0)
        if isinstance(decision, Rest):
            adopting = decision.phase == "ready" and ownership.adopted(situation).tenure != record.tenure
            return replace(self._rest(record, decision), steps=("adopt as it is",) if adopting else ())
        return self._pending(situation, record, decision)

    def _decide(self, record: Record, needs: Sequence[Record], raw: Json | None) -> tuple[Situation, Decision]:
        kind, options = self._kinds.kind(record.entry.kind), record.entry.options
        if record.fate != "keep" or record.superseded:
            later, known = [], references.without_references(options)
        else:
            later = self._known_later(record, needs)
            known = resolve(record, needs, {n: v for n, v in options.items() if n not in later}).options
        situation = ownership.situation_of(kind, record, kind.spec.parse(known), raw)
        decision = decide(situation)
        if not later or record.entry.manage != "all" or isinstance(decision, Wait):
            return situation, decision
        # Without these options the kind may find nothing to make, or take them for dropped.
        changes = [c for c in decision.changes if c.field.partition(".")[0] not in later]
        unknown = [Change(name, situation.record.outputs.get(name), LATER) for name in later]
        if isinstance(decision, Act) and (changes or not decision.changes):
            return situation, replace(decision, changes=(*changes, *unknown))
        if changes:
            return situation, decision
        action = Action("update", f"set {', '.join(later)}") if raw else Action("create", "create")
        return situation, Act([action], tuple(unknown))

    def _known_later(self, record: Record, needs: Sequence[Record]) -> list[str]:
        by_key = sources(needs)
        return [
            name
            for name, value in record.entry.options.items()
            if any(
                use.reference.output.partition(".")[0] in self._unknown.get(other.id, ())
                for use in references.uses(value)
                if use.reference
                for other in by_key.get(use.reference.key, ())
            )
        ]

    def _rest(self, record: Record, rest: Rest) -> Row:
        self._records[record.id] = progress.at_rest(record, rest)
        return row_of(self._records[record.id])

    def _pending(self, situation: Situation, record: Record, decision: Act | Wait) -> Row:
        if isinstance(decision, Wait):
            self._unknown[record.id] = set(situation.kind.outputs)
            self._records[record.id] = progress.at_rest(record, Rest("ready"))
            return row_of(progress.working(record, decision.reason, 0))
        verbs = [action.verb for action in decision.actions]
        dropped = {name for action in decision.actions for name in action.drops}
        dropped = {name for name in dropped if name in record.ephemeral or record.outputs.get(name) is None}
        after = progress.at_rest(record, Rest("ready" if record.fate == "keep" else "deleted"))
        if "create" in verbs:
            self._unknown[record.id] = set(situation.kind.outputs)
        elif record.fate == "keep":
            changed = {change.field.partition(".")[0] for change in decision.changes} | {"status"}
            self._unknown[record.id] = changed | (set() if verbs[-1] == "stop" else dropped)
            after = replace(after, outputs=after.outputs | dict.fromkeys(dropped))
        self._records[record.id] = after
        row = row_of(replace(record, phase="waiting", differences=progress.differences(decision.changes)))
        return replace(row, actions=tuple(dict.fromkeys(verbs)), steps=tuple(a.summary for a in decision.actions))
