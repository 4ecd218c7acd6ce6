"""Starting, stopping and deleting a VM, and the form that every other write takes."""

from setpoint.kinds.compute.creation import STACK_LABEL
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.kinds.compute.vm import Vm
from setpoint.model.errors import Refusal
from setpoint.model.kind import Action, Change, Json, Subject

PUBLIC_IP = ("public_ip",)
BOTH_IPS = ("public_ip", "private_ip")


def update(
    summary: str, call: str, body: Json | None = None, *, drops: tuple[str, ...] = (), **parameters: object
) -> Action:
    return Action("update", summary, call, {"body": body, "parameters": parameters}, drops=drops)


def start(vm: Vm) -> Action:
    call = "resume" if vm.status == "SUSPENDED" else "start"
    return Action("start", call, call, drops=PUBLIC_IP)


def stop(spec: InstanceSpec, vm: Vm) -> Action:
    if not vm.has_local_ssd:
        return Action("stop", "stop", "stop", drops=PUBLIC_IP)
    if not spec.discard_local_ssd:
        raise Refusal("stopping it would lose the data on its local SSD; set `discard_local_ssd: true` to accept that")
    args = {"parameters": {"discardLocalSsd": True}}
    return Action("stop", "stop, and discard the local SSD's data", "stop", args, drops=PUBLIC_IP)


def while_stopped(spec: InstanceSpec, vm: Vm, field: str, old: object, new: object, action: Action) -> Change:
    """A change that Google takes only on a stopped VM."""
    if vm.status == "SUSPENDED":
        # It is off already, so the engine would not stop it; but stopping discards its saved memory.
        return Change(field, old, new, stop(spec, vm), needs="restart")
    return Change(field, old, new, action, "live" if vm.status in ("TERMINATED", "STOPPED") else "stopped")


def set_auto_delete(vm: Vm, disk: str, auto_delete: bool) -> Action:
    summary = f"{'delete' if auto_delete else 'keep'} the disk {disk} when the VM is deleted"
    device = vm.attachments[disk]["deviceName"]
    return update(summary, "set_disk_auto_delete", deviceName=device, autoDelete=auto_delete)


def delete(subject: Subject[InstanceSpec], vm: Vm) -> list[Action]:
    """First saves the disks that the file wants kept, whatever their flags say now."""
    if vm.instance.get("deletionProtection"):
        raise Refusal("deletion protection is on; set `deletion_protection: false` and apply that first")
    doomed = [name for name, disk in vm.attachments.items() if disk.get("autoDelete")]
    return [
        *(set_auto_delete(vm, name, False) for name in doomed if _is_kept(subject, vm, name)),
        *_label_boot_disk(subject, vm),
        Action("delete", "delete", "delete", drops=BOTH_IPS),
    ]


def _is_kept(subject: Subject[InstanceSpec], vm: Vm, disk: str) -> bool:
    spec = subject.spec
    if disk in spec.kept_disks or (subject.successor and disk in subject.successor.disk_modes):
        return True
    if disk == vm.boot_name and spec.boot_auto_delete is not None:
        return not spec.boot_auto_delete
    # A file that says `state: absent` often says nothing else.
    return disk in spec.disk_modes or disk in subject.remembered.get("disks", ())


def _label_boot_disk(subject: Subject[InstanceSpec], vm: Vm) -> list[Action]:
    """A boot disk that became persistent after its creation lacks the label that lets it be reused."""
    spec, disk = subject.spec, vm.boot_disk
    if not (disk and spec.persistent_boot_disk and not spec.disks and not spec.disk_auto_delete):
        return []
    labels = disk.get("labels", {})
    if labels.get(STACK_LABEL) == subject.stack:
        return []
    body = {"labels": labels | {STACK_LABEL: subject.stack}, "labelFingerprint": disk.get("labelFingerprint")}
    return [update(f"label the disk {disk['name']} for reuse", "set_disk_labels", body, resource=disk["name"])]
