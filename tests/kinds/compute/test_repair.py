"""A VM that someone deletes comes back as it was last seen, as far as its parts still exist."""

import pytest
from google.cloud import compute_v1 as compute

from tests.kinds.compute.conftest import PROJECT, REGION

SECRET = "correct-horse-battery"


def repaired(world):
    row = world.check_drift()["web"]
    assert (row.phase, row.actions[0]) == ("ready", "create"), row.reason
    return world.engine.state.records.find()[0].history[-1].what


def deleted(world, cloud):
    world.check_drift()
    cloud.edit("delete")


def test_it_gets_back_the_disks_that_are_still_there_and_free(world, web, cloud):
    cloud.add_disks("data", "scratch", "taken", "twin")
    web.converge()
    cloud.attach("data", device_name="store")
    cloud.attach("scratch", auto_delete=True)
    cloud.attach("taken")
    cloud.attach("twin", auto_delete=True)
    deleted(world, cloud)
    cloud.add_disks("twin")
    cloud.add_vm("other")
    cloud.attach("taken", "other")
    assert "the disk scratch" in repaired(world)
    assert (list(cloud.attached()), cloud.vm().disks[1].device_name) == (["web", "data"], "store")


@pytest.mark.parametrize("released", [False, True])
def test_it_gets_back_its_reserved_address_or_else_an_ephemeral_one(world, web, cloud, released):
    address = cloud.reserve("front")
    web.converge(external_ip="front")
    web.converge()
    deleted(world, cloud)
    if released:
        cloud.do(cloud.client(compute.AddressesClient).delete_unary, project=PROJECT, region=REGION, address="front")
    assert "the address front" in repaired(world)
    assert cloud.public_ip()
    assert released or cloud.public_ip() == address


def test_a_declared_address_is_not_given_up(world, web, cloud):
    cloud.reserve("front")
    web.converge(external_ip="front")
    deleted(world, cloud)
    cloud.do(cloud.client(compute.AddressesClient).delete_unary, project=PROJECT, region=REGION, address="front")
    assert "no external address front" in world.check_drift()["web"].reason
    assert cloud.vms() == {}


def remove_network(cloud):
    cloud.do(cloud.client(compute.SubnetworksClient).delete_unary, project=PROJECT, region=REGION, subnetwork="apps")
    cloud.do(cloud.client(compute.NetworksClient).delete_unary, project=PROJECT, network="inner")


def test_it_goes_without_a_further_network_that_has_gone(world, web, cloud):
    cloud.add_network("inner", "apps")
    web.converge(network_interfaces=[{"network": "default"}, {"subnetwork": "apps"}])
    web.converge()
    deleted(world, cloud)
    remove_network(cloud)
    repaired(world)
    assert len(cloud.vm().network_interfaces) == 1


def test_it_never_falls_back_to_the_default_network(world, web, cloud):
    cloud.add_network("inner", "apps")
    web.converge(subnetwork="apps", external_ip="none")
    web.converge()
    deleted(world, cloud)
    remove_network(cloud)
    assert (world.check_drift()["web"].phase, cloud.vms()) == ("failed", {})
    web.converge(network="default")
    assert cloud.public_ip() is None


def test_it_boots_from_the_disk_that_it_left_behind(world, web, cloud):
    web.converge(disk_auto_delete=False)
    web.converge()
    disk = cloud.disk().id
    deleted(world, cloud)
    repaired(world)
    assert (cloud.disk().id, cloud.vm().disks[0].auto_delete) == (disk, False)


def test_of_others_metadata_only_the_access_switches_are_saved(world, web, cloud):
    web.converge()
    theirs = {"token": SECRET, "enable-oslogin": "TRUE", "block-project-ssh-keys": "true", "serial-port-enable": SECRET}
    items = [{"key": key, "value": value} for key, value in theirs.items()]
    cloud.edit("set_metadata", metadata_resource={"items": items, "fingerprint": cloud.vm().metadata.fingerprint})
    web.converge(image="debian-12", allow=["replace"])
    assert cloud.metadata() == theirs
    assert SECRET not in repr(world.engine.state.records.find())
    deleted(world, cloud)
    assert "without the undeclared metadata serial-port-enable" in repaired(world)
    assert cloud.metadata() == {"enable-oslogin": "TRUE", "block-project-ssh-keys": "true"}


T4 = [{"type": "nvidia-tesla-t4", "count": 1}]


@pytest.mark.parametrize(
    ("old", "edit", "cause"),
    [
        ({"machine_type": "n2-standard-4"}, {"accelerators": T4}, "n2-standard-4 takes no accelerators"),
        ({"machine_type": "e2-small"}, {"disks": [{"type": "SCRATCH"}]}, "e2-small takes no local SSD"),
        ({"machine_type": "n4-standard-2"}, {"disk_type": "pd-ssd"}, "takes only Hyperdisk"),
        ({"disks": [{"boot": False, "source": "data"}]}, None, "the disk data is pd-"),
        ({"subnetwork": "apps"}, {"network_interfaces": [{}, {"network": "inner"}]}, "so is a later one"),
        ({}, {"machine_type": "t2a-standard-1"}, "is for X86_64, and the machine type is ARM64"),
    ],
)
def test_an_edit_that_clashes_with_an_inherited_setting_deletes_nothing(web, cloud, old, edit, cause):
    cloud.add_network("inner", "apps")
    cloud.add_disks("data")
    web.converge(**old)
    row = web.apply(**(edit or old | {"machine_type": "n4-standard-2"}), hostname="web.example.com", allow=["replace"])
    assert (cause in row.reason, web.writes) == (True, []), row.reason


def test_a_machine_that_is_too_small_for_the_inherited_interfaces_deletes_nothing(web, cloud):
    cloud.add_network("inner", "apps")
    cloud.add_network("outer", "edge")
    interfaces = [{"network": "default"}, {"subnetwork": "apps"}, {"subnetwork": "edge"}]
    web.converge(machine_type="n2-standard-4", network_interfaces=interfaces)
    row = web.apply(machine_type="n2-standard-2", image="debian-12", allow=["replace"])
    assert ("too few for 3 network interfaces" in row.reason, web.writes) == (True, []), row.reason
