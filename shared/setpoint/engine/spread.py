"""A stack's step: hand the latest run to every resource record, then notice when they have come to rest."""

from contextlib import suppress
from dataclasses import replace

from setpoint.engine import timing
from setpoint.engine.assign import assign, identity_id
from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.state import State, wake_for
from setpoint.model.manifest import Manifest
from setpoint.model.records import Record, Stack


def step_stack(ports: Ports, state: State, name: str) -> None:
    while (stack := state.stacks.get(name)) and timing.is_due(stack.due, ports.clock()):
        with suppress(Conflict):
            return _step(ports, state, stack)
    return None


def _step(ports: Ports, state: State, stack: Stack) -> None:
    # A slow step for an earlier run can leave a record behind after this run was spread.
    stray = any(record.run < stack.run for record in state.records.find(1, stack=stack.name, busy=True))
    if stack.spread < stack.run or stray:
        stack = _spread(ports, state, stack)
    if state.records.find(1, stack=stack.name, busy=True):
        state.stacks.save(replace(stack, due=ports.clock() + timing.STACK_BACKSTOP))
    else:
        state.stacks.save(replace(stack, settled=stack.run, due=None))


def _spread(ports: Ports, state: State, stack: Stack) -> Stack:
    manifest = state.read_revision(stack.revision)
    existing = records_for(state, manifest)
    if any(record.stack == stack.name and record.run > stack.run for record in existing.values()):
        raise Conflict
    assignment = assign(stack, manifest, existing, lambda: f"{ports.random.getrandbits(96):024x}", ports.clock())
    state.records.save_all([record for record in assignment.records if record != existing.get(record.id)])
    # A memo, such as a sleeping cluster's sizes, is kept for whichever stack takes the resource next.
    state.records.save_all([replace(record, stack=None) for record in assignment.dropped if record.memo])
    state.records.delete_all([record for record in assignment.dropped if not record.memo])
    stack = state.stacks.save(replace(stack, spread=stack.run))
    ports.waker.wake([wake_for(record) for record in assignment.records if record.due or record.owed])
    return stack


def records_for(state: State, manifest: Manifest) -> dict[str, Record]:
    """The stack's own records, and those that others hold for identities that the manifest names."""
    own = {record.id: record for record in state.records.find(stack=manifest.stack)}
    return own | state.records.get_all(id for id in map(identity_id, manifest.entries) if id not in own)
