"""Differences in the boot disk and the attached disks."""

from collections.abc import Iterator

from setpoint.kinds.compute.actions import needing, set_auto_delete, update
from setpoint.kinds.compute.creation import attachment
from setpoint.kinds.compute.images import declared_image, last_declared
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.kinds.compute.vm import Vm
from setpoint.model.kind import Action, Change, Json, Subject


def compare_disks(subject: Subject[InstanceSpec], vm: Vm) -> Iterator[Change]:
    spec = subject.spec
    if spec.disks and spec.disks[0].name != vm.boot_name:
        yield Change("disks.boot", vm.boot_name, spec.disks[0].name, how="recreate")
        return
    yield from _auto_delete(spec, vm)
    yield from _image(spec, last_declared(subject), vm)
    yield from _size_and_type(spec, vm)
    yield from _data_disks(spec, subject.remembered.get("disks", []), vm)


def _auto_deletes(vm: Vm) -> bool:
    return bool(vm.boot_name and vm.attachments[vm.boot_name].get("autoDelete"))


def _auto_delete(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    live, wanted = _auto_deletes(vm), spec.boot_auto_delete
    if wanted is None or wanted == live or vm.boot_name is None:
        return
    action = set_auto_delete(vm, vm.boot_name, wanted)
    if spec.disk_auto_delete is None:
        yield Change("persistent_boot_disk", not live, not wanted, action)
    else:
        yield Change("disk_auto_delete", live, wanted, action)


def _new_boot_disk(spec: InstanceSpec, vm: Vm, field: str, old: object, new: object) -> Change:
    """Recreating the VM makes a new boot disk only if the present one goes with it."""
    if spec.disks:
        advice = f"this takes a new boot disk, and {vm.boot_name} is listed under `disks`; list another one first"
    elif spec.boot_auto_delete is False or not _auto_deletes(vm):
        advice = (
            f"this takes a new boot disk, and the disk {vm.boot_name} would outlive the VM. To give up "
            "its data, undo this edit, apply `disk_auto_delete: true`, and then make the edit again"
        )
    else:
        return Change(field, old, new, how="recreate")
    return Change(field, old, new, how="never", advice=advice)


def _image(spec: InstanceSpec, earlier: str | None, vm: Vm) -> Iterator[Change]:
    image, source = declared_image(spec), (vm.boot_disk or {}).get("sourceImage", "")
    if image and earlier and image.is_edit(earlier, source, spec.project):
        yield _new_boot_disk(spec, vm, "image_family" if spec.image_family else "image", earlier, str(image))


def _size_and_type(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    disk = vm.boot_disk
    if disk is None:
        advice = "the VM has no zonal boot disk, and Setpoint manages no other; remove this option"
        for field, wanted in (("disk_size", spec.disk_size), ("disk_type", spec.disk_type)):
            if wanted:
                yield Change(field, None, wanted, how="never", advice=advice)
        return
    size, disk_type = int(disk.get("sizeGb", 0)), name_of(disk.get("type", ""))
    if spec.disk_type not in (None, disk_type):
        yield _new_boot_disk(spec, vm, "disk_type", disk_type, spec.disk_type)
    if spec.disk_size and spec.disk_size < size:
        yield _new_boot_disk(spec, vm, "disk_size", size, spec.disk_size)
    elif spec.disk_size and spec.disk_size > size:
        summary = f"grow the disk {disk['name']} to {spec.disk_size} GB"
        action = update(summary, "resize_disk", {"sizeGb": spec.disk_size}, disk=disk["name"])
        yield Change("disk_size", size, spec.disk_size, action)


def _detach(spec: InstanceSpec, vm: Vm, name: str) -> Action:
    loses = (f"what the guest has not yet written to the disk {name}",) if vm.status == "RUNNING" else ()
    action = update(
        f"detach the disk {name}", "detach_disk", loses=loses, deviceName=vm.attachments[name]["deviceName"]
    )
    return needing(action, _part(spec, name)) if name in spec.disk_modes else action


def _part(spec: InstanceSpec, name: str) -> Json:
    return {"disk": spec.zonal("disks", name), "mode": spec.disk_modes[name]}


def _data_disks(spec: InstanceSpec, earlier: list[str], vm: Vm) -> Iterator[Change]:
    """Pulling a disk from under a guest is as disruptive as a restart, so it takes the same permission."""
    listed = spec.disk_modes
    for name, disk in vm.attachments.items():
        managed = name in listed or name in earlier
        if managed and not disk.get("boot") and disk.get("mode") != listed.get(name):
            action = _detach(spec, vm, name)
            yield Change(f"disks.{name}", disk.get("mode"), listed.get(name), action, needs="restart")
    for name, mode in listed.items():
        if name not in vm.attachments:
            action = update(f"attach the disk {name} ({mode})", "attach_disk", attachment(spec, name))
            yield Change(f"disks.{name}", None, mode, needing(action, _part(spec, name)))
