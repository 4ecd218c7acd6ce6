"""Differences in the first network interface and its external address."""

from collections.abc import Iterator
from dataclasses import replace

from setpoint.kinds.compute.actions import BOTH_IPS, PUBLIC_IP, needing, update, while_stopped
from setpoint.kinds.compute.creation import ACCESS_CONFIG, network_paths, reserved_address
from setpoint.kinds.compute.paths import name_of, path_of, refers_to
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.kinds.compute.values import EPHEMERAL, NONE
from setpoint.kinds.compute.vm import Vm
from setpoint.model.kind import Change


def compare_interface(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    action = update(
        f"move it to {spec.subnetwork or spec.network}",
        "update_network_interface",
        network_paths(spec) | {"fingerprint": vm.interface.get("fingerprint")},
        drops=BOTH_IPS,
        networkInterface=vm.interface.get("name"),
    )
    action = needing(action, {"interface": network_paths(spec)})
    for field, wanted in (("network", spec.network), ("subnetwork", spec.subnetwork)):
        url = vm.interface.get(field, "")
        if wanted and not refers_to(wanted, url):
            live = path_of(url) if "/" in wanted else name_of(url)
            yield while_stopped(spec, vm, field, live or None, wanted, action)


def compare_external_ip(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    """An interface has one access config, so another address takes a removal and then an addition."""
    wanted, interface = spec.external_ip, vm.interface.get("name")
    live = (vm.address_name or EPHEMERAL) if vm.access_config else NONE
    if wanted in (None, live, vm.public_ip):
        return
    if vm.access_config:
        action = update(
            f"remove the external address ({live})",
            "delete_access_config",
            drops=PUBLIC_IP,
            loses=("its ephemeral public address",) if vm.public_ip and not vm.address_name else (),
            networkInterface=interface,
            accessConfig=vm.access_config.get("name"),
        )
    else:
        summary = f"add an external address ({wanted})"
        action = update(summary, "add_access_config", ACCESS_CONFIG, drops=PUBLIC_IP, networkInterface=interface)
    # The removal names the address too, so that a working one is not given up for one that cannot be had.
    action = replace(action, args=action.args | {"address": reserved_address(spec)})
    yield Change("external_ip", live, wanted, action)
