"""The request that creates a VM. Defaults apply here and nowhere else."""

from setpoint.kinds.compute.images import DEFAULT_IMAGE, declared_image
from setpoint.kinds.compute.machines import DEFAULT_MACHINE_TYPE, scheduling
from setpoint.kinds.compute.paths import complete, region_of
from setpoint.kinds.compute.scopes import CLOUD_PLATFORM
from setpoint.kinds.compute.spec import InstanceSpec, Shielded
from setpoint.kinds.compute.values import DEFAULT_ACCOUNT, EPHEMERAL, NONE
from setpoint.kinds.compute.vm import SHIELDED_FIELDS
from setpoint.model.errors import Refusal
from setpoint.model.kind import MARK_LABEL, Action, Json, Subject

STACK_LABEL = "setpoint-stack"
"""On a persistent boot disk: the stack that may boot from it again."""

ACCESS_CONFIG = {"name": "External NAT", "type": "ONE_TO_ONE_NAT"}


def create(subject: Subject[InstanceSpec]) -> Action:
    """The image, a leftover boot disk and a reserved address are looked up when it is sent."""
    spec = subject.spec
    machine_type = spec.machine_type or DEFAULT_MACHINE_TYPE
    args: Json = {"body": _body(subject, machine_type), "address": reserved_address(spec)}
    if spec.disks:
        origin = f"the disk {spec.disks[0].name}"
    else:
        image = declared_image(spec) or DEFAULT_IMAGE
        if spec.image_project and image is DEFAULT_IMAGE:
            raise Refusal("`image_project` names no image by itself; add `image` or `image_family`")
        args["images"] = image.candidates(spec.project)
        origin = image.name if image is DEFAULT_IMAGE else str(image)
        if spec.persistent_boot_disk:
            args["reuse"] = {"stack": subject.stack, "adopt": subject.adopt}
            origin += f", or reuse the boot disk {spec.name} if it was left behind"
    return Action("create", f"create {machine_type} from {origin}", "insert", args, mark=subject.mark)


def _body(subject: Subject[InstanceSpec], machine_type: str) -> Json:
    spec = subject.spec
    interface = network_paths(spec) or {"network": complete("default", spec.project, "global/networks")}
    account = service_account(spec, {})
    body = {
        "name": spec.name,
        "description": spec.description,
        "machineType": spec.zonal("machineTypes", machine_type),
        "labels": (spec.labels or {}) | {MARK_LABEL: subject.mark},
        "metadata": {"items": metadata_items(spec.metadata)} if spec.metadata else None,
        "tags": {"items": spec.tags} if spec.tags else None,
        "disks": _listed_disks(spec) or [_new_boot_disk(subject)],
        "networkInterfaces": [interface | {"accessConfigs": [] if spec.external_ip == NONE else [ACCESS_CONFIG]}],
        "canIpForward": spec.ip_forward,
        "serviceAccounts": [account] if account else None,
        "scheduling": scheduling(
            machine_type,
            spot=bool(spec.spot),
            preemptible=bool(spec.preemptible),
            accelerated=bool(spec.accelerators),
        ),
        "guestAccelerators": accelerators(spec),
        "shieldedInstanceConfig": shielded_config(spec.shielded_vm) if spec.shielded_vm else None,
        "deletionProtection": spec.deletion_protection,
    }
    return _declared(body)


def _new_boot_disk(subject: Subject[InstanceSpec]) -> Json:
    spec = subject.spec
    parameters = {
        "diskName": spec.name,
        "diskSizeGb": spec.disk_size,
        "diskType": spec.zonal("diskTypes", spec.disk_type) if spec.disk_type else None,
        "labels": {STACK_LABEL: subject.stack} if spec.persistent_boot_disk else None,
    }
    return {
        "boot": True,
        "type": "PERSISTENT",
        "mode": "READ_WRITE",
        "autoDelete": spec.boot_auto_delete is not False,
        "initializeParams": _declared(parameters),
    }


def _listed_disks(spec: InstanceSpec) -> list[Json]:
    disks = [attachment(spec, name) for name in spec.disk_modes]
    if disks:
        disks[0] |= {"boot": True, "autoDelete": bool(spec.disk_auto_delete)}
    return disks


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
