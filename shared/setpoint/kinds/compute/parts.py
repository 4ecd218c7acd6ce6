"""A VM's data disks and network interfaces, in one form whichever way the file wrote them."""

from dataclasses import dataclass

from setpoint.kinds.compute.blocks import InitializeParams, Mode
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.values import EPHEMERAL, NONE


@dataclass(frozen=True)
class DataDisk:
    path: str
    mode: Mode
    device_name: str | None
    interface: str | None
    auto_delete: bool | None
    """Never true for an existing disk."""
    new: InitializeParams | None
    """`None` for an existing disk."""
    kms_key: str | None

    @property
    def name(self) -> str:
        return name_of(self.path)


@dataclass(frozen=True)
class Interface:
    """`None` means unmanaged."""

    network: str | None = None
    subnetwork: str | None = None
    internal_ip: str | None = None
    external_ip: str | None = None
    network_tier: str | None = None
    access_config_name: str | None = None
    nic_type: str | None = None

    @property
    def reserved_address(self) -> str | None:
        """The external one, by name or IP."""
        return None if self.external_ip in (NONE, EPHEMERAL) else self.external_ip
