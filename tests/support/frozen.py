"""Opens the frozen samples of each state format, and sees their work through."""

import json

from tests.support.manifests import WWW
from tests.support.processes import ROOT
from tests.support.world import PROJECT, ZONE, World

SAMPLES = sorted(ROOT.glob("tests/state/format-*"))


def check_that_it_finishes(sample, store):
    cloud = json.loads((sample / "cloud.json").read_text())
    with World(store) as world:
        for world.clock.now, method, target, headers, data in cloud["calls"]:
            assert world.sandbox.handle(method, target, headers, data.encode()).status == 200
        world.clock.now = cloud["now"]
        assert sum(record.write is not None for record in world.engine.state.records.find()) == 3
        assert [rejection.stack for rejection in world.engine.rejections(None)] == ["broken"]
        world.writes()

        world.run_for(120)
        assert world.writes() == ["compute.instances.setMachineType", "compute.instances.start"]
        asleep = dict.fromkeys(("web-1", "web-2", "theirs"), "TERMINATED")
        assert world.vms() == asleep | {"db": "RUNNING", "new": "RUNNING"}

        world.run_for(2.5 * 3600, tick_every=1800)
        assert world.sandbox.gke.sizes(PROJECT, ZONE, "apps") == {"main": 2}
        assert len(world.record_set(WWW)["rrdatas"]) == 2
        for stack in ("shop", "shop-dev"):
            assert world.destroy(stack).ok
        assert (list(world.vms()), world.sandbox.cdp.environment("analytics")) == (["theirs"], None)
