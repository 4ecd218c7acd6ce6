"""Admission: a request takes effect with one compare-and-set on its stack's record, or not at all."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from setpoint.engine import requests
from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.state import State, manifest_text, wake_for
from setpoint.model.errors import BadInput
from setpoint.model.kind import Power
from setpoint.model.manifest import Manifest
from setpoint.model.options import suggestion
from setpoint.model.records import Revision, Stack, digest


class Admission:
    def __init__(self, ports: Ports, state: State) -> None:
        self._ports = ports
        self._state = state

    def apply(self, manifest: Manifest) -> Stack:
        text = manifest_text(manifest)
        content, id = digest(text), f"{self._ports.random.getrandbits(80):020x}"
        chunks, displaced = 0, None

        def change(stack: Stack | None, now: float) -> Stack:
            nonlocal chunks, displaced
            requests.check_origin(stack, manifest)
            if stack and stack.revision.digest == content:
                displaced = None
                return requests.apply(stack, manifest, stack.revision, now)
            chunks = chunks or self._state.write_revision(id, manifest.stack, text, now)
            displaced = stack.revision if stack else None
            number = displaced.number + 1 if displaced else 1
            return requests.apply(stack, manifest, Revision(id, number, content, chunks), now)

        stack = self._commit(manifest.stack, change)
        if displaced:
            with suppress(Conflict):
                self._state.drop_revisions(stack, displaced, stack.asked)
        return stack

    def set_power(self, name: str, power: Power, only: Sequence[str] = ()) -> Stack:
        def change(found: Stack | None, now: float) -> Stack:
            stack = self.known(name, found)
            return requests.set_power(stack, self._state.read_revision(stack.revision), power, only, now)

        return self._commit(name, change)

    def destroy(self, name: str) -> Stack:
        return self._commit(name, lambda stack, now: requests.destroy(self.known(name, stack), now))

    def known(self, name: str, stack: Stack | None) -> Stack:
        if stack is None:
            hint = suggestion(name, (other.name for other in self._state.stacks.find()))
            raise BadInput(f"there is no stack `{name}`{hint or '; `setpoint status` lists them'}")
        return stack

    def _commit(self, name: str, change: Callable[[Stack | None, float], Stack]) -> Stack:
        while True:
            with suppress(Conflict):
                stack = self._state.stacks.save(change(self._state.stacks.get(name), self._ports.clock()))
                self._ports.waker.wake([wake_for(stack)])
                return stack
