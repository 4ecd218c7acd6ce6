"""The request that creates a VM. Defaults apply here and nowhere else."""

from setpoint.kinds.compute.carried import completed, fit
from setpoint.kinds.compute.images import DEFAULT_IMAGE, declared_image, parse_image
from setpoint.kinds.compute.machines import DEFAULT_MACHINE_TYPE, scheduling, series_of
from setpoint.kinds.compute.paths import complete, region_of
from setpoint.kinds.compute.scopes import CLOUD_PLATFORM
from setpoint.kinds.compute.spec import Accelerator, InstanceSpec, Shielded
from setpoint.kinds.compute.values import DEFAULT_ACCOUNT, EPHEMERAL, NONE
from setpoint.kinds.compute.vm import SHIELDED_FIELDS
from setpoint.model.errors import Refusal
from setpoint.model.kind import MARK_LABEL, Action, Json, Subject

STACK_LABEL = "setpoint-stack"
"""On a persistent boot disk: the stack that may boot from it again."""

ACCESS_CONFIG = {"name": "External NAT", "type": "ONE_TO_ONE_NAT"}

_BOOT_DEVICE = "persistent-disk-0"


def create(subject: Subject[InstanceSpec]) -> Action:
    """The image, a leftover boot disk and a reserved address are looked up when it is sent."""
    carried, _ = fit(subject.carried, subject.spec)
    spec = completed(subject.spec, carried)
    if "accelerators" in carried:
        spec = spec.model_copy(update={"accelerators": [Accelerator(**card) for card in carried["accelerators"]]})
    body = _body(subject, spec, carried)
    args: Json = {
        "body": body,
        "address": reserved_address(spec),
        "parts": _parts(body),
        "replaces": carried.get("replaces", {}),
    }
    if spec.disks:
        origin = f"the disk {spec.disks[0].name}"
    else:
        origin, source = _image(spec, carried)
        args |= source | {"may_grow": "disk_size" in carried}
        if spec.persistent_boot_disk:
            args["reuse"] = {"stack": subject.stack, "adopt": subject.adopt}
            origin += f", or reuse the boot disk {spec.name} if it was left behind"
    machine = "the same machine type" if "machine_type" in carried else spec.machine_type or DEFAULT_MACHINE_TYPE
    memo = {"image": carried["image"]["declared"]} if "image" in carried else {}
    return Action("create", f"create {machine} from {origin}", "insert", args, mark=subject.mark, memo=memo)


def _image(spec: InstanceSpec, carried: Json) -> tuple[str, Json]:
    """Words for the plan, and the arguments that say where to look for it."""
    if image := declared_image(spec):
        return str(image), {"images": image.candidates(spec.project)}
    if spec.image_project:
        raise Refusal("`image_project` names no image by itself; add `image` or `image_family`")
    if "image" not in carried:
        return DEFAULT_IMAGE.name, {"images": DEFAULT_IMAGE.candidates(spec.project)}
    # If the very image has been withdrawn, what the file last asked for may still exist, as a family does.
    declared = carried["image"]["declared"]
    fallback = parse_image(declared).candidates(spec.project) if declared else []
    return "the same image", {"images": fallback, "inherited_image": carried["image"]["source"]}


def _body(subject: Subject[InstanceSpec], spec: InstanceSpec, carried: Json) -> Json:
    machine_type = spec.machine_type or DEFAULT_MACHINE_TYPE
    account = service_account(spec, carried.get("account", {}))
    shielded = carried.get("shielded", {}) | (shielded_config(spec.shielded_vm) if spec.shielded_vm else {})
    body = {
        "name": spec.name,
        "description": spec.description,
        "hostname": carried.get("hostname"),
        "machineType": spec.zonal("machineTypes", machine_type),
        "minCpuPlatform": carried.get("min_cpu_platform"),
        "labels": (spec.labels or {}) | {MARK_LABEL: subject.mark},
        "metadata": {"items": metadata_items(spec.metadata)} if spec.metadata else None,
        "tags": {"items": spec.tags} if spec.tags else None,
        "disks": _disks(subject.stack, spec, carried),
        "networkInterfaces": _interfaces(spec, carried),
        "canIpForward": spec.ip_forward,
        "serviceAccounts": [account] if account else None,
        "scheduling": _scheduling(spec, machine_type, carried),
        "guestAccelerators": accelerators(spec),
        "shieldedInstanceConfig": shielded or None,
        "deletionProtection": spec.deletion_protection,
    }
    return _declared(body)


def _parts(body: Json) -> list[Json]:
    """What the request names, in the form that `Rehearsal` checks."""
    types = [body["machineType"], body["disks"][0].get("initializeParams", {}).get("diskType")]
    types += (card["acceleratorType"] for card in body["guestAccelerators"])
    interfaces = ({key: one.get(key) for key in ("network", "subnetwork")} for one in body["networkInterfaces"])
    return [
        *({"type": path} for path in types if path),
        *({"interface": paths} for paths in interfaces),
        *({"disk": disk["source"], "mode": disk["mode"]} for disk in body["disks"] if "source" in disk),
    ]


def _scheduling(spec: InstanceSpec, machine_type: str, carried: Json) -> Json:
    old = carried.get("scheduling", {})
    spot = bool(spec.spot or old.get("provisioningModel") == "SPOT")
    preemptible = bool(spec.preemptible or old.get("preemptible"))
    usual = scheduling(machine_type, spot=spot, preemptible=preemptible, tied_to_host=bool(spec.accelerators))
    policy: Json = usual | old | _declared({"nodeAffinities": carried.get("node_affinities")})
    # Only a VM that can migrate, and is no E2, has a choice of maintenance policy.
    if usual["onHostMaintenance"] == "TERMINATE" or series_of(machine_type) == "e2":
        policy["onHostMaintenance"] = usual["onHostMaintenance"]
    return policy


def _interfaces(spec: InstanceSpec, carried: Json) -> list[Json]:
    default = {"network": complete("default", spec.project, "global/networks")}
    config = ACCESS_CONFIG | _declared({"networkTier": carried.get("network_tier")})
    first = carried.get("interface") or network_paths(spec) or default
    wanted = [first | {"public": spec.external_ip != NONE}, *carried.get("other_interfaces", ())]
    return [
        _declared({key: one.get(key) for key in ("network", "subnetwork")} | {"nicType": carried.get("nic_type")})
        | {"accessConfigs": [config] if one["public"] else []}
        for one in wanted
    ]


def _disks(stack: str, spec: InstanceSpec, carried: Json) -> list[Json]:
    listed = [attachment(spec, name) for name in spec.disk_modes]
    if listed:
        disks = [listed[0] | {"boot": True, "autoDelete": bool(spec.disk_auto_delete)}]
    else:
        disks = [_new_boot_disk(stack, spec, carried)]
    devices = carried.get("devices", {})
    others = [disk | {"deviceName": devices.get(disk["deviceName"], disk["deviceName"])} for disk in listed[1:]]
    taken = {disks[0].get("deviceName", _BOOT_DEVICE)}
    for disk in (*others, *carried.get("disks", ())):
        # Google refuses a device name twice, and makes one up for a disk that has none.
        device = None if disk["deviceName"] in taken else disk["deviceName"]
        disks.append(_declared(disk | {"type": "PERSISTENT", "deviceName": device}))
        taken.add(disk["deviceName"])
    return disks


def _new_boot_disk(stack: str, spec: InstanceSpec, carried: Json) -> Json:
    parameters = {
        "diskName": spec.name,
        "diskSizeGb": spec.disk_size,
        "diskType": spec.zonal("diskTypes", spec.disk_type) if spec.disk_type else None,
        "labels": {STACK_LABEL: stack} if spec.persistent_boot_disk else None,
    }
    disk = {
        "boot": True,
        "type": "PERSISTENT",
        "mode": "READ_WRITE",
        "autoDelete": spec.boot_auto_delete is not False,
        "initializeParams": _declared(parameters),
        "diskEncryptionKey": {"kmsKeyName": carried["kms_key"]} if "kms_key" in carried else None,
    }
    return _declared(disk)


def _declared(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def attachment(spec: InstanceSpec, name: str) -> Json:
    return {
        "source": spec.zonal("disks", name),
        "deviceName": name,
        "type": "PERSISTENT",
        "mode": spec.disk_modes[name],
        "autoDelete": False,
    }


def metadata_items(metadata: dict[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in metadata.items()]


def network_paths(spec: InstanceSpec) -> Json:
    """Google works out either one from the other."""
    paths = {}
    if spec.network:
        paths["network"] = complete(spec.network, spec.project, "global/networks")
    if spec.subnetwork:
        collection = f"regions/{region_of(spec.zone)}/subnetworks"
        paths["subnetwork"] = complete(spec.subnetwork, spec.project, collection)
    return paths


def reserved_address(spec: InstanceSpec) -> str | None:
    return None if spec.external_ip in (NONE, EPHEMERAL) else spec.external_ip


def service_account(spec: InstanceSpec, live: Json) -> Json:
    """The account and scopes that the VM should have; empty for none. What the file omits stays `live`."""
    scopes = spec.service_account_permissions
    email = spec.account or live.get("email") or (DEFAULT_ACCOUNT if scopes else NONE)
    if email == NONE:
        return {}
    if scopes is None:
        scopes = live.get("scopes", []) if live else [CLOUD_PLATFORM]
    return {"email": email, "scopes": scopes}


def accelerators(spec: InstanceSpec) -> list[Json]:
    return [
        {"acceleratorType": spec.zonal("acceleratorTypes", each.type), "acceleratorCount": each.count}
        for each in spec.accelerators or ()
    ]


def shielded_config(shielded: Shielded) -> Json:
    declared = shielded.model_dump(exclude_none=True)
    # Google refuses integrity monitoring without a vTPM, so either one can settle the other.
    if shielded.vtpm is False:
        declared["integrity_monitoring"] = False
    if shielded.integrity_monitoring:
        declared["vtpm"] = True
    return {SHIELDED_FIELDS[option]: value for option, value in declared.items()}
