"""A stack's step: follow the calendar, hand the latest run to every record, and report when they come to rest."""

from contextlib import suppress

from setpoint.engine import timing
from setpoint.engine.ports import Conflict, Ports
from setpoint.engine.scope.drift import keep_watch
from setpoint.engine.stack import clock as calendar
from setpoint.engine.stack.goals import assign
from setpoint.engine.tables import State, wake_for
from setpoint.engine.views import events
from setpoint.engine.views.report import report_of, row_of
from setpoint.model.manifest import Manifest
from setpoint.model.state.records import Record, identity_id
from setpoint.model.state.stacks import Stack
from setpoint.model.values import replace


def step_stack(ports: Ports, state: State, name: str) -> None:
    while (stack := state.stacks.get(name)) and timing.is_due(stack.due, ports.clock()):
        with suppress(Conflict):
            return _step(ports, state, stack)
    return None


def _step(ports: Ports, state: State, stack: Stack) -> None:
    advanced = calendar.advance(stack, max(ports.clock(), stack.due or 0))
    if advanced != stack:
        stack = state.stacks.save(advanced)
    if stack.outbox:
        ports.events.emit(stack.outbox)
        stack = state.stacks.save(replace(stack, outbox=()))
    # A slow step for an earlier run can leave a record behind after this run was spread.
    stray = any(record.run < stack.run for record in state.records.find(1, stack=stack.name, busy=True))
    if stack.spread < stack.run or stray:
        stack = _spread(ports, state, stack)
    moment, now = calendar.next_moment(stack), ports.clock()
    if state.records.exists(stack=stack.name, busy=True):
        stack = replace(stack, due=min(now + timing.STACK_BACKSTOP, moment or float("inf")))
    else:
        _announce(ports, state, stack)
        stack = replace(stack, settled=stack.run, unsettled=(), due=moment)
    arm = moment is not None and moment != stack.armed and moment < now + timing.TIMER_RANGE
    state.stacks.save(replace(stack, armed=moment) if arm else stack)
    if arm:
        ports.waker.wake([wake_for(stack)], moment)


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
    keep_watch(ports, state, assignment.records)
    stack = state.stacks.save(replace(stack, spread=stack.run))
    ports.waker.wake([wake_for(record) for record in assignment.records if record.due or record.owed])
    return stack


def _announce(ports: Ports, state: State, stack: Stack) -> None:
    if not stack.unsettled:
        return
    records = state.records.find(stack=stack.name)
    if any(record.run > stack.run for record in records):
        raise Conflict
    report = report_of(stack, [(record, row_of(record)) for record in records])
    ports.events.emit([events.settled(report, request, ports.clock()) for request in stack.unsettled])


def records_for(state: State, manifest: Manifest) -> dict[str, Record]:
    """The stack's own records, and those that others hold for identities that the manifest names."""
    own = {record.id: record for record in state.records.find(stack=manifest.stack)}
    return own | state.records.get_all(id for id in map(identity_id, manifest.entries) if id not in own)
