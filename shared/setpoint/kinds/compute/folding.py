"""Options that say the same in two shapes, such as `preemptible` and `scheduling.preemptible`.

The nested shape is copied to the flat option, which is the one that all other code reads. A plan names the one that
the file used.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from setpoint.kinds.compute.blocks import InitializeParams, NetworkInterface
from setpoint.kinds.compute.values import EPHEMERAL, NONE
from setpoint.model.errors import Problem
from setpoint.model.kind import Json

if TYPE_CHECKING:
    from setpoint.kinds.compute.spec import InstanceSpec


class _Twin(NamedTuple):
    flat: str
    nested: str
    """As a plan shows it."""
    value: object


def flat_options(spec: "InstanceSpec") -> Json:
    return {twin.flat: twin.value for twin in _twins(spec) if twin.value is not None}


def clashes(spec: "InstanceSpec") -> Iterator[Problem]:
    """Asked before the options are folded."""
    for twin in _twins(spec):
        # A listed interface says all about itself: one without `access_configs` has no public address.
        said = twin.value is not None or twin.nested.startswith("network_interfaces")
        if said and getattr(spec, twin.flat) is not None:
            yield Problem(f"this and `{twin.nested}` are one setting; keep that one", (twin.flat,))


def spelled(spec: "InstanceSpec", flat: str) -> str:
    return next((twin.nested for twin in _twins(spec) if twin.flat == flat and twin.value is not None), flat)


def external_ip(interface: NetworkInterface) -> str:
    return (interface.access_configs[0].nat_ip or EPHEMERAL) if interface.access_configs else NONE


def _twins(spec: "InstanceSpec") -> Iterator[_Twin]:
    if boot := spec.boot_entry:
        new = boot.initialize_params or InitializeParams()
        yield _Twin("image", "disks.boot.source_image", new.source_image)
        yield _Twin("disk_size", "disks.boot.disk_size_gb", new.disk_size_gb)
        yield _Twin("disk_type", "disks.boot.disk_type", new.disk_type)
        if boot.existing:
            yield _Twin("disk_auto_delete", "disks.boot.auto_delete", False if boot.auto_delete is False else None)
        else:
            yield _Twin("disk_auto_delete", "disks.boot.auto_delete", boot.auto_delete)
            yield _Twin("persistent_boot_disk", "disks.boot.auto_delete", True if boot.auto_delete is False else None)
    for first in (spec.network_interfaces or ())[:1]:
        yield _Twin("network", "network_interfaces.0.network", first.network)
        yield _Twin("subnetwork", "network_interfaces.0.subnetwork", first.subnetwork)
        yield _Twin("internal_ip", "network_interfaces.0.network_ip", first.network_ip)
        yield _Twin("external_ip", "network_interfaces.0.access_configs", external_ip(first))
    if policy := spec.scheduling:
        yield _Twin("preemptible", "scheduling.preemptible", policy.preemptible)
        model = policy.provisioning_model
        yield _Twin("spot", "scheduling.provisioning_model", model and model == "SPOT")
    if spec.service_accounts == []:
        yield _Twin("service_account", "service_accounts", NONE)
    for account in (spec.service_accounts or ())[:1]:
        yield _Twin("service_account", "service_accounts.0.email", account.email)
        scopes = None if account.scopes is None else sorted(set(account.scopes))
        yield _Twin("service_account_permissions", "service_accounts.0.scopes", scopes)
