"""The networks, addresses and disks that a VM's options name, as the locations of other kinds."""

from collections.abc import Iterator

from setpoint.kinds.compute.creation import network_paths, reserved_address
from setpoint.kinds.compute.paths import region_of
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.model.kind import Location

_KINDS = {"networks": "gce_network", "subnetworks": "gce_subnetwork", "addresses": "gce_address", "disks": "gce_disk"}


def needs(spec: InstanceSpec) -> list[tuple[str, Location]]:
    return [_located(path) for path in dict.fromkeys(_paths(spec))]


def _paths(spec: InstanceSpec) -> Iterator[str]:
    yield from network_paths(spec).values()
    address = reserved_address(spec)
    # An IP address does not tell under which name it is reserved.
    if address and address[0].isalpha():
        yield f"projects/{spec.project}/regions/{region_of(spec.zone)}/addresses/{address}"
    yield from (spec.zonal("disks", name) for name in spec.disk_modes)


def _located(path: str) -> tuple[str, Location]:
    _, project, *place, collection, name = path.split("/")
    return _KINDS[collection], Location("/".join([project, *place[1:]]), name)
