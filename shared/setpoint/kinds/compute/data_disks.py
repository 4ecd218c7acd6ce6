"""The requests that attach a VM's data disks, and that make those which it brings with it."""

from collections.abc import Iterable

from setpoint.kinds.compute.images import named_image
from setpoint.kinds.compute.parts import DataDisk
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.model.kind import Json, Subject

STACK_LABEL = "setpoint-stack"
"""On a persistent boot disk, and on a data disk that was made with a VM: the stack that may use it again."""
_ROLE = {"setpoint-disk": "data"}
_RESOURCE_FIELDS = {"diskName": "name", "diskSizeGb": "sizeGb", "diskType": "type"}


def was_made_by(stacks: Iterable[str], disk: Json) -> bool:
    """Whether one of the stacks made the disk as a VM's data disk. No other data disk is ever deleted with a VM."""
    return any(disk.get("labels", {}).items() >= _labels(stack).items() for stack in stacks)


def _labels(stack: str) -> dict[str, str]:
    return {STACK_LABEL: stack} | _ROLE


def attachment(disk: DataDisk) -> Json:
    fields = {"source": disk.path, "deviceName": disk.device_name or disk.name, "type": "PERSISTENT", "mode": disk.mode}
    return fields | {"autoDelete": bool(disk.auto_delete)} | declared({"interface": disk.interface})


def recipes(subject: Subject[InstanceSpec], spec: InstanceSpec, disks: list[DataDisk]) -> dict[str, Json]:
    """By path, how to make each of these that the file describes. Whether it exists is looked up when it is sent."""
    return {
        disk.path: {
            "stacks": subject.stacks,
            "images": named_image(new.source_image, spec.project).candidates(spec.project) if new.source_image else [],
            "key": key_field(disk.kms_key),
            "parameters": declared(
                {
                    "diskName": disk.name,
                    "diskSizeGb": new.disk_size_gb,
                    "diskType": new.disk_type and spec.zonal("diskTypes", new.disk_type),
                    "replicaZones": new.replica_zones
                    and [f"projects/{spec.project}/zones/{zone}" for zone in new.replica_zones],
                    "labels": _labels(subject.stack),
                }
            ),
        }
        for disk in disks
        if (new := disk.new)
    }


def as_resource(path: str, parameters: Json) -> Json:
    """The body that makes the same disk by itself, for a VM that exists already."""
    body = {_RESOURCE_FIELDS.get(key, key): value for key, value in parameters.items()}
    if "type" in body:
        # The type of a regional disk is regional too.
        body["type"] = f"{path.rsplit('/', 2)[0]}/diskTypes/{body['type'].rpartition('/')[2]}"
    return body


def in_words(disk: DataDisk) -> str:
    size = f"{disk.new.disk_size_gb} GB" if disk.new and disk.new.disk_size_gb else "of the default size"
    return f"the disk {disk.name} ({size})"


def key_field(kms_key: str | None) -> Json:
    return {"diskEncryptionKey": {"kmsKeyName": kms_key}} if kms_key else {}


def declared(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
