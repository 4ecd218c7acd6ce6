"""With each guard taken out in turn, the simulation fails."""

import ast
import inspect
import pkgutil
import textwrap
from contextlib import contextmanager

import pytest

from tests.simulation import scheduled, seeded
from tests.simulation.witness import Violation

# The function, the text in it, what takes its place, and a seed to try first.
GUARDS = {
    "compare-and-set": ("runtime.sqlite_store:SqliteStore.put", "AND version = ?", "AND ? IS NOT NULL", 1),
    "the claim on a write": ("engine.scope.step:_Step.run", " or self._is_claimed()", "", 118),
    "no write for an older run": (
        "engine.scope.step:_Step._is_current",
        "stack.run == stack.spread == self._saved.run",
        "True",
        3,
    ),
    "no write after a freeze": ("engine.scope.step:_Step._write", "intent.at + timing.SEND_BY", "float('inf')", 98),
    "time for a lost request to land": (
        "engine.scope.step:_Step._settle_intent",
        "timing.is_due(intent.at + timing.DOUBT, self._now())",
        "True",
        31,
    ),
    "an open intent outlives a new run": ("engine.stack.goals:restarted", "run=run,", "run=run, intent=None,", 118),
    "the order of messages": (
        "engine.admission.commands:check_order",
        "request.at < stack.latest.get(lane, 0)",
        "False",
        9,
    ),
    "only what the stack created": (
        "engine.resource.decide:_remove",
        'record.fate == "discard" and record.tenure != "created"',
        "False",
        16,
    ),
    "only data that the stack wrote": (
        "engine.resource.situation:Situation.subject",
        "self.observed.mark in record.marks",
        "True",
        433,
    ),
    "the mark of a create": ("engine.resource.writes:intending", "born=action.mark, ", "", 1),
    "allow": ("engine.resource.decide:_obstacle", "need not in allowed", "False", 27),
    "allow for a new identity": ("engine.stack.goals:_Run.leave", '"replace" in allow', "True", 243),
    "leaving is not deletion": (
        "engine.stack.goals:_Run.leave",
        'replace(record, fate="release")',
        'replace(record, fate="discard")',
        0,
    ),
    "a name lets go first": (
        "engine.resource.step:Pursuit._recall",
        "not addresses or not record.links.readers",
        "True",
        4,
    ),
    "a deletion reads singly": ("engine.resource.step:Pursuit._look", "read(record, alone)", "read(record, False)", 57),
    "debts are saved": (
        "engine.tables:_record_fields",
        "record.owed.at if record.owed else record.due",
        "record.due",
        1,
    ),
    "the sweep": ("engine.engine:Engine.sweep", "self.ports.waker.wake(wakes)", "pass", 1),
}
CALENDAR_GUARDS = {
    "a pause stops writes": ("engine.admission.commands:set_paused", 'request.action == "pause"', "False", 10),
    "an extension counts": ("engine.admission.commands:extend", " + length", "", 6),
    "an override ends": ("engine.stack.clock:_in_force", "command.until > now", "True", 1),
    "a restart follows the power goal": ("engine.resource.writes:_power_seen", "and situation.want)", ")", 42),
    "an override returns to a restart's power": (
        "engine.resource.writes:_power_seen",
        "or record.restore or",
        "or",
        22,
    ),
}


@contextmanager
def without(path, old, new):
    function = pkgutil.resolve_name(f"setpoint.{path}")
    function = getattr(function, "fget", function)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, "the guard has moved"
    tree = ast.parse(source.replace(old, new))
    tree.body[0].decorator_list = []
    scope = {}
    exec(compile(tree, path, "exec"), function.__globals__, scope)
    original, function.__code__ = function.__code__, scope[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original


def first_failing(simulate, seeds):
    for seed in seeds:
        try:
            simulate(seed)
        except (Violation, AssertionError):
            return seed
    return None


@pytest.mark.parametrize("guard", GUARDS | CALENDAR_GUARDS)
def test_the_simulation_notices(guard):
    *change, hint = (GUARDS | CALENDAR_GUARDS)[guard]
    simulate = seeded.simulate if guard in GUARDS else scheduled.simulate
    with without(*change):
        seed = first_failing(simulate, [hint, *range(1000)])
    assert seed is not None
    assert first_failing(simulate, [seed]) is None
