"""Changing a VM that exists."""

import pytest

from setpoint_sandbox import Fault

ACCOUNT = "app@acme.iam.gserviceaccount.com"
GPU = [{"type": "nvidia-tesla-t4"}]
RESTART = {"allow": ["restart"]}
SECRET = "correct-horse-battery"


def test_keys_that_a_login_added_survive_one_merge(web, cloud):
    web.converge(metadata={"role": "web"})
    metadata = cloud.vm().metadata
    metadata.items.append({"key": "ssh-keys", "value": "ann:ssh-ed25519 AAAA"})
    cloud.edit("set_metadata", metadata_resource=metadata)
    web.converge(metadata={"role": "web"})
    assert web.writes == []
    web.converge(metadata={"role": "api"})
    assert web.writes == ["setMetadata"]
    assert cloud.metadata() == {"role": "api", "ssh-keys": "ann:ssh-ed25519 AAAA"}


def test_what_the_file_drops_is_removed_and_what_others_added_stays(web, cloud):
    cloud.add_vm(labels={"theirs": "x"}, tags={"items": ["theirs"]})
    web.converge(adopt=True, labels={"a": "1", "b": "2"}, tags="a, b", metadata={"a": "1"})
    web.converge(labels={"a": "1"}, tags="a")
    vm = cloud.vm()
    assert (dict(vm.labels), list(vm.tags.items)) == ({"theirs": "x", "a": "1"}, ["a", "theirs"])
    assert cloud.metadata() == {}


def test_a_key_that_was_dropped_is_then_free_for_others(web, cloud):
    web.converge(tags="a")
    web.converge()
    cloud.edit("set_tags", tags_resource={"items": ["a"], "fingerprint": cloud.vm().tags.fingerprint})
    web.converge()
    assert list(cloud.vm().tags.items) == ["a"]


def test_each_key_is_a_change_and_they_share_one_write(web, cloud):
    web.converge(labels={"team": "shop"})
    mark = cloud.vm().labels["setpoint-id"]
    labels = {"team": "cart", "env": "dev"}
    assert [change.field for change in web.plan(labels=labels).changes] == ["labels.env", "labels.team"]
    web.converge(labels=labels)
    assert web.writes == ["setLabels"]
    assert dict(cloud.vm().labels) == labels | {"setpoint-id": mark}


def test_a_stale_fingerprint_is_read_again(web, cloud, world):
    web.converge()
    world.sandbox.inject(Fault("*.setTags", status=412, reason="conditionNotMet", message="Invalid fingerprint."))
    web.converge(tags="a")
    assert list(cloud.vm().tags.items) == ["a"]


def test_metadata_values_are_never_shown(web):
    created = web.converge(metadata={"token": f"old-{SECRET}"})
    planned = web.plan(metadata={"token": SECRET})
    assert created.outputs["metadata"] == {"token": "***"}
    assert [change.field for change in planned.changes] == ["metadata.token"]
    assert SECRET not in repr([created, planned, web.converge(metadata={"token": SECRET})])


@pytest.mark.parametrize(
    ("message", "when"),
    [
        (f"Invalid value for field 'resource.metadata.items[0].value': '{SECRET}'. Too odd.", "operation"),
        (f"Cannot use {SECRET} here. Too odd.", "before"),
    ],
)
def test_an_error_that_quotes_a_metadata_value_is_masked(web, world, message, when):
    world.sandbox.inject(Fault("*.insert", status=400, reason="invalid", message=message, when=when))
    reason = web.failed(metadata={"token": SECRET})
    assert "Too odd" in reason
    assert SECRET not in reason


def test_description_and_forwarding_change_live_and_nothing_else_does(web, cloud):
    others = {"labels": {"a": "b"}, "metadata": {"c": "d"}, "service_account": ACCOUNT, "spot": True}
    web.converge(**others)
    web.converge(**others, description="The shop", ip_forward=True)
    assert web.writes == ["update"]
    assert (cloud.vm().description, cloud.vm().can_ip_forward) == ("The shop", True)
    web.converge(**others, description="", ip_forward=False)
    assert (cloud.vm().description, cloud.vm().can_ip_forward) == ("", False)


def test_an_omitted_option_is_unmanaged(web, cloud):
    cloud.add_vm(canIpForward=True, scheduling={"preemptible": True}, serviceAccounts=[{"email": ACCOUNT}])
    web.converge()
    assert web.writes == []


@pytest.mark.parametrize(
    ("field", "before", "after", "call"),
    [
        ("machine_type", {}, {"machine_type": "e2-small"}, "setMachineType"),
        ("preemptible", {}, {"preemptible": True}, "setScheduling"),
        ("preemptible", {"spot": True}, {"preemptible": False}, "setScheduling"),
        ("spot", {}, {"spot": True}, "setScheduling"),
        ("spot", {"spot": True}, {"spot": False}, "setScheduling"),
        ("service_account", {}, {"service_account": ACCOUNT}, "setServiceAccount"),
        ("service_account", {"service_account": ACCOUNT}, {"service_account": "none"}, "setServiceAccount"),
        ("service_account_permissions", {}, {"service_account_permissions": "sql-admin"}, "setServiceAccount"),
        ("shielded_vm.secure_boot", {}, {"shielded_vm": True}, "updateShieldedInstanceConfig"),
        ("shielded_vm.vtpm", {}, {"shielded_vm": {"vtpm": False}}, "updateShieldedInstanceConfig"),
    ],
)
def test_a_change_that_needs_a_stop_is_named_until_a_restart_is_allowed(web, cloud, field, before, after, call):
    web.converge(**before)
    assert field in web.blocked(**after)
    web.converge(**after, **RESTART)
    assert web.writes == ["stop", call, "start"]
    assert cloud.vm().status == "RUNNING"


def test_new_permissions_keep_the_vms_own_account(web, cloud):
    web.converge(service_account=ACCOUNT)
    web.converge(service_account_permissions="pubsub", **RESTART)
    assert cloud.vm().service_accounts[0].email == ACCOUNT


def test_accelerators_come_and_go_with_the_machine_type_in_one_restart(web, cloud):
    web.converge(machine_type="e2-small")
    web.converge(machine_type="n1-standard-4", accelerators=GPU, **RESTART)
    assert (web.writes.count("stop"), len(cloud.vm().guest_accelerators)) == (1, 1)
    web.converge(machine_type="e2-small", accelerators=[], **RESTART)
    assert (web.writes.count("stop"), len(cloud.vm().guest_accelerators)) == (1, 0)


def test_a_stopped_vm_is_resized_without_permission_and_stays_stopped(web, cloud):
    web.converge()
    cloud.edit("stop")
    web.converge(machine_type="e2-small")
    assert (web.writes, cloud.vm().status) == (["setMachineType"], "TERMINATED")


def test_a_suspended_vm_loses_its_memory_only_with_permission(web, cloud):
    web.converge()
    cloud.edit("suspend")
    assert "machine_type" in web.blocked(machine_type="e2-small")
    web.converge(machine_type="e2-small", **RESTART)
    assert (web.writes, cloud.vm().status) == (["stop", "setMachineType"], "TERMINATED")


def test_a_vm_whose_new_type_is_refused_runs_again(web, cloud):
    web.converge()
    assert "e2-enormous" in web.failed(machine_type="e2-enormous", **RESTART)
    assert cloud.vm().status == "RUNNING"


@pytest.mark.parametrize("last_write", ["stop", "setMachineType", "start"])
def test_a_resize_whose_process_dies_resumes_and_the_vm_runs_again(web, cloud, world, last_write):
    web.converge()
    world.writes()
    world.submit(web.manifest(machine_type="e2-small", **RESTART))
    world.run_until(lambda: any(call.name.endswith(last_write) for call in world.sandbox.writes()))
    world.restart()
    world.finish_operations()
    assert web.converge(machine_type="e2-small", **RESTART).outputs["machine_type"] == "e2-small"
    assert (cloud.vm().status, len(world.writes())) == ("RUNNING", 3)
