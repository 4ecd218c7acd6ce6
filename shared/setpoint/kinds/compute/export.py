"""The options that declare a VM as it is."""

from setpoint.kinds.compute.paths import name_of, path_of, project_of
from setpoint.kinds.compute.scopes import scope_alias
from setpoint.kinds.compute.values import EPHEMERAL, NONE
from setpoint.kinds.compute.vm import SHIELDED_FIELDS, Vm
from setpoint.kinds.google_options import users_labels
from setpoint.model.errors import Refusal
from setpoint.model.kind import Export, Json


def export(vm: Vm, outputs: Json) -> Export:
    if vm.in_managed_group:
        raise Refusal("it belongs to a managed instance group")
    project, shielded = outputs["project"], vm.instance.get("shieldedInstanceConfig")
    options = {
        **{name: outputs[name] for name in ("name", "project", "zone", "description", "machine_type")},
        **_disks(vm, outputs),
        "network": _nearest(vm.interface.get("network", ""), project),
        "subnetwork": _nearest(vm.interface.get("subnetwork", ""), project),
        "external_ip": (vm.address_name or EPHEMERAL) if vm.access_config else NONE,
        "ip_forward": vm.instance.get("canIpForward"),
        "tags": vm.tags,
        "labels": users_labels(vm.labels),
        "service_account": outputs["service_account"],
        "service_account_permissions": sorted(map(scope_alias, vm.account.get("scopes", ()))),
        "spot": vm.spot,
        "preemptible": vm.preemptible and not vm.spot,
        "accelerators": [
            {"type": name_of(card["acceleratorType"]), "count": card["acceleratorCount"]}
            for card in vm.instance.get("guestAccelerators", ())
        ],
        "shielded_vm": shielded and {option: bool(shielded.get(key)) for option, key in SHIELDED_FIELDS.items()},
        "deletion_protection": outputs["deletion_protection"],
    }
    omitted = {
        f"metadata, which may hold secrets ({', '.join(vm.metadata)})": bool(vm.metadata),
        "network interfaces after the first": len(vm.instance.get("networkInterfaces", ())) > 1,
        "local SSDs": vm.has_local_ssd,
        "regional disks": len(_zonal_disks(vm)) < len(vm.attachments),
    }
    notes = [f"Left out: {what}" for what, there in omitted.items() if there]
    return Export({name: value for name, value in options.items() if value}, notes)


def _zonal_disks(vm: Vm) -> dict[str, Json]:
    return {name: disk for name, disk in vm.attachments.items() if "/zones/" in disk["source"]}


def _disks(vm: Vm, outputs: Json) -> Json:
    disks = _zonal_disks(vm)
    if vm.boot_name not in disks:
        return {}
    goes_with_it = bool(disks.pop(vm.boot_name).get("autoDelete"))
    image = (vm.boot_disk or {}).get("sourceImage")
    if image and not disks and vm.boot_name == outputs["name"]:
        made = {"image": path_of(image), "disk_size": outputs["disk_size"], "disk_type": outputs["disk_type"]}
        return made | {"persistent_boot_disk": not goes_with_it}
    others = ({"name": name, "mode": disk.get("mode")} for name, disk in disks.items())
    return {"disks": [vm.boot_name, *others], "disk_auto_delete": goes_with_it}


def _nearest(url: str, project: str) -> str:
    """A bare name, except in a Shared VPC."""
    return name_of(url) if project_of(url) == project else path_of(url)
