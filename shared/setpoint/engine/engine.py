"""The engine as the runtimes see it."""

from functools import cached_property
from typing import TYPE_CHECKING

from setpoint.engine.ports import Ports
from setpoint.engine.scope.cloud import Cloud
from setpoint.engine.scope.drift import check_drift
from setpoint.engine.scope.step import step_resource
from setpoint.engine.stack.step import step_stack
from setpoint.engine.tables import State
from setpoint.engine.views.explain import explain
from setpoint.engine.views.report import Report, report_of, row_of
from setpoint.model.errors import BadInput
from setpoint.model.manifest import is_stack_name
from setpoint.model.options import suggestion
from setpoint.model.state.records import WATCH_PREFIX, Record
from setpoint.model.state.stacks import Rejection, Stack
from setpoint.model.values import replace
from setpoint.model.wakes import STACKS, Wake

if TYPE_CHECKING:
    from setpoint.engine.admission.admit import Admission


class Engine:
    def __init__(self, ports: Ports) -> None:
        self.ports = ports
        self.state = State(ports.store)
        self.cloud = Cloud(ports)

    @cached_property
    def admit(self) -> "Admission":
        # A function that only takes steps starts without the manifest reader.
        from setpoint.engine.admission.admit import Admission

        return Admission(self.ports, self.state)

    def step(self, wake: Wake) -> None:
        """Never waits for the cloud. Does nothing if the record is not due."""
        if wake.family == STACKS:
            step_stack(self.ports, self.state, wake.id)
        elif wake.id.startswith(WATCH_PREFIX):
            check_drift(self.ports, self.state, self.cloud, wake.id)
        else:
            step_resource(self.ports, self.state, self.cloud, wake.id)

    def catch_up(self, stack: str) -> None:
        """Looks at what the cloud was working on, and writes nothing to it. For when no process is running."""
        for record in self.state.records.find(stack=stack):
            if record.intent or record.in_transition:
                step_resource(self.ports, self.state, self.cloud, record.id, watching=True)

    def sweep(self, overdue_by: float = 0, stack: str | None = None) -> int:
        """Wakes what is due and has not been seen to, and returns how many those were."""
        before = self.ports.clock() - overdue_by
        tables = (self.state.stacks, self.state.records, self.state.watches)
        wakes = [wake for table in tables for wake in table.due(before, stack)]
        # A family that was switched off has no topic.
        families = self.ports.policy.families
        wakes = [wake for wake in wakes if families is None or wake.family in (STACKS, *families)]
        self.ports.waker.wake(wakes)
        return len(wakes)

    def check_drift_now(self) -> None:
        for watch in self.state.watches.find():
            self.state.watches.update(watch, lambda latest: replace(latest, due=self.ports.clock()))

    def rejections(self, name: str | None) -> list[Rejection]:
        """The manifests that were turned away and not put right since, for one stack or all."""
        if name and not is_stack_name(name):
            return []
        found = self.state.rejections.find(stack=name) if name else self.state.rejections.find()
        stacks = self.state.stacks.get_all({r.stack for r in found if r.stack and is_stack_name(r.stack)})

        def stands(rejection: Rejection) -> bool:
            stack, request = stacks.get(rejection.stack or ""), rejection.request
            if stack is None or request.source not in (None, stack.source):
                return request.action == "apply"
            return request.action == "apply" and request.at > stack.latest.get("apply", 0)

        latest = {r.request.source or r.stack: r for r in sorted(filter(stands, found), key=lambda r: r.request.at)}
        return list(latest.values())

    def stack_names(self) -> list[str]:
        return sorted(stack.name for stack in self.state.stacks.find() if stack.run)

    def record(self, stack: str, key: str) -> Record:
        """If a key has two identities, this is the newer."""
        records = {r.entry.key: r for r in sorted(self.state.records.find(stack=stack), key=lambda r: r.revision)}
        if key not in records:
            raise BadInput(f"the stack `{stack}` has no resource `{key}`{suggestion(key, records)}")
        return records[key]

    def explain(self, stack: Stack, record: Record) -> list[tuple[str, str]]:
        neighbours = self.state.records.get_all(
            {*record.links.needs, *filter(None, (record.parent, record.waiting_for))}
        )
        watch = self.state.watches.get(record.watch) if record.watch else None
        return explain(stack, record, list(neighbours.values()), watch, self.ports.clock())

    def stack(self, name: str) -> Stack:
        return self.admit.known(name, self.state.stacks.get(name) if is_stack_name(name) else None)

    def report(self, name: str) -> Report:
        stack = self.stack(name)
        return report_of(stack, [(record, row_of(record)) for record in self.state.records.find(stack=name)])
