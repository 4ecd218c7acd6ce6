"""An environment's power includes its Data Lake and Data Hubs, which its own status does not show."""

import pytest

from setpoint.model.kind import Location
from tests.kinds.cdp.cloud import converge, live, seed, writes
from tests.kinds.cdp.manifests import NAME, named

LAKE, HUB = "lake-one", "hub-one"
UP, DOWN = {LAKE: "RUNNING", HUB: "AVAILABLE"}, {LAKE: "STOPPED", HUB: "STOPPED"}


@pytest.fixture
def cdp(world):
    return world.sandbox.cdp


def build(world, status="AVAILABLE", name=NAME):
    seed(world, environmentName=name, status=status)
    world.sandbox.cdp.attach_datalake(name)
    world.sandbox.cdp.attach_datahub(name)


def power(world):
    [record] = world.engine.state.records.find()
    return record.seen.power


@pytest.mark.parametrize("sync_seconds", [0, 180], ids=["overwritten before the next poll", "overwritten later"])
@pytest.mark.parametrize("cluster", [LAKE, HUB])
@pytest.mark.parametrize(("before", "state", "goal"), [("ENV_STOPPED", "started", UP), ("AVAILABLE", "stopped", DOWN)])
def test_a_failed_lake_or_hub_is_seen_and_tried_again(world, cdp, before, state, goal, cluster, sync_seconds):
    build(world, before)
    cdp.habits.sync_seconds = sync_seconds
    cdp.jam(NAME, cluster, "No capacity.", times=4)
    row = world.apply(named(state=state))["env"]
    assert (row.phase, cluster in row.reason, len(writes(world))) == ("failed", True, 1)
    assert state == "stopped" or power(world) is None
    world.run_for(1800)
    assert (world.status().ok, cdp.clusters(NAME)) == (True, goal)
    assert power(world) == ("on" if goal is UP else "off")


@pytest.mark.parametrize("status", ["STOPPED", "START_FAILED", "STOP_FAILED"])
@pytest.mark.parametrize("cluster", [LAKE, HUB])
def test_a_lake_or_hub_that_is_down_under_an_available_environment_is_started(world, cdp, cluster, status):
    build(world)
    converge(world, named(state="started"))
    cdp.set_cluster_status(NAME, cluster, status)
    assert (world.check_drift().ok, writes(world), cdp.clusters(NAME)) == (True, ["startEnvironment"], UP)


def test_without_datahub_start_only_the_lake_counts_towards_on(world, cdp):
    build(world, "ENV_STOPPED")
    converge(world, named(state="started", datahub_start=False))
    assert (cdp.clusters(NAME), power(world)) == ({LAKE: "RUNNING", HUB: "STOPPED"}, "on")


def test_a_hub_that_someone_stops_stays_so_while_nothing_asks_for_power(world, cdp):
    build(world, "ENV_STOPPED")
    converge(world, named(state="started"))
    converge(world, named())
    cdp.set_cluster_status(NAME, HUB, "STOPPED")
    world.writes()
    assert (world.check_drift().ok, writes(world), power(world)) == (True, [], "on")


@pytest.mark.parametrize("cluster", [LAKE, HUB])
def test_what_still_runs_under_a_stopped_environment_is_stopped(world, cdp, cluster):
    build(world, "ENV_STOPPED")
    cdp.set_cluster_status(NAME, cluster, UP[cluster])
    converge(world, named(state="stopped", datahub_start=False))
    assert cdp.clusters(NAME) == DOWN


def test_a_hub_that_is_still_starting_is_waited_for(world, cdp):
    build(world)
    cdp.set_cluster_status(NAME, HUB, "START_IN_PROGRESS")
    world.submit(named(state="started"))
    world.run_for(300)
    assert (world.status()["env"].phase, HUB in world.status()["env"].reason) == ("working", True)
    cdp.set_cluster_status(NAME, HUB, "AVAILABLE")
    assert (world.settle().ok, writes(world)) == (True, [])


@pytest.mark.parametrize(
    ("cluster", "status"),
    [(HUB, "UPDATE_IN_PROGRESS"), (HUB, "CREATE_FAILED"), (LAKE, "DATALAKE_BACKUP_INPROGRESS"), (LAKE, "NEW")],
)
def test_maintenance_and_a_hub_that_never_came_to_be_hold_nothing_up(world, cdp, cluster, status):
    build(world)
    cdp.set_cluster_status(NAME, cluster, status)
    assert not converge(world, named(state="started")).changed
    assert converge(world, named(state="stopped")).actions == ("stop",)


@pytest.mark.parametrize(("cluster", "phase"), [(LAKE, "failed"), (HUB, "blocked")])
def test_an_unwell_lake_or_hub_is_reported_and_still_stopped(world, cdp, cluster, phase):
    build(world)
    cdp.set_cluster_status(NAME, cluster, "NODE_FAILURE")
    row = world.apply(named(state="started"))["env"]
    assert (row.phase, f"{cluster} is NODE_FAILURE" in row.reason, writes(world)) == (phase, True, [])
    assert (world.stop().ok, cdp.clusters(NAME)) == (True, DOWN)


@pytest.mark.parametrize(
    ("before", "status", "state", "goal"),
    [("ENV_STOPPED", "FREEIPA_STALE", "started", UP), ("AVAILABLE", "DELETE_FAILED", "stopped", DOWN)],
)
def test_the_clusters_of_an_unwell_environment_are_started_and_stopped(world, cdp, before, status, state, goal):
    build(world, before)
    cdp.set_status(NAME, status)
    world.apply(named(state=state))
    assert cdp.clusters(NAME) == goal


def test_a_key_that_may_not_list_them_or_read_operations_goes_by_the_status(world):
    build(world)
    for call in ("cdp.datalake.*", "cdp.datahub.*", "cdp.environments.getOperation"):
        world.sandbox.deny(call)
    for state, status in (("stopped", "ENV_STOPPED"), ("started", "AVAILABLE")):
        converge(world, named(state=state))
        assert (live(world)["status"], world.check_drift().ok) == (status, True)


def test_a_listing_asks_for_lakes_and_hubs_once(world, cdp):
    names = [f"team-{number}" for number in range(5)]
    for name in names:
        build(world, name=name)
    cdp.set_cluster_status(names[2], LAKE, "STOPPED")
    api = world.registry.api("cdp_environment")
    listing = api.read_all("")
    assert len(world.sandbox.calls) == 1 + len(names) + 2
    assert listing == {name: api.read(Location("", name)) for name in names}
