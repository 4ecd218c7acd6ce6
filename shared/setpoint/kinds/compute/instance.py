"""The kind `gce_instance`."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from setpoint.kinds.compute import actions, creation, export, handover
from setpoint.kinds.compute.compare_disks import compare_disks
from setpoint.kinds.compute.compare_machine import compare_machine
from setpoint.kinds.compute.compare_network import compare_external_ip, compare_interface
from setpoint.kinds.compute.compare_settings import compare_settings
from setpoint.kinds.compute.images import DEFAULT_IMAGE, declared_image
from setpoint.kinds.compute.needs import needs
from setpoint.kinds.compute.paths import region_of
from setpoint.kinds.compute.permissions import PERMISSIONS
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.kinds.compute.vm import OUTPUTS, Vm
from setpoint.model.kind import Action, Change, Export, Handover, Json, Kind, Location, Observed, Power, Subject


class Instance(Kind[InstanceSpec]):
    name = "gce_instance"
    family = "compute"
    permissions = PERMISSIONS
    spec = InstanceSpec
    identity = ("project", "zone", "name")
    switches = ("discard_local_ssd",)
    live = (
        "labels",
        "metadata",
        "tags",
        "description",
        "external_ip",
        "ip_forward",
        "deletion_protection",
        "persistent_boot_disk",
        "disk_auto_delete",
        "discard_local_ssd",
    )
    masked = ("metadata",)
    secret_maps = ("metadata",)
    outputs = OUTPUTS
    aliases: ClassVar[Mapping[str, str]] = {"project_id": "project"}
    inherits = ("project", "zone")
    plural = "instance_names"
    powered = True
    scope_options = ("project", "location")
    columns = ("name", "zone", "status", "machine_type", "private_ip", "public_ip")
    highlights = ("status", "public_ip")

    def locate(self, spec: InstanceSpec) -> Location:
        return Location(f"{spec.project}/{spec.zone}", spec.name)

    def observe(self, raw: Json, memo: Json) -> Observed:
        return Vm(**raw).observed()

    def texts(self, observed: Observed, option: str) -> Mapping[str, str]:
        return Vm(**observed.raw).metadata

    def create(self, subject: Subject[InstanceSpec]) -> list[Action]:
        return [creation.create(subject)]

    def compare(self, subject: Subject[InstanceSpec], observed: Observed) -> list[Change]:
        # What needs a stop comes last, so that the VM is down no longer than it has to be.
        spec, vm = subject.spec, Vm(**observed.raw)
        changes = [
            *compare_settings(subject, vm),
            *compare_disks(subject, vm),
            *compare_external_ip(spec, vm),
            *compare_machine(spec, vm),
            *compare_interface(spec, vm),
        ]
        return actions.pooled(changes)

    def delete(self, subject: Subject[InstanceSpec], observed: Observed) -> list[Action]:
        return actions.delete(subject, Vm(**observed.raw))

    def hand_over(self, subject: Subject[InstanceSpec], observed: Observed) -> Handover:
        return handover.hand_over(subject, Vm(**observed.raw))

    def lasting(self, carried: Json) -> Json:
        return handover.lasting(carried)

    def export(self, observed: Observed) -> Export:
        return export.export(Vm(**observed.raw), observed.outputs)

    def power(self, subject: Subject[InstanceSpec], observed: Observed, want: Power) -> list[Action]:
        if observed.power == want:
            return []
        vm = Vm(**observed.raw)
        return [actions.start(vm) if want == "on" else actions.stop(subject.spec, vm)]

    def remember(self, spec: InstanceSpec, remembered: Json, moment: Literal["create", "update", "ready"]) -> Json:
        """The names of the keys, tags and disks that the file declares, and the image that it asked for."""
        declared = {
            "labels": spec.labels,
            "metadata": spec.metadata,
            "tags": spec.tags,
            "disks": spec.kept_disks,
        }
        earlier = remembered if moment == "update" else {}
        kept: Json = {option: sorted({*(names or ()), *earlier.get(option, ())}) for option, names in declared.items()}
        image = declared_image(spec)
        if moment == "create":
            kept["image"] = None if spec.disks else str(image or DEFAULT_IMAGE)
        else:
            kept["image"] = str(image) if image and moment == "ready" else remembered.get("image")
        return {option: value for option, value in kept.items() if value}

    def needs(self, spec: InstanceSpec) -> list[tuple[str, Location]]:
        return needs(spec)

    def uses(self, spec: InstanceSpec) -> list[tuple[str, str, bool]]:
        used = [
            ("disks", f"the disk {name} in {spec.project}/{spec.zone}", mode == "READ_WRITE")
            for name, mode in spec.disk_modes.items()
        ]
        if address := creation.reserved_address(spec):
            used.append(("external_ip", f"the address {address} in {spec.project}/{region_of(spec.zone)}", True))
        return used
