"""The functions on Google's emulators: what an apply, a night, a tick and a drift check use."""

import json
import os
import time
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from benchmarks.cloud import require_status
from benchmarks.common import ROOT, Failed, Json, Scale, fleet_manifest, require
from setpoint.kinds.connection import Connection
from setpoint.kinds.registry import Registry
from setpoint.runtime.hosted import Hosted
from setpoint.runtime.settings import Settings
from setpoint_sandbox.topology.pubsub import EmulatorError
from setpoint_sandbox.topology.servers import CannotStart
from setpoint_sandbox.topology.topology import Topology

_LIMIT = 1800
_QUIET = 2.0
_FEW = 5
_BILLED = ("invocations", "reads", "writes", "tasks")


def measure(scale: Scale, folder: Path) -> Json:
    (ledger := folder / "ledger").touch()
    op_seconds = scale.cases["standard"].op_seconds
    # A drift check is measured by itself, so none may fall into another measurement.
    settings = {"BENCH_LEDGER": str(ledger), "SETPOINT_DRIFT_INTERVAL": "24h"}
    try:
        with (
            patch.dict(os.environ, settings),
            Topology(ROOT / "benchmarks/counted_functions.py", folder, op_seconds) as topology,
            patch.dict(os.environ, topology.environment),
        ):
            meter = _Meter(topology, ledger)
            fleet = meter.life_of("fleet", scale.hosted)
            tick, drift = meter.tick(), meter.drift_check()
            # Behind the emulator's backlog a VM is polled less often than it would be on Google. These meet none.
            few = meter.life_of("few", _FEW)
    except (CannotStart, EmulatorError) as error:
        raise Failed(str(error)) from error
    check = {item: drift[item] - tick[item] for item in _BILLED}
    return {"op_seconds": op_seconds, "fleet": fleet, "few": few, "tick": tick, "drift_check": check}


class _Meter:
    def __init__(self, topology: Topology, ledger: Path) -> None:
        self._topology = topology
        self._ledger = ledger
        topology.pubsub.subscribe("bench", "events", {})

    def life_of(self, stack: str, count: int) -> Json:
        project = f"bench-{stack}"
        manifest = fleet_manifest(project, count) | {"stack": stack}

        def request(status: str, **command: object) -> Json:
            used = self._used_by(lambda: self._settle(command))
            require_status(self._topology.sandbox, project, count, status)
            return used

        return {
            "vms": count,
            "apply": request("RUNNING", action="apply", manifest=manifest),
            "stop": request("TERMINATED", action="stop", stack=stack),
            "start": request("RUNNING", action="start", stack=stack),
        }

    def tick(self) -> Json:
        return self._used_by(self._topology.tick)

    def drift_check(self) -> Json:
        """With the tick that sets it off."""
        settings = Settings.from_environment()
        Hosted(settings, Registry(Connection(settings.endpoint))).engine.check_drift_now()
        used = self.tick()
        require(any(call.name.endswith(".list") for call in self._topology.sandbox.calls), "drift was not checked")
        return used

    def _settle(self, command: Json) -> None:
        request_id, began = uuid.uuid4().hex, time.monotonic()
        self._topology.pubsub.publish("commands", json.dumps(command | {"request_id": request_id}).encode())
        next_tick = began + 60
        while time.monotonic() < began + _LIMIT:
            for event in map(json.loads, self._topology.pubsub.pull("bench")):
                if event["request_id"] == request_id and event["type"] in ("settled", "rejected"):
                    require(event.get("ok"), f"{command['action']} failed: {json.dumps(event)[:2000]}")
                    return
            if time.monotonic() > next_tick:
                self._topology.tick()
                next_tick += 60
            time.sleep(0.25)
        raise Failed(f"{command['action']} did not settle within {_LIMIT} s")

    def _used_by(self, work: Callable[[], None]) -> Json:
        calls = self._topology.sandbox.calls
        calls.clear()
        before, began = self._totals(), time.monotonic()
        work()
        seconds = round(time.monotonic() - began, 1)
        used = self._totals_at_rest(before) - before
        used["tasks"] = sum(call.write and call.name.startswith("cloudtasks.") for call in calls)
        compute = sum(call.name.startswith("compute.") for call in calls)
        return {item: used[item] for item in _BILLED} | {"calls": compute, "seconds": seconds}

    def _totals_at_rest(self, before: Counter[str]) -> Counter[str]:
        """Wakes that are still on their way when a stack settles are billed all the same."""
        deadline, earlier = time.monotonic() + _LIMIT, before
        while time.monotonic() < deadline:
            time.sleep(_QUIET)
            totals = self._totals()
            if totals == earlier != before and totals["invocations"] == totals["finished"]:
                return totals
            earlier = totals
        raise Failed("the functions did not come to rest")

    def _totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for item, count in map(str.split, self._ledger.read_text().split("\n")[:-1]):
            totals[item] += int(count)
        return totals
