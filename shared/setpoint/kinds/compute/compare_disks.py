"""Differences in the boot disk."""

from collections.abc import Iterator

from setpoint.kinds.compute.actions import grow, is_needed_elsewhere, set_auto_delete
from setpoint.kinds.compute.compare_data_disks import compare_data_disks
from setpoint.kinds.compute.images import declared_image, last_declared
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.kinds.compute.vm import Vm, kms_key_of
from setpoint.model.kind import Change, Subject


def compare_disks(subject: Subject[InstanceSpec], vm: Vm) -> Iterator[Change]:
    spec = subject.spec
    if spec.declared_boot_name not in (None, vm.boot_name):
        yield Change("disks.boot", vm.boot_name, spec.declared_boot_name, how="recreate")
        return
    yield from _auto_delete(subject, vm)
    yield from _image(spec, last_declared(subject), vm)
    yield from _size_and_type(spec, vm)
    yield from _attachment(spec, vm)
    yield from compare_data_disks(subject, vm)


def _auto_deletes(vm: Vm) -> bool:
    return bool(vm.boot_name and vm.attachments[vm.boot_name].get("autoDelete"))


def _auto_delete(subject: Subject[InstanceSpec], vm: Vm) -> Iterator[Change]:
    spec = subject.spec
    # With the flag on, deleting the VM by hand would take the disk from its `gce_disk`.
    live = _auto_deletes(vm)
    wanted = spec.boot_auto_delete and not is_needed_elsewhere(subject, vm, vm.boot_name or "")
    if wanted is None or wanted == live or vm.boot_name is None:
        return
    action = set_auto_delete(vm, vm.boot_name, wanted)
    if spec.disk_auto_delete is None:
        yield Change("persistent_boot_disk", not live, not wanted, action)
    else:
        yield Change("disk_auto_delete", live, wanted, action)


def _new_boot_disk(spec: InstanceSpec, vm: Vm, field: str, old: object, new: object) -> Change:
    """Recreating the VM makes a new boot disk only if the present one goes with it."""
    if spec.boot_source:
        advice = f"this takes a new boot disk, and {vm.boot_name} is listed under `disks`; list another one first"
    elif spec.boot_auto_delete is False or not _auto_deletes(vm):
        flag = "auto_delete" if spec.boot_entry else "disk_auto_delete"
        advice = (
            f"this takes a new boot disk, and the disk {vm.boot_name} would outlive the VM. To give up "
            f"its data, undo this edit, apply `{flag}: true`, and then make the edit again"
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
        yield Change("disk_size", size, spec.disk_size, grow(disk, spec.disk_size))


def _attachment(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    entry = spec.boot_entry
    if entry is None or vm.boot_name is None:
        return
    attached = vm.attachments[vm.boot_name]
    if entry.kms_key not in (None, kms_key_of(attached)):
        yield _new_boot_disk(spec, vm, "disks.boot.kms_key_name", kms_key_of(attached), entry.kms_key)
    for option, key, wanted in (
        ("device_name", "deviceName", entry.device_name),
        ("interface", "interface", entry.interface),
    ):
        if wanted not in (None, attached.get(key)):
            yield Change(f"disks.boot.{option}", attached.get(key), wanted, how="recreate")
