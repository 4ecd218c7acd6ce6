"""Reads for `plan` and `list`, where a person is waiting and there is no record to come back to."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import TypeVar

from setpoint.engine import timing
from setpoint.engine.cloud import NotYet
from setpoint.engine.engine import Engine
from setpoint.engine.plan import Reading, plan
from setpoint.engine.report import Report
from setpoint.model.errors import CloudError, Fault
from setpoint.model.manifest import Manifest
from setpoint.model.records import Record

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
    unreachable: dict[str, CloudError] = {}

    def read(record: Record) -> Reading:
        # Once a family has stopped answering, thousands of resources need not each find that out.
        if error := unreachable.get(record.entry.family):
            return error
        try:
            return patiently(lambda: engine.cloud.read(record, alone=False), engine.ports.clock, sleep)
        except CloudError as error:
            if error.fault in _TRIES:
                unreachable[record.entry.family] = error
            return error

    def read_all(records: Sequence[Record]) -> list[Reading]:
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(read, records))

    return plan(engine.ports, engine.state, manifest, read_all)
