"""The middle of a step: read the neighbours, observe, decide, and clear the way for the write."""

from collections.abc import Sequence
from dataclasses import dataclass

from setpoint.engine.ports import Ports
from setpoint.engine.resource import order, ownership, replacement
from setpoint.engine.resource import writes as progress
from setpoint.engine.resource.decide import Act, Decision, Rest, Wait, decide, withdrawal
from setpoint.engine.resource.gates import Leeway, leeway
from setpoint.engine.resource.order import Hold
from setpoint.engine.resource.situation import Situation
from setpoint.engine.scope.cloud import Cloud
from setpoint.engine.selector import step as selection
from setpoint.engine.tables import State
from setpoint.model.errors import Refusal
from setpoint.model.kind import Action
from setpoint.model.state.records import Failure, Owed, Record
from setpoint.model.values import replace


@dataclass(frozen=True)
class Write:
    situation: Situation
    act: Act


class Pursuit:
    def __init__(self, ports: Ports, state: State, cloud: Cloud, record: Record, watching: bool) -> None:
        self.record = record
        """What has been learnt so far, which is worth saving even if a call then fails."""
        self.hold: Hold | None = None
        self._kind = ports.registry.kind(record.entry.kind)
        self._ports = ports
        self._now = ports.clock
        self._state = state
        self._cloud = cloud
        self._watching = watching

    def pursue(self) -> Record | Write:
        """The record as it should be saved, or the write to make."""
        room = leeway(self._kind, self.record, self._neighbours)
        self.record, outcome = room.record, room.outcome
        yields = self.record.parent or self.record.entry.yields
        if yields and room.power and (reason := selection.yielded(self._state, self.record)):
            self.record = progress.carried_out(self.record)
            room, outcome = replace(room, power=False, settings=False), Rest("released", reason)
        if self.record.entry.selects:
            outcome = (self._select(room) if room.power else None) or outcome
        elif room.power or room.settings or self.record.intent or (self.record.recall and not self.record.paused):
            situation, decision = self._look(room)
            if isinstance(decision, Act):
                return self._clear_way(situation, decision, room)
            if isinstance(decision, Wait):
                return progress.waited(replace(self.record, tries=0, fresh=self._now()), decision.reason, self._now())
            if decision and (outcome is None or decision.phase != "ready"):
                outcome = decision
        if isinstance(outcome, Hold):
            return self._wait_for(outcome)
        return progress.at_rest(self.record, outcome or Rest("ready"))

    def _select(self, room: Leeway) -> Hold | Rest | None:
        try:
            if not self.record.fanned:
                self.record, observed = selection.search(self._ports, self._cloud, self.record)
                self.record = selection.fan_out(self._ports, self._state, self.record, observed)
        except Refusal as refusal:
            return Rest("blocked", str(refusal))
        hold = selection.behind_members(self._neighbours(self.record.links.members))
        if hold and not hold.cause:
            return hold
        # A match that did not get there keeps the one-off itself, so the others are not put through it again.
        down = self.record.down or (self.record.sinking and not hold)
        record = replace(self.record, down=down, serving=not hold, editing=False, moving=False)
        self.record = progress.carried_out(record)
        return hold or room.outcome or selection.at_rest(self.record)

    def _look(self, room: Leeway) -> tuple[Situation, Decision | None]:
        record, kind = self.record, self._kind
        spec = kind.spec.parse(room.options)
        successor = ownership.successor_of(kind, self._neighbours(record.links.successor))
        # A listing's pages are no snapshot, so nothing that cannot be taken back rests on one.
        for alone in (record.fate != "keep" or record.tries > 0 or bool(record.intent) or self._watching, True):
            situation = ownership.situation_of(kind, record, spec, self._cloud.read(record, alone))
            situation = replace(situation, successor=successor)
            decision = decide(situation, room.settings) if room.power or room.settings else None
            if alone or not _is_grave(situation, decision):
                break
        if room.settings and isinstance(decision, Rest) and decision.phase == "ready":
            situation = replace(situation, record=progress.converged(situation))
        if situation.record.recall and not record.paused and not isinstance(decision, Act):
            recall = withdrawal(situation)
            decision = recall or decision
            situation = situation if recall else replace(situation, record=replace(situation.record, recall=()))
        self.record = progress.looked(situation, decision, room.power, self._now())
        return replace(situation, record=self.record), decision

    def _clear_way(self, situation: Situation, act: Act, room: Leeway) -> Record | Write:
        action = act.actions[0]
        if self._watching:
            return replace(self.record, phase="waiting", reason=f"next: {action.summary}")
        if room.settings and action.verb != "withdraw":
            self.record = ownership.adopted(situation)
        if not_now := self._before_deleting(situation, act) or self._recall(action):
            return not_now
        self._cloud.check_throttle(self.record, write=True)
        return Write(replace(situation, record=self.record), act)

    def _before_deleting(self, situation: Situation, act: Act) -> Record | None:
        if not any(action.verb == "delete" for action in act.actions):
            reason = replacement.objection(self._cloud, situation, act, []) if act.actions[1:] else None
            failed = replace(self.record, failure=Failure(reason or "", "update"))
            return progress.working(failed, None, self._now()) if reason else None
        needs = self._neighbours(situation.successor.record.links.needs) if situation.successor else []
        if reason := replacement.objection(self._cloud, situation, act, needs):
            return progress.working(replace(self.record, failure=Failure(reason, "delete")), None, self._now())
        if self.record.fate != "keep":
            return None
        # It is recreated in place, which nothing knew when the order was worked out.
        hold = order.behind_dependants([r for r in self._neighbours(self.record.links.after) if r.fate != "keep"])
        return self._wait_for(hold) if hold else None

    def _recall(self, action: Action) -> Record | None:
        """Returns the step's result until no name points at an address that the action loses."""
        record = self.record
        lost = {name: record.outputs[name] for name in action.drops if name in record.ephemeral}
        addresses = tuple(filter(None, lost.values()))
        if not addresses or not record.links.readers:
            return None
        self.record = record = replace(record, outputs=record.outputs | dict.fromkeys(lost))
        if not set(addresses) <= set(record.recalled):
            record = replace(record, recalled=(*record.recalled, *addresses), owed=Owed(self._now(), True, addresses))
            return progress.working(record, "taking its address out of DNS first", self._now())
        hold = order.behind_publishers(self._neighbours(record.links.readers), addresses)
        return self._wait_for(hold) if hold else None

    def _wait_for(self, hold: Hold) -> Record:
        self.hold = hold
        return progress.held(self.record, hold, self._now())

    def _neighbours(self, ids: Sequence[str]) -> list[Record]:
        found = self._state.records.get_shared(ids)
        return [found[id] for id in ids if id in found and found[id].stack == self.record.stack]


def _is_grave(situation: Situation, decision: Decision | None) -> bool:
    if isinstance(decision, Act) and decision.actions[0].verb == "delete":
        return True
    return situation.observed is None and (situation.record.claimed or not isinstance(decision, Act | None))
