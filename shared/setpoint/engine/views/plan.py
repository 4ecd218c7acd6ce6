"""What an apply would do, from the same assignment and decisions, with nothing written."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol, TypeVar

from setpoint.engine.admission import commands as requests
from setpoint.engine.engine import Engine
from setpoint.engine.resource import order, ownership, replacement
from setpoint.engine.resource import writes as progress
from setpoint.engine.resource.decide import Act, Decision, Rest, Wait, decide
from setpoint.engine.resource.gates import NOT_ALLOWED
from setpoint.engine.resource.inputs import resolve, sources
from setpoint.engine.resource.situation import Situation
from setpoint.engine.selector.step import at_rest, members_for, search, yielded
from setpoint.engine.stack import clock as calendar
from setpoint.engine.stack.goals import assign
from setpoint.engine.stack.step import records_for
from setpoint.engine.tables import manifest_text
from setpoint.engine.views.report import Report, Row, report_of, row_of
from setpoint.model import references
from setpoint.model.errors import BadInput, CloudError, Refusal
from setpoint.model.kind import Action, Change, Json
from setpoint.model.manifest import Manifest
from setpoint.model.state.records import Record, digest, identity_id
from setpoint.model.state.stacks import Request, Stack
from setpoint.model.values import replace

LATER = "(known after apply)"

T = TypeVar("T")
Reading = Json | CloudError | None


class Reader(Protocol):
    """Makes the plan's calls, with whatever waiting they need."""

    def read_all(self, records: Sequence[Record]) -> Iterable[Reading]: ...

    def call(self, call: Callable[[], T]) -> T: ...


def plan(engine: Engine, manifest: Manifest, reader: Reader) -> Report:
    now, stack = engine.ports.clock(), engine.state.stacks.get(manifest.stack) or Stack(manifest.stack)
    edited = stack.revision.digest != digest(manifest_text(manifest))
    revision = replace(stack.revision, number=stack.revision.number + edited)
    stack = calendar.advance(requests.apply(stack, manifest, revision, Request("plan", "", now), now), now)
    # The plan of a paused stack shows what resuming it would do.
    paused, stack = stack.paused, replace(stack, paused=False)
    records = assign(stack, manifest, records_for(engine.state, manifest), lambda: "planned", now).records
    records = _with_matches(engine, reader, records)
    looked_at = [r for r in records if r.fate != "release" and not r.refusal and not r.entry.selects]
    readings = dict(zip((record.id for record in looked_at), reader.read_all(looked_at), strict=True))
    forecast, by_id, rows = _Forecast(engine, reader), {record.id: record for record in records}, {}
    for record in records:
        # What leaves comes last in the assignment, but a replacement has to know how its predecessor fares.
        for each in (*(by_id[id] for id in record.links.replaces), record):
            if each.id not in rows:
                successors = [by_id[id] for id in each.links.successor]
                rows[each.id] = (each, forecast.add(each, successors, readings.get(each.id)))
    return report_of(replace(stack, paused=paused), list(rows.values()))


def _with_matches(engine: Engine, reader: Reader, records: list[Record]) -> list[Record]:
    """Each selector's records of its matches, as it would find them now."""
    result = []
    for record in (record for record in records if not record.parent or record.fate == "release"):
        if not record.entry.selects or record.fate != "keep":
            result.append(record)
            continue
        try:
            found = reader.call(partial(search, engine.ports, engine.cloud, record))
            selector, members = members_for(engine.ports, engine.state, *found)
        except (CloudError, Refusal) as error:
            selector, members = replace(record, refusal=str(error)), []
        for member in members:
            reason = yielded(engine.state, member)
            result.append(replace(member, fate="release", reason=reason) if reason else member)
        result.append(selector)
    return result


class _Forecast:
    def __init__(self, engine: Engine, reader: Reader) -> None:
        self._kinds = engine.ports.registry
        self._cloud = engine.cloud
        self._state = engine.state
        self._reader = reader
        self._records: dict[str, Record] = {}
        """As each would be once the apply is over."""
        self._unknown: dict[str, set[str]] = {}
        """The outputs that only the apply will tell."""

    def add(self, record: Record, successors: Sequence[Record], reading: Reading) -> Row:
        record = replace(record, actions=(), intent=None)
        needs = self._known((successors[0] if successors else record).links.needs)
        if record.refusal:
            record = replace(record, serving=record.reprieved)
            return self._rest(record, Rest("blocked", record.refusal))
        if isinstance(reading, CloudError):
            return self._rest(record, Rest("failed", str(reading)))
        if hold := self._hold(record, needs):
            self._records[record.id] = progress.held(record, hold, 0)
            return row_of(self._records[record.id])
        if record.fate == "release" and not record.restore:
            return self._rest(record, Rest("released", record.reason))
        if record.entry.selects:
            return self._rest(record, at_rest(record))
        try:
            situation, decision = self._decide(record, successors, needs, reading)
            if isinstance(decision, Act) and (reason := self._objection(situation, decision, needs)):
                decision = Rest("failed", reason, decision.changes)
        except (BadInput, CloudError, Refusal) as error:
            return self._rest(record, Rest("blocked" if isinstance(error, Refusal) else "failed", str(error)))
        row = self._outcome(situation, decision)
        newly_declared = reading and not (record.outputs or record.parent) and record.entry.manage != "observe"
        return replace(row, steps=(*row.steps, *self._taken_from_selectors(record))) if newly_declared else row

    def _taken_from_selectors(self, record: Record) -> list[str]:
        others = self._state.records.find(identity=identity_id(record.entry)) if record.entry.powered else []
        stacks = {o.stack for o in others if o.parent and o.stack and o.stack != record.stack and not o.gone}
        return [f"the selector of the stack `{name}` no longer starts and stops it" for name in sorted(stacks)]

    def _outcome(self, situation: Situation, decision: Decision) -> Row:
        record = progress.looked(situation, decision, True, 0)
        if not isinstance(decision, Rest):
            return self._pending(situation, record, decision)
        if record.superseded and record.fate == "keep":
            return self._rest(record, Rest("blocked", NOT_ALLOWED))
        adopting = decision.phase == "ready" and ownership.adopted(situation).tenure != record.tenure
        return replace(self._rest(record, decision), steps=("adopt as it is",) if adopting else ())

    def _known(self, ids: Sequence[str]) -> list[Record]:
        return [self._records[id] for id in ids if id in self._records]

    def _hold(self, record: Record, needs: Sequence[Record]) -> order.Hold | None:
        if record.fate != "keep":
            return order.before_making_way(needs) if record.superseded else None
        return order.behind_predecessors(self._known(record.links.replaces)) or order.behind_dependencies(record, needs)

    def _objection(self, situation: Situation, act: Act, needs: Sequence[Record]) -> str | None:
        return self._reader.call(lambda: replacement.objection(self._cloud, situation, act, needs))

    def _decide(
        self, record: Record, successors: Sequence[Record], needs: Sequence[Record], raw: Json | None
    ) -> tuple[Situation, Decision]:
        kind, options = self._kinds.kind(record.entry.kind), record.entry.options
        if record.fate != "keep" or record.superseded:
            later, known = [], references.without_references(options)
        else:
            later = self._known_later(record, needs)
            known = resolve(record, needs, {n: v for n, v in options.items() if n not in later}).options
        situation = ownership.situation_of(kind, record, kind.spec.parse(known), raw)
        situation = replace(situation, successor=ownership.successor_of(kind, successors))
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
        pending = replace(record, phase="waiting", differences=progress.differences(decision.changes))
        if decision.obstacle:
            after = pending = replace(progress.at_rest(after, decision.obstacle), serving=True)
        self._records[record.id] = after
        row = row_of(pending)
        return replace(row, actions=tuple(dict.fromkeys(verbs)), steps=tuple(a.summary for a in decision.actions))
