"""A resource's step: settle the write in flight, observe, decide, and make at most one cloud write."""

import logging
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from setpoint.engine import order, ownership, progress, timing
from setpoint.engine.cloud import Cloud, NotYet
from setpoint.engine.decide import Act, Decision, Rest, Situation, Wait, decide, withdrawal
from setpoint.engine.notify import notify, roused
from setpoint.engine.order import Hold
from setpoint.engine.ports import Conflict, PortError, Ports
from setpoint.engine.resolve import resolve
from setpoint.engine.state import State, wake_for
from setpoint.model import references
from setpoint.model.errors import BadInput, CloudError, Fault, OperationFailed, Refusal
from setpoint.model.kind import Action, Json
from setpoint.model.records import Failure, Intent, Owed, Record

_log = logging.getLogger(__name__)


def step_resource(ports: Ports, state: State, cloud: Cloud, id: str, watching: bool = False) -> None:
    """While `watching`, it stops short of a cloud write."""
    record = state.records.get(id)
    if record is None or not (record.owed or timing.is_due(record.due, ports.clock())):
        return
    # Whoever changed the record meanwhile has also seen to its next wake.
    with suppress(Conflict):
        _Step(ports, state, cloud, record, watching).run()


class _Step:
    def __init__(self, ports: Ports, state: State, cloud: Cloud, record: Record, watching: bool) -> None:
        self._watching = watching
        self._ports = ports
        self._state = state
        self._cloud = cloud
        self._saved = record
        self._record = record
        """What has been learnt so far, which is kept even if a call then fails."""
        self._hold: Hold | None = None

    def run(self) -> None:
        if self._saved.owed is None:
            if not self._is_current() or self._is_claimed():
                return
            self._advance()
        saved: Record | None = self._saved
        if saved and saved.owed:
            saved = notify(self._ports, self._state, saved, saved.owed)
        if saved and self._hold and saved.waiting_for == self._hold.blocker.id:
            # The blocker looks for waiters after it saves, so one of the two is sure to see the other.
            blocker = self._state.records.get(self._hold.blocker.id)
            if blocker is None or blocker.version != self._hold.blocker.version:
                saved = self._state.records.save(roused(saved, self._ports.clock()))
        if saved and saved.due is not None and saved.waiting_for is None:
            self._ports.waker.wake([wake_for(saved)], saved.due)

    def _is_current(self) -> bool:
        stack = self._state.stacks.get(self._saved.stack or "")
        return stack is not None and stack.run == stack.spread == self._saved.run

    def _is_claimed(self) -> bool:
        intent = self._saved.intent
        if intent is None or intent.owner is None:
            return False
        return self._ports.clock() < intent.at + timing.CLAIM and self._ports.presence.alive(intent.owner)

    def _advance(self) -> None:
        self._record = progress.begun(self._record, self._now())
        try:
            result = self._settle_intent() or self._pursue()
        except NotYet as later:
            result = replace(self._record, due=later.at, reason=later.reason or self._record.reason, waiting_for=None)
        except CloudError as error:
            result = progress.faulted(self._record, error, self._now(), self._ports.random.random())
        except (Conflict, PortError):
            raise
        except Exception as error:
            # A fault in one kind's code must not stop the process that is looking after everything else.
            _log.exception("step failed for %s.%s", self._record.stack, self._record.entry.key)
            result = progress.at_rest(self._record, Rest("failed", f"a fault in Setpoint: {type(error).__name__}"))
        if result is not self._saved:
            self._save(result)

    def _settle_intent(self) -> Record | None:
        """Returns the step's result if the write in flight has not ended well."""
        intent = self._record.intent
        if intent is None:
            return None
        if intent.operation is None:
            if not timing.is_due(intent.at + timing.DOUBT, self._now()):
                return progress.working(self._record, intent.summary, intent.at + timing.DOUBT)
            intent = replace(intent, owner=None, operation=self._cloud.recover(self._record, intent.request_id))
            self._record = replace(self._record, intent=intent)
        if intent.operation is None:
            return None  # What is observed will tell whether it got through.
        try:
            ended = self._cloud.poll(self._record, intent.operation)
        except OperationFailed as error:
            return progress.refused(self._record, intent, error, self._now(), self._ports.random.random())
        if not ended:
            return progress.waited(replace(self._record, tries=0), intent.summary, self._now())
        self._record = progress.written(self._record, intent, self._now())
        return None

    def _pursue(self) -> Record:
        record = self._record
        if record.refusal and not record.intent:
            return progress.at_rest(replace(record, down=True), Rest("blocked", record.refusal))
        if record.fate == "release" and not (record.recall or record.intent):
            return progress.at_rest(record, Rest("released"))
        options, settings = references.without_references(record.entry.options), record.fate != "keep"
        descending = record.sinking and not record.down
        hold = order.behind_dependants(self._neighbours(record.links.after)) if descending else None
        power = hold is None
        if hold is None and record.fate == "keep":
            needs = self._neighbours(record.links.needs)
            hold = order.behind_predecessors(self._neighbours(record.links.replaces))
            power = descending or (hold is None and record.entry.powered and order.may_start(needs))
            hold = hold or order.behind_dependencies(record, needs)
            if hold is None and not record.superseded:
                return self._pursue_resolved(needs, options)
        return self._pursue_with(options, hold, power=power, settings=settings and hold is None)

    def _pursue_resolved(self, needs: Sequence[Record], fallback: Json) -> Record:
        try:
            resolved = resolve(self._record, needs, self._record.entry.options)
            self._ports.registry.kind(self._record.entry.kind).spec.parse(resolved.options)
        except (BadInput, Refusal) as error:
            stuck = (
                Rest("blocked", str(error))
                if isinstance(error, Refusal)
                else Rest("failed", f"with its references filled in, {error}")
            )
            return self._pursue_with(fallback, stuck, power=True, settings=False)
        if not self._record.entry.follows:
            self._record = replace(self._record, inputs=resolved.inputs)
        return self._pursue_with(resolved.options, None, power=True, settings=True)

    def _pursue_with(self, options: Json, outcome: Hold | Rest | None, power: bool, settings: bool) -> Record:
        """Does what is open to it. `outcome` is where it stands afterwards, if something keeps it from more."""
        decision: Decision | None = None
        if power or settings or self._record.recall or self._record.intent:
            situation, decision = self._look(options, power, settings)
            if isinstance(decision, Act):
                return self._act(situation, decision, settings)
            if isinstance(decision, Wait):
                return progress.waited(replace(self._record, tries=0, fresh=self._now()), decision.reason, self._now())
        if isinstance(decision, Rest) and (outcome is None or decision.phase != "ready"):
            outcome = decision
        if isinstance(outcome, Hold):
            return self._wait_for(outcome)
        return progress.at_rest(self._record, outcome or Rest("ready"))

    def _look(self, options: Json, power: bool, settings: bool) -> tuple[Situation, Decision | None]:
        record = self._record
        kind = self._ports.registry.kind(record.entry.kind)
        spec = kind.spec.parse(options)
        successor = ownership.successor_spec(kind, self._successor())
        # A listing's pages are no snapshot, so nothing that cannot be taken back rests on one.
        for alone in (record.fate != "keep" or record.tries > 0 or bool(record.intent) or self._watching, True):
            situation = ownership.situation_of(kind, record, spec, self._cloud.read(record, alone))
            situation = replace(situation, successor=successor)
            decision = decide(situation, settings) if power or settings else None
            if alone or not _is_grave(situation, decision):
                break
        if settings and isinstance(decision, Rest) and decision.phase == "ready":
            situation = replace(situation, record=progress.converged(situation))
        if situation.record.recall and not isinstance(decision, Act):
            recall = withdrawal(situation)
            decision = recall or decision
            situation = situation if recall else replace(situation, record=replace(situation.record, recall=()))
        self._record = progress.looked(situation, decision, power, self._now())
        return replace(situation, record=self._record), decision

    def _act(self, situation: Situation, act: Act, settings: bool) -> Record:
        if self._watching:
            return replace(self._record, phase="waiting", reason=f"next: {act.actions[0].summary}")
        self._record, action = ownership.adopted(situation) if settings else situation.record, act.actions[0]
        if not_now := self._rehearse(act) or self._recall(action):
            return not_now
        record = self._record
        self._cloud.check_throttle(record, write=True)
        doubted = record.intent
        request_id = (
            doubted.request_id if doubted else str(uuid.UUID(int=self._ports.random.getrandbits(128), version=4))
        )
        intent = Intent(
            action.verb,
            action.summary,
            request_id,
            self._now(),
            self._ports.presence.me,
            resent=bool(doubted),
        )
        self._save(progress.intending(replace(situation, record=record), act, intent))
        return self._send(act, intent, doubted)

    def _rehearse(self, act: Act) -> Record | None:
        try:
            if act.rehearsal:
                self._cloud.rehearse(self._record, *act.rehearsal)
        except CloudError as error:
            if error.fault is not Fault.PERMANENT:
                raise
            failure = Failure(f"not deleted, since its replacement could not be made: {error}", "delete")
            return progress.working(replace(self._record, failure=failure), None, self._now())
        return None

    def _recall(self, action: Action) -> Record | None:
        """Returns the step's result until no name points at an address that the action loses."""
        record = self._record
        lost = {name: record.outputs[name] for name in action.drops if name in record.ephemeral}
        addresses = tuple(filter(None, lost.values()))
        if not addresses or not record.links.readers:
            return None
        self._record = record = replace(record, outputs=record.outputs | dict.fromkeys(lost))
        if not set(addresses) <= set(record.recalled):
            record = replace(record, recalled=(*record.recalled, *addresses), owed=Owed(self._now(), True, addresses))
            return progress.working(record, "taking its address out of DNS first", self._now())
        hold = order.behind_publishers(self._neighbours(record.links.readers), addresses)
        return self._wait_for(hold) if hold else None

    def _send(self, act: Act, intent: Intent, doubted: Intent | None) -> Record:
        """Returns the saved record. The result goes on top of whatever others did to it during the call."""
        outcome: str | CloudError | None = None
        current = self._is_current()
        try:
            outcome = self._cloud.send(self._saved, act.actions[0], intent.request_id) if current else None
        except CloudError as error:
            outcome = error
        now, jitter = self._now(), self._ports.random.random()

        def conclude(latest: Record) -> Record | None:
            if latest.intent != intent:
                return None
            if not current:
                return replace(latest, intent=doubted, born=latest.born if doubted else None)
            return progress.owing(latest, progress.sent(latest, intent, outcome, now, jitter), now)

        saved = self._state.records.update(self._saved, conclude)
        if saved is None:
            raise Conflict
        self._saved = saved
        return saved

    def _wait_for(self, hold: Hold) -> Record:
        self._hold = hold
        return progress.held(self._record, hold, self._now())

    def _neighbours(self, ids: Sequence[str]) -> list[Record]:
        found = self._state.records.get_all(ids)
        return [found[id] for id in ids if id in found and found[id].stack == self._saved.stack]

    def _successor(self) -> Record | None:
        id = self._record.links.successor
        return self._state.records.get(id) if id else None

    def _save(self, record: Record) -> None:
        self._record = self._saved = self._state.records.save(progress.owing(self._saved, record, self._now()))

    def _now(self) -> float:
        return self._ports.clock()


def _is_grave(situation: Situation, decision: Decision | None) -> bool:
    if isinstance(decision, Act) and decision.actions[0].verb == "delete":
        return True
    return situation.observed is None and (situation.record.tenure is not None or not isinstance(decision, Act | None))
