"""What a replacement keeps, in which order it goes, and what it tells afterwards."""

import pytest

from setpoint_sandbox import Fault
from tests.people.helpers import (
    IN_ZONE,
    OTHER_ZONE,
    REPLACE,
    by_hand,
    cluster,
    disk,
    live_cluster,
    pool,
    pool_sizes,
    refuse_once,
    resize_pool,
    vm_ids,
)
from tests.support.manifests import DOMAIN, record, stack, vm

AUTOSCALED = {"initial_node_count": 1, "autoscaling": {"enabled": True, "min_node_count": 1, "max_node_count": 10}}


def test_an_adopted_vm_returns_in_its_shared_vpc_and_with_no_public_address(world):
    network, subnetworks = "projects/host/global/networks/shared", "projects/host/regions/europe-west1/subnetworks"
    by_hand(world, "compute/v1/projects/host/global/networks", {"name": "shared", "autoCreateSubnetworks": False})
    by_hand(world, f"compute/v1/{subnetworks}", {"name": "apps", "network": network, "ipCidrRange": "10.9.0.0/24"})
    world.add_vms("web", networkInterfaces=[{"subnetwork": f"{subnetworks}/apps"}])
    assert world.apply(stack(web=vm(image="debian-12", **REPLACE))).ok
    assert world.apply(stack(web=vm(image="debian-13", **REPLACE))).ok
    assert "debian-13" in disk(world, "web")["sourceImage"]
    (interface,) = world.vm("web").network_interfaces
    assert interface.subnetwork.endswith(f"{subnetworks}/apps")
    assert not interface.access_configs


def attach_their_disk(world, auto_delete):
    by_hand(world, f"{IN_ZONE}/disks", {"name": "theirs", "sizeGb": "10"})
    attachment = {"source": disk(world, "theirs")["selfLink"], "autoDelete": auto_delete}
    by_hand(world, f"{IN_ZONE}/instances/web/attachDisk", attachment)


def test_a_disk_that_someone_attached_with_auto_delete_survives_a_destroy(world):
    world.apply(stack(web=vm()))
    attach_their_disk(world, auto_delete=True)
    assert world.destroy().ok
    assert disk(world, "theirs")
    assert (world.vms(), disk(world, "web")) == ({}, None)


@pytest.mark.parametrize("auto_delete", [True, False])
def test_a_disk_that_someone_attached_is_attached_to_the_successor(world, auto_delete):
    world.apply(stack(web=vm()))
    before = vm_ids(world)
    attach_their_disk(world, auto_delete)
    assert world.apply(stack(web=vm(image="debian-12", **REPLACE))).ok
    assert vm_ids(world) != before
    assert [each.source.rpartition("/")[2] for each in world.vm("web").disks] == ["web", "theirs"]


def test_a_clusters_only_pool_stays_when_gke_refuses_its_successor(world):
    world.apply(stack(apps=cluster()))
    world.sandbox.inject(Fault("*.nodePools.create", times=None, status=400, reason="badRequest", message="No Spot."))
    assert not world.apply(stack(apps=cluster(pool(config={"spot": True}), **REPLACE))).ok
    assert pool_sizes(world) == {"main": 2}


def test_an_autoscaled_pool_returns_at_the_size_that_it_had(world):
    world.apply(stack(apps=cluster(pool(**AUTOSCALED))))
    resize_pool(world, 8)
    assert world.apply(stack(apps=cluster(pool(config={"spot": True}, **AUTOSCALED), **REPLACE))).ok
    assert pool_sizes(world) == {"main": 8}
    assert live_cluster(world)["nodePools"][0]["config"]["spot"]


@pytest.mark.parametrize("edit", [{"name": "next"}, {"zone": OTHER_ZONE}], ids=["another name", "another zone"])
def test_the_old_vm_stays_when_the_cloud_refuses_a_successor_that_could_stand_beside_it(world, edit):
    world.apply(stack(web=vm()))
    before = vm_ids(world)
    refuse_once(world, "compute.instances.insert")
    assert not world.apply(stack(web=vm(**edit, **REPLACE))).ok
    assert vm_ids(world) == before
    assert world.apply(stack(web=vm(**edit, **REPLACE))).ok
    assert "web" not in world.vms()


@pytest.mark.parametrize(
    ("resource", "edit"),
    [
        pytest.param(vm(), {"name": "next"}, id="a renamed VM"),
        pytest.param(vm(), {"zone": OTHER_ZONE}, id="a moved VM"),
        pytest.param(vm(), {"image": "debian-12"}, id="a VM in place"),
        pytest.param(record("192.0.2.1"), {"name": "next.dev.example.com."}, id="a renamed record set"),
        pytest.param(cluster(), {"name": "next"}, id="a renamed cluster"),
    ],
)
def test_the_history_of_a_key_tells_of_the_deletion_that_a_replacement_made(world, resource, edit):
    def verbs():
        return [entry.verb for entry in world.engine.record("shop", "web").history]

    world.apply(stack(domain=DOMAIN, web=resource))
    edited = stack(domain=DOMAIN, web=resource | edit | REPLACE)
    assert world.apply(edited).ok
    assert verbs().count("delete") == 1
    world.apply(edited)
    assert verbs().count("delete") == 1
