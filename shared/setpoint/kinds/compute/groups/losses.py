"""What a stop of a managed instance group deletes, in words for the plan."""

from setpoint.kinds.compute.groups.live import Group
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.disk_phrases import local_ssds_of, sized
from setpoint.model.kind import Json


def lost_at_stop(group: Group) -> tuple[str, ...]:
    vms = {0: "any VMs that it has by then", 1: "its VM"}.get(group.size, f"its {group.size:,} VMs")
    disks: list[str] = []
    for link in group.template_links:
        if template := group.templates.get(link):
            disks += _deleted_disks(template)
        else:
            why = f"Setpoint could not read the template {name_of(link)} to list them"
            disks.append(f"local SSDs and auto-delete disks ({why})")
    for selection in group.instance_selections:
        for machine_type in selection.get("machineTypes", ()):
            disks += _deleted_disks({"machineType": machine_type, "disks": selection.get("disks", ())})
    return (vms, *(f"each VM's {disk}" for disk in dict.fromkeys(disks)))


def _deleted_disks(properties: Json) -> list[str]:
    """The disks that Google deletes together with a VM that has these properties."""
    disks = properties.get("disks", ())
    deleted = [_title(disk) for disk in disks if disk.get("autoDelete") and disk.get("type") != "SCRATCH"]
    ssd_count = sum(disk.get("type") == "SCRATCH" for disk in disks)
    ssds = local_ssds_of(name_of(properties.get("machineType", "")), ssd_count)
    return [*deleted, ssds] if ssds else deleted


def _title(disk: Json) -> str:
    parameters = disk.get("initializeParams", {})
    name = parameters.get("diskName") or name_of(disk.get("source", "")) or disk.get("deviceName")
    title = "boot disk" if disk.get("boot") else f"disk {name}" if name else "data disk"
    return sized(title, parameters.get("diskSizeGb") or disk.get("diskSizeGb"))
