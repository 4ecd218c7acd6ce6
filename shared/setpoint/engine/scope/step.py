"""A resource's step: settle the write in flight, pursue its goal, and make at most one cloud write."""

import logging
import uuid
from contextlib import suppress

from setpoint.engine import timing
from setpoint.engine.ports import Conflict, PortError, Ports
from setpoint.engine.resource import writes as progress
from setpoint.engine.resource.step import Pursuit, Write
from setpoint.engine.scope.cloud import Cloud, NotYet
from setpoint.engine.scope.outbox import notify, owing, rouse_stack, roused
from setpoint.engine.tables import State, wake_for
from setpoint.model.errors import CloudError, Fault, OperationFailed
from setpoint.model.state.records import Intent, Record
from setpoint.model.values import replace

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
        self._ports = ports
        self._state = state
        self._cloud = cloud
        self._now = ports.clock
        self._saved = record
        self._pursuit = Pursuit(ports, state, cloud, progress.begun(record, self._now()), watching)

    def run(self) -> None:
        if self._saved.owed is None:
            if not self._is_current() or self._is_claimed():
                return
            outcome = self._advance()
            if isinstance(outcome, Write):
                self._write(outcome)
            else:
                self._save(outcome)
        saved: Record | None = self._saved
        if saved and saved.owed:
            saved = notify(self._ports, self._state, saved, saved.owed)
        hold = self._pursuit.hold
        if saved and hold and saved.waiting_for == hold.blocker.id:
            # The blocker looks for waiters after it saves, so one of the two is sure to see the other.
            blocker = self._state.records.get_shared([hold.blocker.id]).get(hold.blocker.id)
            if blocker is None or blocker.version != hold.blocker.version:
                saved = self._state.records.save(roused(saved, self._now()))
        if saved and saved.due is not None and saved.waiting_for is None:
            self._ports.waker.wake([wake_for(saved)], saved.due)

    def _is_current(self) -> bool:
        stack = self._state.stacks.get(self._saved.stack or "")
        if stack and self._saved.run < stack.spread and stack.settled == stack.run:
            # A slow step for an earlier run made this record after the stack had come to rest.
            rouse_stack(self._ports, self._state, stack.name)
        return stack is not None and stack.run == stack.spread == self._saved.run

    def _is_claimed(self) -> bool:
        intent = self._saved.intent
        if intent is None or intent.owner is None:
            return False
        return self._now() < intent.at + timing.CLAIM and self._ports.presence.alive(intent.owner)

    def _advance(self) -> Record | Write:
        pursuit = self._pursuit
        try:
            return self._settle_intent() or pursuit.pursue()
        except NotYet as later:
            return progress.deferred(pursuit.record, later.at, later.reason)
        except CloudError as error:
            return progress.faulted(pursuit.record, error, self._now(), self._ports.random.random())
        except (Conflict, PortError):
            raise
        except Exception as error:
            # A fault in one kind's code must not stop the process that is looking after everything else.
            _log.exception("step failed for %s.%s", self._saved.stack, self._saved.entry.key)
            return progress.faulted(pursuit.record, _own_fault(error, Fault.PERMANENT), self._now(), 0)

    def _settle_intent(self) -> Record | None:
        """Returns the step's result if the write in flight has not ended well."""
        record = self._pursuit.record
        if (intent := record.intent) is None:
            return None
        if intent.operation is None:
            if not timing.is_due(intent.at + timing.DOUBT, self._now()):
                return progress.working(record, intent.summary, intent.at + timing.DOUBT)
            intent = replace(intent, owner=None, operation=self._cloud.recover(record, intent.request_id))
            record = self._pursuit.record = replace(record, intent=intent)
        if intent.operation is None:
            return None  # What is observed will tell whether it got through.
        try:
            ended = self._cloud.poll(record, intent.operation)
        except OperationFailed as error:
            return progress.refused(record, intent, error, self._now(), self._ports.random.random())
        if not ended:
            return progress.waited(replace(record, tries=0), intent.summary, self._now())
        self._pursuit.record = progress.written(record, intent, self._now())
        return None

    def _write(self, write: Write) -> None:
        action, doubted = write.act.actions[0], write.situation.record.intent
        fresh_id = str(uuid.UUID(int=self._ports.random.getrandbits(128), version=4))
        request_id = doubted.request_id if doubted else fresh_id
        intent = Intent(
            action.verb, action.summary, request_id, self._now(), self._ports.presence.me, None, bool(doubted)
        )
        intent = replace(intent, why=progress.why(write.situation.record))
        self._save(progress.intending(write.situation, write.act, intent))
        # A process that was frozen until its claim is nearly over must not send what another may have settled.
        current = self._is_current() and self._now() < intent.at + timing.SEND_BY
        outcome: str | CloudError | None = None
        try:
            outcome = self._cloud.send(self._saved, action, request_id) if current else None
        except CloudError as error:
            outcome = error
        except Exception as error:
            _log.exception("write failed for %s.%s", self._saved.stack, self._saved.entry.key)
            outcome = _own_fault(error, Fault.TRANSIENT)
        now, jitter = self._now(), self._ports.random.random()

        def conclude(latest: Record) -> Record | None:
            if latest.intent != intent:
                return None
            if not current:
                return replace(latest, intent=doubted, born=latest.born if doubted else None)
            return owing(latest, progress.sent(latest, intent, outcome, now, jitter), now)

        # The result goes on top of whatever others did to the record during the call.
        saved = self._state.records.update(self._saved, conclude)
        if saved is None:
            raise Conflict
        self._saved = saved

    def _save(self, record: Record) -> None:
        self._saved = self._state.records.save(owing(self._saved, record, self._now()))


def _own_fault(error: Exception, fault: Fault) -> CloudError:
    return CloudError(fault, f"a fault in Setpoint ({type(error).__name__}); the log has its traceback")
