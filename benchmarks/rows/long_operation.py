"""One operation of 45 minutes, on a virtual clock."""

import time
from pathlib import Path

from benchmarks.cloud import require_status, tally
from benchmarks.common import Json, Scale, fleet_manifest
from tests.support.world import PROJECT, World

_LENGTH = 45 * 60


def measure(scale: Scale, folder: Path) -> Json:
    # This pays for the imports, which the cold start's row measures.
    with World() as world:
        world.apply(fleet_manifest(PROJECT, 1))
    with World(op_seconds=_LENGTH) as world:
        manifest = fleet_manifest(PROJECT, 1)
        manifest["resources"]["vm-0"]["timeout"] = "2h"  # As for the kinds whose operations really take this long.
        stack = world.submit(manifest)
        began = time.perf_counter()
        world.settle(stack)
        # Virtual waits take no real time, so all of this was spent in steps.
        busy = time.perf_counter() - began
        (write,) = world.sandbox.writes()
        calls = list(world.sandbox.calls)
        late = world.clock.now - write.at - _LENGTH
        require_status(world.sandbox, PROJECT, 1)
    return {
        "op_seconds": _LENGTH,
        "polls": sum(call.at > write.at for call in calls),
        "late_seconds": round(late, 1),
        "busy_seconds": round(busy, 3),
    } | tally(calls)
