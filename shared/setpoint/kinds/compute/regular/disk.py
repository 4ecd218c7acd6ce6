"""The kind `gce_disk`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from setpoint.kinds.compute.images import PUBLIC_PROJECTS, named_image
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.regular.base import Regular, update
from setpoint.kinds.compute.regular.options import FIXED, Description, Reference, Takes, ZonalSpec, link
from setpoint.kinds.compute.values import ImageName
from setpoint.kinds.google_options import Labels, Name
from setpoint.model.errors import Lacking
from setpoint.model.kind import Change, Json, Observed, Subject
from setpoint.model.options.values import Options

_NUMBERS = ("size_gb", "provisioned_iops", "physical_block_size_bytes")
_SIZES = ("size_gb", "source_image", "source_snapshot")
_SOURCE = Takes("edit", carried=False)
_Snapshot = Annotated[Reference, link("snapshots", "global")]


class EncryptionKey(Options):
    refused: ClassVar[Mapping[str, str]] = {"raw_key": "a manifest holds no keys; use `kms_key_name`"}

    kms_key_name: str = Field(description="The key, as `projects/P/locations/L/keyRings/R/cryptoKeys/K`.")


class DiskSpec(ZonalSpec):
    size_gb: Annotated[int | None, FIXED] = Field(None, ge=1, le=65536, description="It can grow in place.")
    type: Annotated[Annotated[Name, BeforeValidator(lambda text: name_of(str(text)))] | None, FIXED] = Field(
        None, description="Such as pd-balanced."
    )
    source_image: Annotated[ImageName | None, _SOURCE] = Field(
        None, description="An image or a family to make it from."
    )
    source_snapshot: Annotated[_Snapshot | None, _SOURCE] = Field(None, description="A snapshot to make it from.")
    licenses: Annotated[list[Reference] | None, _SOURCE] = Field(None, description="The paths of licences.")
    provisioned_iops: Annotated[int | None, Takes("recreate", carried=False)] = Field(
        None, ge=1, description="For types that have it."
    )
    physical_block_size_bytes: Annotated[int | None, FIXED] = Field(None, description="4096 by default.")
    disk_encryption_key: Annotated[EncryptionKey | None, FIXED] = Field(None, description="A key in Cloud KMS.")
    description: Annotated[Description | None, FIXED] = Field(None, description="Free text.")
    labels: Labels | None = Field(None, description="Others' labels stay.")


class Disk(Regular[DiskSpec]):
    name = "gce_disk"
    spec = DiskSpec
    collection = "disks"
    calls = ("disks.resize", "disks.setLabels", "images.useReadOnly", "snapshots.get", "snapshots.useReadOnly")
    marked_by_label = True
    public_projects = PUBLIC_PROJECTS
    columns = ("name", "zone", "size_gb", "type")
    referred_as = ("disks",)

    def reported(self, raw: Json) -> Json:
        live = super().reported(raw)
        # Google reports the key's version, and gives large numbers as text.
        key = raw.get("diskEncryptionKey", {}).get("kmsKeyName", "").partition("/cryptoKeyVersions/")[0]
        numbers = {option: int(live[option]) for option in _NUMBERS if live[option]}
        return (
            live
            | numbers
            | {"type": name_of(raw.get("type", "")), "disk_encryption_key": {"kms_key_name": key} if key else None}
        )

    def body(self, spec: DiskSpec, settings: Json) -> Json:
        if settings.keys().isdisjoint(_SIZES):
            raise Lacking(f"it does not exist, and creating it needs `{'` or `'.join(_SIZES)}`", *_SIZES)
        links = {"type": spec.path(settings.get("type", "pd-balanced"), f"zones/{spec.zone}/diskTypes")}
        links |= (
            {"source_snapshot": spec.path(spec.source_snapshot, "global/snapshots")} if spec.source_snapshot else {}
        )
        body = super().body(spec, settings | links)
        return body | (
            {"sourceImage": named_image(spec.source_image, spec.project).candidates(spec.project)}
            if spec.source_image
            else {}
        )

    def change(self, subject: Subject[DiskSpec], observed: Observed, change: Change, whole: Any) -> Change:
        if change.field == "size_gb" and whole > change.old:
            return replace(change, how="live", action=update(f"grow it to {whole} GB", "resize", {"sizeGb": whole}))
        if change.field == "provisioned_iops":
            return replace(
                change, how="never", advice="set it with `gcloud compute disks update`, which keeps the data"
            )
        return change

    def loses(self, observed: Observed) -> tuple[str, ...]:
        return (f"all data on the disk {observed.raw['name']}",)

    def belongs_to(self, observed: Observed) -> str | None:
        if "goog-gke-volume" in observed.raw.get("labels", {}):
            return "GKE"
        return (
            "the VM that boots from it" if observed.raw["name"] in map(name_of, observed.raw.get("users", ())) else None
        )
