"""What many resources cost in calls and in reads of the store."""

from collections import Counter

from setpoint.runtime.sqlite_store import SqliteStore
from setpoint_sandbox import Sandbox
from tests.support.manifests import DOMAIN, record, stack, vm
from tests.support.world import World


def records(count, target):
    return {f"r{n}": record(target, name=f"h{n}.dev.example.com.") for n in range(count)}


def test_a_fleet_shares_its_reads(world):
    fleet = stack(web=vm(instance_names=[f"vm-{n}" for n in range(200)]))
    assert world.apply(fleet).ok
    assert len(world.sandbox.calls) <= 3 * 200
    for look in (world.apply, world.plan):
        world.clock.sleep(60)
        world.sandbox.calls.clear()
        assert not look(fleet).changed
        assert len(world.sandbox.calls) <= 20


def test_a_fleet_that_has_to_queue_for_its_steps_still_shares_its_reads(world):
    world.submit(stack(web=vm(instance_names=[f"vm-{n}" for n in range(150)])))
    while world.step(world.clock.now + 30):
        world.clock.sleep(0.1)
    assert world.settle().ok
    assert len(world.calls_to("compute.instances.list")) <= 4
    assert len(world.calls_to("compute.instances.get")) <= 20


def test_a_chain_that_outlasts_a_crowd_does_not_list_the_zone_for_each_link(world):
    chain = {f"link-{n}": vm(depends_on=[f"link-{n - 1}"] if n else []) for n in range(40)}
    assert world.apply(stack(crowd=vm(instance_names=[f"vm-{n}" for n in range(10)]), **chain)).ok
    assert len(world.calls_to("compute.instances.list")) <= 20


def test_a_lone_resource_lists_nothing_large(world):
    world.apply(stack(web=vm()))
    assert not world.calls_to("compute.instances.list") + world.calls_to("compute.zoneOperations.list")


def test_a_deletion_rests_on_a_read_of_its_own(world):
    world.apply(stack(web=vm(instance_names=[f"vm-{n}" for n in range(20)])))
    world.sandbox.calls.clear()
    world.destroy()
    read = set()
    for call in world.sandbox.calls:
        if call.name == "compute.instances.get":
            read.add(call.path)
        assert call.name != "compute.instances.delete" or call.path in read
    assert world.vms() == {}


def test_throttling_holds_back_the_whole_scope(world):
    world.sandbox.rate_quota(40)
    assert world.apply(stack(web=vm(instance_names=[f"vm-{n}" for n in range(100)]))).ok
    assert sum(call.status == 403 for call in world.sandbox.calls) < 60


def test_a_listing_that_the_quota_never_has_room_for_gives_way_to_single_reads():
    world = World()
    world.sandbox = Sandbox(op_seconds=10, clock=world.clock, page_size=2)
    with world:
        world.add_vms(*(f"theirs-{n}" for n in range(40)))
        world.sandbox.rate_quota(15)
        assert world.apply(stack(web=vm(instance_names=[f"vm-{n}" for n in range(20)]))).ok


def test_a_listing_that_nobody_uses_is_let_go(world):
    fleet = vm(instance_names=[f"vm-{n}" for n in range(10)])
    world.apply(stack(web=fleet))
    world.clock.sleep(300)
    world.apply(stack(web=fleet) | {"stack": "other", "zone": "us-east1-b"})
    assert {scope for _, scope, _ in world.engine.cloud._listings} == {"acme-dev/us-east1-b"}


class Metered(SqliteStore):
    def __init__(self):
        super().__init__(None)
        self.characters = Counter()

    def get(self, *query):
        return self._counted(super().get(*query))

    def find(self, *query):
        return self._counted(super().find(*query))

    def _counted(self, documents):
        self.characters.update({document.id: len(document.body) for document in documents})
        return documents


def test_a_record_with_many_neighbours_is_not_read_whole_by_each_of_them():
    with World(Metered(), op_seconds=1) as world:
        world.apply(stack(domain=DOMAIN, **records(100, "192.0.2.1")))
        zone = world.engine.record("shop", "domain").id
        world.store.characters.clear()
        world.ask("destroy")
        while world.step(world.clock.now + 30):
            pass
        read = world.store.characters[zone]
        assert world.status().ok
        assert read < 25 * len(world.store.get("resources", [zone])[0].body)


def test_a_waiter_wakes_far_less_often_than_it_has_blockers(world):
    world.sandbox.op_seconds = 1
    world.apply(stack(domain=DOMAIN, web=vm(), **records(100, "${{ web.public_ip }}")))
    queue, woken = world.queue.wake, []

    def wake(wakes, at=None):
        # As with a topic per family, the VM's steps do not queue behind those of the record sets.
        ahead = [each for each in wakes if each.family == "compute" and at is None]
        woken.extend(ahead)
        queue(ahead, 1.0)
        queue([each for each in wakes if each not in ahead], at)

    world.queue.wake = wake
    world.ask("stop")
    while world.step(world.clock.now + 30):
        world.clock.sleep(0.005)
    assert world.status().ok
    assert len(woken) < 15
