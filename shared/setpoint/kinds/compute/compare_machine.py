"""Differences in the machine and its identity, all of which need a stopped VM."""

from collections.abc import Iterator

from setpoint.kinds.compute import creation
from setpoint.kinds.compute.actions import needing, update, while_stopped
from setpoint.kinds.compute.machines import same_machine, scheduling
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.spec import InstanceSpec
from setpoint.kinds.compute.values import DEFAULT_ACCOUNT
from setpoint.kinds.compute.vm import SHIELDED_FIELDS, Vm
from setpoint.model.kind import Action, Change


def compare_machine(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    # Each write must leave a valid VM: accelerators go before the machine changes, and come after it.
    if not spec.accelerators:
        yield from _accelerators(spec, vm)
    yield from _machine_type(spec, vm)
    yield from _provisioning(spec, vm)
    if spec.accelerators:
        yield from _accelerators(spec, vm)
    yield from _service_account(spec, vm)
    yield from _shielded(spec, vm)


def _set_maintenance(vm: Vm, policy: str) -> Action:
    body = vm.scheduling | {"onHostMaintenance": policy}
    return update(f"set the host maintenance policy to {policy}", "set_scheduling", body)


def _machine_type(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    wanted = spec.machine_type
    if wanted is None or same_machine(wanted, vm.machine_type):
        return
    if wanted.startswith("e2-") and not vm.preemptible and vm.scheduling.get("onHostMaintenance") == "TERMINATE":
        action = _set_maintenance(vm, "MIGRATE")
    else:
        body = {"machineType": spec.zonal("machineTypes", wanted)}
        action = update(f"set the machine type to {wanted}", "set_machine_type", body)
    action = needing(action, {"type": spec.zonal("machineTypes", wanted)})
    yield while_stopped(spec, vm, "machine_type", vm.machine_type, wanted, action)


def _provisioning(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    options = (("spot", vm.spot, spec.spot), ("preemptible", vm.preemptible, spec.preemptible))
    differing = [(field, live, wanted) for field, live, wanted in options if wanted not in (None, live)]
    if not differing:
        return
    spot, preemptible = bool(spec.spot), bool(spec.preemptible)
    accelerated = bool(spec.accelerators or vm.instance.get("guestAccelerators"))
    body = {key: value for key, value in vm.scheduling.items() if key != "instanceTerminationAction"}
    body |= scheduling(vm.machine_type, spot=spot, preemptible=preemptible, accelerated=accelerated)
    model = "Spot" if spot else "preemptible" if preemptible else "standard"
    action = update(f"make it a {model} VM", "set_scheduling", body)
    for field, live, wanted in differing:
        yield while_stopped(spec, vm, field, live, wanted, action)


def _accelerators(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    if spec.accelerators is None:
        return
    cards = creation.accelerators(spec)
    live, wanted = (
        sorted(f"{card['acceleratorCount']} x {name_of(card['acceleratorType'])}" for card in each)
        for each in (vm.instance.get("guestAccelerators", ()), cards)
    )
    if live == wanted:
        return
    if wanted and vm.scheduling.get("onHostMaintenance") != "TERMINATE":
        action = _set_maintenance(vm, "TERMINATE")
    else:
        summary = f"set the accelerators to {', '.join(wanted) or 'none'}"
        action = update(summary, "set_machine_resources", {"guestAccelerators": cards})
    action = needing(action, *({"type": card["acceleratorType"]} for card in cards))
    yield while_stopped(spec, vm, "accelerators", live, wanted, action)


def _service_account(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    account = creation.service_account(spec, vm.account)
    live, wanted = vm.account.get("email"), account.get("email")
    action = update(f"set the service account to {wanted or 'none'}, with its scopes", "set_service_account", account)
    is_default = wanted == DEFAULT_ACCOUNT and (live or "").endswith("-compute@developer.gserviceaccount.com")
    if live != wanted and not is_default:
        yield while_stopped(spec, vm, "service_account", live, wanted, action)
    scopes = sorted(vm.account.get("scopes", ()))
    if spec.service_account_permissions not in (None, scopes):
        field = "service_account_permissions"
        yield while_stopped(spec, vm, field, scopes, spec.service_account_permissions, action)


def _shielded(spec: InstanceSpec, vm: Vm) -> Iterator[Change]:
    if spec.shielded_vm is None:
        return
    config = vm.instance.get("shieldedInstanceConfig", {})
    body = config | creation.shielded_config(spec.shielded_vm)
    action = update("update the Shielded VM settings", "update_shielded_instance_config", body)
    for option, key in SHIELDED_FIELDS.items():
        live, wanted = bool(config.get(key)), getattr(spec.shielded_vm, option)
        if wanted not in (None, live):
            yield while_stopped(spec, vm, f"shielded_vm.{option}", live, wanted, action)
