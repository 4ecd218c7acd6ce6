"""The options of `gce_instance`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from setpoint.kinds.compute import values
from setpoint.kinds.compute.paths import region_of
from setpoint.kinds.google_options import CREDENTIAL_OPTIONS, Labels, Name, Project
from setpoint.model.options.shapes import Also
from setpoint.model.options.values import CommaList, Options

Mode = Literal["READ_ONLY", "READ_WRITE"]


class Disk(Options):
    """An existing disk."""

    name: Name = Field(description="An existing disk in the VM's zone.")
    mode: Annotated[Mode, BeforeValidator(lambda mode: str(mode).upper())] | None = Field(
        None, description="`READ_WRITE` for the first disk, and `READ_ONLY` for the others, by default."
    )


class Accelerator(Options):
    refused: ClassVar[Mapping[str, str]] = {
        "accelerator_type": "write `type`",
        "accelerator_count": "write `count`",
    }

    type: Name = Field(description="Such as `nvidia-tesla-t4`.")
    count: Annotated[int, Field(ge=1, le=64)] = Field(1, description="How many; 1 by default.")


class Shielded(Options):
    secure_boot: bool | None = Field(None, description="Boot only signed software.")
    vtpm: bool | None = Field(None, description="Give it a virtual TPM.")
    integrity_monitoring: bool | None = Field(None, description="Check each boot against a baseline. Needs `vtpm`.")

    @model_validator(mode="after")
    def _monitoring_needs_vtpm(self) -> Self:
        if self.integrity_monitoring and self.vtpm is False:
            raise ValueError("`integrity_monitoring` needs `vtpm`; turn both on or both off")
        return self


def _named(disk: object) -> object:
    return {"name": disk} if isinstance(disk, str) else disk


def _all_or_none(value: object) -> object:
    if isinstance(value, dict):
        return value
    if str(value).lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("expected true, false, or a mapping of secure_boot, vtpm and integrity_monitoring")
    return dict.fromkeys(Shielded.model_fields, value)


class InstanceSpec(Options):
    """A check on two options sits on the later one, so that its message has a line."""

    refused: ClassVar[Mapping[str, str]] = CREDENTIAL_OPTIONS | {
        "base_name": "list the names under `instance_names`",
        "num_instances": "list the names under `instance_names`",
        "external_projects": "name the image's project with `image_project`",
        "internal_ip": "Google assigns the internal address. Other resources can refer to the output `private_ip`",
        "private_ip": "this is an output, and Google assigns it. Remove this",
        "public_ip": "this is an output; ask for an address with `external_ip`",
        "hostname": "Setpoint cannot set a custom hostname. Remove this",
        "scheduling": "of Compute Engine's scheduling settings, there are the options `spot` and `preemptible`",
        # Ansible means the caller's scopes by this word, while gcloud and Terraform mean the VM's.
        "scopes": "for the VM's access scopes, write `service_account_permissions`. "
        f"If you mean those that Setpoint signs in with, {CREDENTIAL_OPTIONS['scopes']}",
        "network_tags": "write `tags`",
        "disk_size_gb": "write `disk_size`",
    }

    name: Name = Field(description="The VM's name; the key by default.")
    project: Project = Field(description="The project's id; the stack's by default.")
    zone: values.Zone = Field(description="Such as `europe-west1-b`; the stack's by default.")
    machine_type: values.MachineType | None = Field(
        None, description="Such as `e2-small` or `n2-custom-2-8192`; `e2-medium` by default."
    )
    description: Annotated[str, Field(max_length=2048)] | None = Field(None, description="Free text.")
    labels: Labels | None = Field(None, description="Labels that others added survive.")
    metadata: values.Metadata | None = Field(
        None, description="Text may hold JSON or a Python dict. Others' keys survive, and values are never shown."
    )
    tags: values.Tags | None = Field(None, description="Network tags. Those that others added survive.")

    disks: Annotated[list[Annotated[Disk, BeforeValidator(_named), Also(str)]], CommaList] | None = Field(
        None, description="Existing disks, by name or as blocks. The first boots the VM."
    )
    image: values.ImageName | None = Field(
        None, description="An image or a family, by name or URL; `debian-13` by default."
    )
    image_family: Name | None = Field(None, description="A family, in place of `image`.")
    image_project: Project | None = Field(None, description="The project of the image or family.")
    disk_size: Annotated[int, Field(ge=1, le=65536)] | None = Field(
        None, description="The boot disk's size in GB; the image's by default."
    )
    disk_type: Name | None = Field(None, description="The boot disk's type, such as `pd-balanced` or `pd-ssd`.")
    persistent_boot_disk: bool | None = Field(None, description="`true`: the boot disk outlives the VM.")
    disk_auto_delete: bool | None = Field(
        None, description="Whether the boot disk goes with the VM. It does, unless persistent or listed."
    )
    discard_local_ssd: bool | None = Field(
        None, description="`true` lets a VM with local SSD stop, which loses that data."
    )

    network: values.Network | None = Field(None, description="A name, or a URL for a Shared VPC; `default` by default.")
    subnetwork: values.Subnetwork | None = Field(None, description="A name, or a URL for a Shared VPC.")
    external_ip: values.ExternalIp | None = Field(
        None, description="`ephemeral` (default), `none` (also `no`, `false`), or a reserved address or its name."
    )
    ip_forward: bool | None = Field(None, description="`true`: it may route packets that are not its own.")

    service_account: values.Account | None = Field(
        None, description="An email address, `default` or `none`. Omitted: `default` if there are permissions."
    )
    service_account_permissions: values.Scopes | None = Field(
        None, description="Scope aliases or URLs; `cloud-platform` by default, if there is an account."
    )
    service_account_email: values.Account | None = Field(
        None, description="As `service_account`, but only beside `service_account_permissions`."
    )

    preemptible: bool | None = Field(None, description="`true`: Google may stop it, and does after 24 hours.")
    spot: bool | None = Field(None, description="`true`: a Spot VM, which is also preemptible.")
    accelerators: list[Accelerator] | None = Field(None, description="GPUs to attach.")
    shielded_vm: Annotated[Shielded, BeforeValidator(_all_or_none), Also(bool)] | None = Field(
        None, description="Shielded VM settings. A boolean sets all three."
    )
    deletion_protection: bool | None = Field(
        None, description="While it is on, a deletion or replacement is `blocked`."
    )

    @property
    def account(self) -> str | None:
        return self.service_account or self.service_account_email

    @property
    def disk_modes(self) -> dict[str, Mode]:
        """The listed disks, the boot disk first."""
        return {
            disk.name: disk.mode or ("READ_ONLY" if index else "READ_WRITE")
            for index, disk in enumerate(self.disks or ())
        }

    @property
    def kept_disks(self) -> list[str]:
        """The listed disks that outlive the VM."""
        return list(self.disk_modes)[1 if self.disk_auto_delete else 0 :]

    @property
    def boot_auto_delete(self) -> bool | None:
        """Whether the file says that the boot disk goes with the VM."""
        if self.disk_auto_delete is not None or self.persistent_boot_disk is None:
            return self.disk_auto_delete
        if self.persistent_boot_disk:
            return False
        return None if self.disks else True

    @property
    def reuses_boot_disk(self) -> bool:
        """Whether the boot disk is left behind for the stack's next VM of this name."""
        return bool(self.persistent_boot_disk and not self.disks and not self.disk_auto_delete)

    def zonal(self, collection: str, name: str) -> str:
        return f"projects/{self.project}/zones/{self.zone}/{collection}/{name}"

    @model_validator(mode="before")
    @classmethod
    def _keep_empty_external_ip(cls, options: object) -> object:
        # Taken as omitted, `external_ip: null` would give a public address to a VM meant to have none.
        if isinstance(options, dict) and options.get("external_ip", "") is None:
            return options | {"external_ip": ""}
        return options

    @field_validator("disks")
    @classmethod
    def _check_disks(cls, disks: list[Disk]) -> list[Disk]:
        if disks and disks[0].mode == "READ_ONLY":
            raise ValueError("the first disk boots the VM, so it must be READ_WRITE")
        if len({disk.name for disk in disks}) < len(disks):
            raise ValueError("a disk is listed twice")
        return disks

    @field_validator("image", "image_family", "image_project", "disk_type")
    @classmethod
    def _needs_new_boot_disk(cls, value: str, info: ValidationInfo) -> str:
        if info.data.get("disks"):
            raise ValueError("this is for a new boot disk, but the VM boots from the first of `disks`; remove it")
        return value

    @field_validator("image_family")
    @classmethod
    def _one_image(cls, family: str, info: ValidationInfo) -> str:
        if info.data.get("image"):
            raise ValueError("write `image` or `image_family`, not both")
        return family

    @field_validator("image_project")
    @classmethod
    def _project_of_an_image(cls, project: str, info: ValidationInfo) -> str:
        if (info.data.get("image") or "").startswith("projects/"):
            raise ValueError("the URL in `image` already names a project; remove this")
        return project

    @field_validator("subnetwork")
    @classmethod
    def _in_the_region(cls, subnetwork: str, info: ValidationInfo) -> str:
        region = region_of(info.data.get("zone", ""))
        if region and "/" in subnetwork and f"regions/{region}/" not in subnetwork:
            raise ValueError(f"the subnetwork must be in the zone's region, {region}")
        return subnetwork

    @field_validator("service_account_permissions")
    @classmethod
    def _scopes_need_an_account(cls, scopes: list[str], info: ValidationInfo) -> list[str]:
        if scopes and info.data.get("service_account") == values.NONE:
            raise ValueError("`service_account: none` takes no permissions; remove one of the two")
        return sorted(set(scopes))

    @field_validator("service_account_email")
    @classmethod
    def _not_the_caller(cls, email: str, info: ValidationInfo) -> str:
        if not info.data.get("service_account_permissions", True):
            raise ValueError(
                "without `service_account_permissions` this names the caller, and Setpoint calls with "
                "Application Default Credentials. Remove it, or write `service_account` for the VM's account"
            )
        if info.data.get("service_account") not in (None, email):
            raise ValueError("this and `service_account` name different accounts; keep `service_account`")
        return email

    @field_validator("spot")
    @classmethod
    def _spot_is_preemptible(cls, spot: bool, info: ValidationInfo) -> bool:
        if spot and info.data.get("preemptible") is False:
            raise ValueError("a Spot VM is always preemptible; remove `preemptible: false`")
        return spot

    @field_validator("accelerators")
    @classmethod
    def _not_on_e2(cls, accelerators: list[Accelerator], info: ValidationInfo) -> list[Accelerator]:
        if accelerators and (info.data.get("machine_type") or "").startswith("e2-"):
            raise ValueError("E2 machines take no accelerators; use a `machine_type` such as n1-standard-4")
        return accelerators
