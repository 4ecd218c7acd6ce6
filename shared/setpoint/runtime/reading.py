"""Reads for `plan` and `list`, where a person is waiting and there is no record to come back to."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import TypeVar

from setpoint.engine import timing
from setpoint.engine.engine import Engine
from setpoint.engine.scope.cloud import NotYet
from setpoint.engine.views.plan import Reading, plan
from setpoint.engine.views.report import Report
from setpoint.model.errors import CloudError, Fault
from setpoint.model.manifest import Manifest
from setpoint.model.state.records import Record

T = TypeVar("T")
Sleep = Callable[[float], None]

_TRIES = {Fault.TRANSIENT: 3, Fault.THROTTLED: 8}


def patiently(call: Callable[[], T], clock: Callable[[], float] = time.time, sleep: Sleep = time.sleep) -> T:
    tries = count(1)
    while True:
        try:
            return call()
        except NotYet as later:
            sleep(max(later.at - clock(), 0))
        except CloudError as error:
            if (made := next(tries)) >= _TRIES.get(error.fault, 1):
                raise
            sleep(timing.backoff(made, 1))


def make_plan(engine: Engine, manifest: Manifest, sleep: Sleep = time.sleep) -> Report:
    return plan(engine, manifest, _Reader(engine, sleep))


class _Reader:
    def __init__(self, engine: Engine, sleep: Sleep) -> None:
        self._engine = engine
        self._sleep = sleep
        self._unreachable: dict[str, CloudError] = {}

    def call(self, call: Callable[[], T]) -> T:
        return patiently(call, self._engine.ports.clock, self._sleep)

    def read_all(self, records: Sequence[Record]) -> list[Reading]:
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(self._read, records))

    def _read(self, record: Record) -> Reading:
        # Once a family has stopped answering, thousands of resources need not each find that out.
        if error := self._unreachable.get(record.entry.family):
            return error
        try:
            return self.call(lambda: self._engine.cloud.read(record, alone=False))
        except CloudError as error:
            if error.fault in _TRIES:
                self._unreachable[record.entry.family] = error
            return error
