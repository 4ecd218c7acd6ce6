"""Starting and stopping."""

from setpoint_sandbox import Fault


def test_a_stranger_is_started_with_one_call_and_no_other_write(web, cloud):
    cloud.add_vm(labels={"team": "data"})
    cloud.edit("stop")
    web.converge(state="started")
    assert web.writes == ["start"]
    assert (cloud.vm().status, dict(cloud.vm().labels)) == ("RUNNING", {"team": "data"})


def test_stop_gives_up_the_ephemeral_address_and_start_gets_another(web, cloud, world):
    first = web.converge().outputs["public_ip"]
    stopped = world.stop("shop")["web"].outputs
    assert (stopped["status"], stopped["public_ip"]) == ("TERMINATED", None)
    assert world.start("shop")["web"].outputs["public_ip"] == cloud.public_ip() != first


def test_a_new_vm_can_be_declared_stopped(web, cloud):
    web.converge(machine_type="e2-small", state="stopped")
    assert cloud.vm().status == "TERMINATED"


def test_a_suspended_vm_is_off_and_is_resumed(web, cloud):
    cloud.add_vm()
    cloud.edit("suspend")
    web.converge(state="stopped")
    assert web.writes == []
    web.converge(state="started")
    assert web.writes == ["resume"]


def test_a_vm_in_transition_is_waited_for(web, cloud):
    cloud.add_vm()
    cloud.instances.stop_unary(**cloud.here, instance="web")
    web.converge(state="started")
    assert web.writes == ["start"]


def test_local_ssd_blocks_a_stop_unless_the_file_discards_it(web, cloud):
    cloud.add_vm(local_ssd=True)
    assert "discard_local_ssd: true" in web.blocked(state="stopped")
    web.converge(state="stopped", discard_local_ssd=True)
    assert cloud.vm().status == "TERMINATED"


def test_seven_of_eight_start_when_one_cannot(web, cloud, world):
    names = [f"vm-{number}" for number in range(8)]
    assert web.apply_all(instance_names=names).ok
    world.stop("shop")
    world.sandbox.inject(Fault("*.start", "vm-3", None, 403, "QUOTA_EXCEEDED", "Quota exceeded.", "operation"))
    report = world.start("shop")
    assert (report.ok, report["web[vm-3]"].phase) == (False, "failed")
    assert cloud.vms() == dict.fromkeys(names, "RUNNING") | {"vm-3": "TERMINATED"}
