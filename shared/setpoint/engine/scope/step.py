"""A resource's step: settle the write in flight, evaluate the resource, and make at most one cloud write."""

import uuid
from contextlib import suppress
from dataclasses import replace

from setpoint.engine import timing
from setpoint.engine.evaluation import evaluate
from setpoint.engine.ports import Conflict, PortError, Ports
from setpoint.engine.resource import addresses, outcome, triggers, writes
from setpoint.engine.resource.asks import Ask, SaveMembers, answered
from setpoint.engine.resource.step import Proposal
from setpoint.engine.scope import outbox
from setpoint.engine.scope.answers import Answers, StoredNeighbours, own_fault
from setpoint.engine.scope.cloud import Cloud, NotYet
from setpoint.engine.scope.drift import keep_watch
from setpoint.engine.stack import clock
from setpoint.engine.tables import Tables, wake_for
from setpoint.model.errors import CloudError, Fault, OperationFailed
from setpoint.model.state.records import Record
from setpoint.model.state.stacks import Damaged
from setpoint.model.state.status import Queued
from setpoint.model.state.write import Intent, Running, Sending, Unconfirmed


def step_resource(ports: Ports, tables: Tables, cloud: Cloud, id: str, watching: bool = False) -> None:
    """While `watching`, it stops short of a cloud write."""
    record = tables.records.get(id)
    if record is None or not (record.outbox or timing.is_due(record.due, ports.clock())):
        return
    # Whoever changed the record meanwhile has also seen to its next wake.
    with suppress(Conflict):
        if record.stack is None:
            tables.records.delete_all([record])  # It was kept for what it remembered, and that time is up.
        else:
            _Step(ports, tables, cloud, record, watching).run()


class _Step:
    def __init__(self, ports: Ports, tables: Tables, cloud: Cloud, record: Record, watching: bool) -> None:
        self._ports = ports
        self._tables = tables
        self._cloud = cloud
        self._now = ports.clock
        self._watching = watching
        self._neighbours = StoredNeighbours(tables)
        self._answers = Answers(cloud, single=watching)
        self._saved = record
        self._learnt = outcome.begun(record, self._now())
        """With what this step has found out so far, which is worth saving even if a call then fails."""

    def run(self) -> None:
        if self._saved.outbox is None:
            if not self._is_current() or self._is_leased():
                return
            result = self._advance()
            if isinstance(result, Proposal):
                self._write(result)
            else:
                self._save(result)
        saved = outbox.deliver(self._ports, self._tables, self._saved)
        if saved and saved.waiting_for and self._neighbours.has_moved_on(saved.waiting_for):
            # The blocker looks for waiters after it saves, so one of the two is sure to see the other.
            saved = self._tables.records.save(outcome.woken(saved, self._now()))
        if saved and saved.due is not None and saved.waiting_for is None:
            self._ports.waker.wake([wake_for(saved)], saved.due)

    def _is_current(self) -> bool:
        stack, run = self._tables.stacks.get(self._saved.stack or ""), self._saved.goal.run
        if stack is None or isinstance(stack.life, Damaged):
            return False
        # A slow step for an earlier run can make a record after the stack has settled.
        stray = run > stack.run or (run < stack.runs.dispatched and stack.settled == stack.run)
        behind = not self._watching and clock.is_behind(stack, self._now())
        if stray or behind:
            outbox.wake_stack(self._ports, self._tables, stack.name)
        return not behind and stack.run == stack.runs.dispatched == run

    def _is_leased(self) -> bool:
        write = self._saved.write
        if not isinstance(write, Sending):
            return False
        return self._now() < write.intent.at + timing.LEASE and self._ports.presence.alive(write.lease)

    def _advance(self) -> Record | Proposal:
        try:
            return self._settle_write() or self._evaluate()
        except NotYet as later:
            return outcome.postponed(self._learnt, later.at, later.reason)
        except CloudError as error:
            return writes.faulted(self._learnt, error, self._now(), self._ports.random.random())
        except (Conflict, PortError):
            raise
        except Exception as error:
            # A fault in one kind's code must not stop the process that is looking after everything else.
            return writes.faulted(self._learnt, own_fault(self._saved, error), self._now(), 0)

    def _settle_write(self) -> Record | None:
        """Returns the step's result if the write in flight has not ended well."""
        record = self._learnt
        if (write := record.write) is None:
            return None
        intent = write.intent
        if not isinstance(write, Running):
            if not timing.is_due(intent.at + timing.TIME_TO_LAND, self._now()):
                return outcome.working(record, intent.summary, intent.at + timing.TIME_TO_LAND)
            operation = self._cloud.recover(record, intent.request_id)
            write = Unconfirmed(intent) if operation is None else Running(intent, operation)
            record = self._learnt = replace(record, write=write)
        if not isinstance(write, Running):
            return None  # What is observed will tell whether it got through.
        try:
            ended = self._cloud.poll(record, write.operation)
        except OperationFailed as error:
            return writes.refused(record, intent, error, self._now(), self._ports.random.random())
        if not ended:
            return outcome.waited(record.with_attempt(tries=0), intent.summary, self._now())
        self._learnt = writes.written(record, intent, self._now())
        return None

    def _evaluate(self) -> Record | Proposal:
        result = answered(evaluate(self._ports.registry, self._learnt, self._neighbours, self._now()), self._answer)
        if not isinstance(result, Proposal):
            return result
        record, action = result.situation.record, result.act.actions[0]
        if self._watching:
            return replace(record, status=Queued(f"next: {action.summary}"))
        self._learnt, clear = addresses.withdrawn_first(record, action, self._neighbours, self._now())
        if not clear:
            return self._learnt
        self._cloud.check_throttle(record, write=True)
        return replace(result, situation=replace(result.situation, record=self._learnt))

    def _answer(self, ask: Ask) -> object:
        if not isinstance(ask, SaveMembers):
            self._learnt = ask.record
            return self._answers.to(ask)
        if any(member.goal.run > ask.record.goal.run for member in self._neighbours.read_so_far()):
            raise Conflict
        self._tables.records.save_all(ask.members)
        keep_watch(self._ports, self._tables, ask.members)
        self._ports.waker.wake([wake_for(member) for member in ask.members])
        return None

    def _write(self, proposal: Proposal) -> None:
        record, action = proposal.situation.record, proposal.act.actions[0]
        earlier = record.write if isinstance(record.write, Unconfirmed) else None
        fresh_id = str(uuid.UUID(int=self._ports.random.getrandbits(128), version=4))
        request_id, completes = (
            earlier.intent.request_id if earlier else fresh_id,
            None if proposal.act.actions[1:] else record.aim,
        )
        intent = Intent(
            action.verb, action.summary, request_id, self._now(), triggers.why(record), bool(earlier), completes
        )
        sending = Sending(intent, self._ports.presence.me)
        self._save(writes.intending(proposal.situation, proposal.act, sending))
        # A process that was frozen until its lease is nearly over must not send what another may have settled.
        current = self._is_current() and self._now() < intent.at + timing.SEND_BY
        reply: str | CloudError | None = None
        try:
            reply = self._cloud.send(self._saved, action, request_id) if current else None
        except CloudError as error:
            reply = error
        except Exception as error:
            reply = own_fault(self._saved, error, Fault.TRANSIENT)
        now, jitter = self._now(), self._ports.random.random()

        def conclude(latest: Record) -> Record | None:
            if latest.write != sending:
                return None
            if not current:
                return writes.not_sent(latest, earlier)
            return outbox.filled(latest, writes.sent(latest, intent, reply, now, jitter), now)

        # The result goes on top of whatever others did to the record during the call.
        saved = self._tables.records.update(self._saved, conclude)
        if saved is None:
            raise Conflict
        self._saved = saved

    def _save(self, record: Record) -> None:
        self._saved = self._tables.records.save(outbox.filled(self._saved, record, self._now()))
