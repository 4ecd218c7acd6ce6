"""A drift check that finds nothing, on a virtual clock."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.cloud import instances_path, pages, require_status, tally
from benchmarks.common import Json, Scale, fleet_manifest, require
from setpoint.engine.ports import Collection, Document
from setpoint.runtime.sqlite_store import SqliteStore
from tests.support.world import PROJECT, World


class _CountingStore(SqliteStore):
    def __init__(self) -> None:
        super().__init__(None)
        self.written: Counter[str] = Counter()

    def put(self, collection: Collection, documents: Sequence[Document]) -> list[Any]:
        self.written[collection] += len(documents)
        return super().put(collection, documents)

    def delete(self, collection: Collection, documents: Sequence[Document]) -> None:
        self.written[collection] += len(documents)
        super().delete(collection, documents)


def measure(scale: Scale, folder: Path) -> Json:
    store = _CountingStore()
    with World(store, op_seconds=1) as world:
        stack = world.submit(fleet_manifest(PROJECT, scale.watched))
        # `settle` would query the store after each of tens of thousands of steps.
        while world.step(world.clock.now + 120):
            pass
        world.settle(stack)
        require_status(world.sandbox, PROJECT, scale.watched)
        page_count = sum(1 for _ in pages(world.sandbox, instances_path(PROJECT), "items"))
        # A new process has no listing left over from the apply.
        world.restart()
        world.sandbox.calls.clear()
        store.written.clear()
        began = time.perf_counter()
        world.check_drift(stack)
        seconds = time.perf_counter() - began
        calls = tally(world.sandbox.calls)
    require(calls["calls"], "the check did not look at the cloud")
    written = store.written["resources"]
    return {"vms": scale.watched, "pages": page_count, "records_written": written, "seconds": round(seconds, 2)} | calls
