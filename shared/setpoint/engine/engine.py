"""The engine as the runtimes see it."""

from setpoint.engine.admit import Admission
from setpoint.engine.cloud import Cloud
from setpoint.engine.ports import Ports
from setpoint.engine.report import Report, report_of, row_of
from setpoint.engine.spread import step_stack
from setpoint.engine.state import State
from setpoint.engine.step import step_resource
from setpoint.model.messages import STACKS, Wake


class Engine:
    def __init__(self, ports: Ports) -> None:
        self.ports = ports
        self.state = State(ports.store)
        self.cloud = Cloud(ports)
        self.admit = Admission(ports, self.state)

    def step(self, wake: Wake) -> None:
        """Never waits for the cloud. Does nothing if the record is not due."""
        if wake.family == STACKS:
            step_stack(self.ports, self.state, wake.id)
        else:
            step_resource(self.ports, self.state, self.cloud, wake.id)

    def catch_up(self, stack: str) -> None:
        """Looks at what the cloud was working on, and writes nothing to it. For when no process is running."""
        for record in self.state.records.find(stack=stack):
            if record.intent or record.in_transition:
                step_resource(self.ports, self.state, self.cloud, record.id, watching=True)
        step_stack(self.ports, self.state, stack)

    def sweep(self, overdue_by: float = 0, stack: str | None = None) -> int:
        """Wakes what is due and has not been seen to, and returns how many those were."""
        before = self.ports.clock() - overdue_by
        wakes = self.state.stacks.due(before, stack) + self.state.records.due(before, stack)
        self.ports.waker.wake(wakes)
        return len(wakes)

    def report(self, name: str) -> Report:
        stack = self.admit.known(name, self.state.stacks.get(name))
        return report_of(stack, [(record, row_of(record)) for record in self.state.records.find(stack=name)])
