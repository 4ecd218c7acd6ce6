"""The engine as the runtimes see it."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from setpoint.engine.ports import Ports
from setpoint.engine.scope.cloud import Cloud
from setpoint.engine.scope.drift import check_drift
from setpoint.engine.scope.step import step_resource
from setpoint.engine.stack.step import step_stack
from setpoint.engine.tables import Tables
from setpoint.engine.views import queries
from setpoint.engine.views.explain import explain
from setpoint.engine.views.report import Report, report_of
from setpoint.model.state.records import Record
from setpoint.model.state.stacks import Rejection, Stack
from setpoint.model.state.status import Blocked, Failed
from setpoint.model.wakes import STACKS, Wake

if TYPE_CHECKING:
    from setpoint.engine.admission.admit import Admission


class Engine:
    def __init__(self, ports: Ports) -> None:
        self.ports = ports
        self.state = Tables(ports.store)
        self.cloud = Cloud(ports)
        self._has_swept = False

    @cached_property
    def admit(self) -> "Admission":
        # A function that only takes steps starts without the manifest reader.
        from setpoint.engine.admission.admit import Admission

        return Admission(self.ports, self.state)

    def step(self, wake: Wake) -> None:
        """Never waits for the cloud. Does nothing if the record is not due."""
        if wake.family == STACKS:
            step_stack(self.ports, self.state, wake.id)
        elif wake.watch:
            check_drift(self.ports, self.state, self.cloud, wake.id)
        else:
            step_resource(self.ports, self.state, self.cloud, wake.id)

    def catch_up(self, stack: str) -> None:
        """Looks at what the cloud was working on, and writes nothing to it. For when no process is running."""
        for record in self.state.records.find(stack=stack):
            if record.write or record.seen.in_transition:
                step_resource(self.ports, self.state, self.cloud, record.id, watching=True)

    def sweep(self, overdue_by: float = 0, stack: str | None = None) -> int:
        """Wakes what is due and has not been seen to, and returns how many those were."""
        before = self.ports.clock() - overdue_by
        tables = (self.state.stacks, self.state.records, self.state.watches)
        wakes = [wake for table in tables for wake in table.due(before, stack)]
        if not (stack or self._has_swept):
            wakes, self._has_swept = wakes + self.state.left_undone(), True
        # A family that was switched off has no topic.
        families = self.ports.policy.families
        wakes = [wake for wake in wakes if families is None or wake.family in (STACKS, *families)]
        self.ports.waker.wake(wakes)
        return len(wakes)

    def check_drift_now(self) -> None:
        for watch in self.state.watches.find():
            self.state.watches.update(watch, lambda latest: replace(latest, due=self.ports.clock()))

    def retry_now(self) -> None:
        """Cuts short the wait of all that failed and is to be tried again."""
        now = self.ports.clock()

        def hastened(record: Record) -> Record | None:
            return replace(record, due=now) if record.due and isinstance(record.status, Blocked | Failed) else None

        def renewed(stack: Stack) -> Stack | None:
            return replace(stack.with_consent(renew_at=now), due=now) if stack.lingers and not stack.paused else None

        for record in self.state.records.get_all(w.id for w in self.state.records.due(float("inf"), None)).values():
            self.state.records.update(record, hastened)
        for stack in self.state.stacks.find():
            self.state.stacks.update(stack, renewed)

    def rejections(self, name: str | None) -> list[Rejection]:
        return queries.rejections(self.state, name)

    def stack_names(self) -> list[str]:
        return queries.stack_names(self.state)

    def stack(self, name: str) -> Stack:
        return queries.stack(self.state, name)

    def report(self, name: str) -> Report:
        return report_of(self.stack(name), self.state.records.find(stack=name))

    def record(self, stack: str, key: str) -> Record:
        """The one that `report` shows under this key."""
        return self.report(stack).record(key)

    def explain(self, stack: Stack, record: Record) -> list[tuple[str, str]]:
        links = record.links
        ids = {*links.dependencies, *links.predecessors, *filter(None, (links.selector, record.waiting_for))}
        watch = self.state.watches.get(record.watch) if record.watch else None
        return explain(stack, record, list(self.state.records.get_all(ids).values()), watch, self.ports.clock())
