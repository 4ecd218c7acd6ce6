"""The calls of `gce_instance`."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from math import inf

from setpoint.kinds.compute.clients import Clients
from setpoint.kinds.compute.faults import has_ended, masked
from setpoint.kinds.compute.lookups import Lookups, is_external
from setpoint.kinds.compute.paths import PROJECT, ZONE, name_of, region_of
from setpoint.kinds.compute.rehearsal import Rehearsal
from setpoint.kinds.compute.vm import Vm
from setpoint.kinds.connection import Connection
from setpoint.kinds.google_rest import NotFound
from setpoint.model.errors import CloudError, Fault, OperationFailed
from setpoint.model.kind import Action, Api, Json, Location
from setpoint.model.options.values import instant

_PLAIN_CALLS = {"update": ("PUT",), "set_scheduling": ("POST", "setScheduling")}
"""These send back what was read. The SDK can express neither a field that is newer than itself, nor a null."""


class InstanceApi(Api):
    names_per_call = 25
    """Google states no limit for a filter. This keeps one within 2,000 characters."""

    def __init__(self, connection: Connection) -> None:
        self._clients = Clients(connection)
        self._lookups = Lookups(self._clients)

    def read(self, location: Location) -> Json | None:
        return self.confirm(location, {})

    def confirm(self, location: Location, listed: Json) -> Json | None:
        project, zone = _split(location.scope)
        self._lookups.doubt_disk(project, zone, location.name)
        try:
            instance = self._clients.rest.call("GET", _path(project, zone, location.name))
        except NotFound as error:
            # A missing project is a 404 too, and must not pass for a VM that is gone.
            if error.fault is Fault.STALE:
                return None
            raise
        if instance == listed.get("instance") and listed["boot_disk"]:
            return listed
        vm = Vm(instance, None, None)
        boot = _zonal_boot_name(vm)
        disk = self._clients.rest.find([project, "zones", zone, "disks", boot]) if boot else None
        address = self._lookups.reservation(project, zone, vm.public_ip) if vm.public_ip else None
        preempted = bool(self._preempted(location.scope, [vm]))
        return vars(Vm(instance, disk, address["name"] if address else None, preempted))

    def read_all(self, scope: str) -> dict[str, Json]:
        project, zone = _split(scope)
        vms = [Vm(each, None, None) for each in self._clients.list_all([project, "zones", zone, "instances"])]
        disks = {disk["name"]: disk for disk in self._clients.list_all([project, "zones", zone, "disks"])}
        self._lookups.saw_disks(project, zone, disks)
        return self._completed(scope, vms, disks)

    def read_some(self, scope: str, names: Sequence[str]) -> dict[str, Json]:
        instances = self._named(scope, "instances", names)
        vms = [Vm(each, None, None) for each in instances.values()]
        # A VM that is missing may have left a disk behind, which its creation has to know.
        wanted = [*filter(None, map(_zonal_boot_name, vms)), *(name for name in names if name not in instances)]
        disks = self._named(scope, "disks", wanted)
        self._lookups.saw_some_disks(*_split(scope), wanted, disks)
        return self._completed(scope, vms, disks)

    def _named(self, scope: str, collection: str, names: Sequence[str]) -> dict[str, Json]:
        project, zone = _split(scope)
        condition = " OR ".join(f"(name = {json.dumps(name)})" for name in names)
        found = self._clients.list_all([project, "zones", zone, collection], filter=condition) if names else []
        return {each["name"]: each for each in found if each["name"] in names}

    def _completed(self, scope: str, vms: list[Vm], disks: dict[str, Json]) -> dict[str, Json]:
        project, zone = _split(scope)
        names = {}
        if any(vm.public_ip for vm in vms):
            addresses = self._clients.list_all([project, "regions", region_of(zone), "addresses"])
            names = {each.get("address", ""): each["name"] for each in addresses if is_external(each)}
        preempted = self._preempted(scope, vms)
        return {
            vm.instance["name"]: vars(
                Vm(
                    vm.instance,
                    disks.get(_zonal_boot_name(vm) or ""),
                    names.get(vm.public_ip),
                    vm.instance["id"] in preempted,
                )
            )
            for vm in vms
        }

    def locations(self, project: str) -> set[str]:
        return {name_of(instance["zone"]) for instance in self._clients.instances_everywhere(project)}

    def _preempted(self, scope: str, vms: list[Vm]) -> set[str]:
        """The ids of those that Google stopped. Only its operations tell that from a stop by a person."""
        started = {
            vm.instance["id"]: instant(vm.instance["lastStartTimestamp"])
            for vm in vms
            if vm.status == "TERMINATED" and (vm.spot or vm.preemptible) and "lastStartTimestamp" in vm.instance
        }
        found = self._operations(scope, 'operationType = "compute.instances.preempted"') if started else []
        return {each["targetId"] for each in found if instant(each["insertTime"]) >= started.get(each["targetId"], inf)}

    def prepare(self) -> None:
        self._clients.sdk.prepare()

    def send(self, location: Location, action: Action, request_id: str) -> str | None:
        project, zone = _split(location.scope)
        fields = {"project": project, "zone": zone, "instance": location.name, "requestId": request_id}
        parameters = action.args.get("parameters", {})
        body = self._body(project, zone, location.name, action)
        try:
            if action.call in _PLAIN_CALLS:
                method, *verb = _PLAIN_CALLS[action.call]
                path = [*_path(project, zone, location.name), *verb]
                operation = self._clients.rest.call(method, path, body, requestId=request_id, **parameters)
            else:
                operation = self._clients.sdk.write(action.call, fields | parameters, body)
            return None if has_ended(operation) else str(operation["name"])
        except CloudError as error:
            # Google quotes what it refuses, and the cause that is cut off here quotes it too.
            items = (body or {}).get("metadata", body or {}).get("items", ())
            values = [item.get("value", "") for item in items if isinstance(item, dict)]
            raise type(error)(error.fault, masked(str(error), values)) from None

    def rehearse(self, location: Location, action: Action) -> list[tuple[str, Location]]:
        Rehearsal(self._lookups).check(*_split(location.scope), location.name, action.args)
        return []

    def poll(self, location: Location, operation: str) -> bool:
        project, zone = _split(location.scope)
        found = self._clients.rest.find([project, "zones", zone, "operations", operation])
        return found is None or has_ended(found)

    def poll_all(self, scope: str, operations: Sequence[str]) -> dict[str, bool]:
        """Only the unfinished: Google keeps finished operations for up to two weeks."""
        return {each["name"]: False for each in self._operations(scope, "status != DONE")}

    def poll_some(self, scope: str, operations: Sequence[str]) -> dict[str, bool]:
        ended = {}
        for name, operation in self._named(scope, "operations", operations).items():
            # One that failed is left to `poll`, which raises its reason.
            with suppress(OperationFailed):
                ended[name] = has_ended(operation)
        return ended

    def recover(self, location: Location, request_id: str) -> str | None:
        found = self._operations(location.scope, f'clientOperationId = "{request_id}"')
        return next((each["name"] for each in found if each.get("clientOperationId") == request_id), None)

    def _operations(self, scope: str, condition: str) -> list[Json]:
        project, zone = _split(scope)
        return self._clients.list_all([project, "zones", zone, "operations"], filter=condition)

    def _body(self, project: str, zone: str, name: str, action: Action) -> Json | None:
        """The action's body, completed with what only the cloud knows."""
        args = action.args
        body: Json | None = args.get("body")
        itself = [f"projects/{project}/zones/{zone}/instances/{name}"]
        address = self._lookups.free_address(project, zone, args["address"], itself) if args.get("address") else {}
        if body is None:
            return None
        if action.call == "update":
            # It removes whatever its body omits, and the SDK omits every field that is newer than itself.
            return self._clients.rest.call("GET", _path(project, zone, name)) | body
        if action.call != "insert":
            return body | address
        if "images" in args:
            body = body | {"disks": [self._lookups.boot_disk(project, zone, name, args), *body["disks"][1:]]}
        interface, *others = body["networkInterfaces"]
        configs = [config | address for config in interface["accessConfigs"]]
        return body | {"networkInterfaces": [interface | {"accessConfigs": configs}, *others]}


def _split(scope: str) -> tuple[str, str]:
    # `setpoint list` makes a scope from its arguments, which no spec has checked.
    if not re.fullmatch(f"{PROJECT}/{ZONE}", scope):
        reason = f"{scope!r} is not a project id and a zone, such as acme-dev/europe-west1-b"
        raise CloudError(Fault.PERMANENT, reason)
    project, _, zone = scope.partition("/")
    return project, zone


def _path(project: str, zone: str, name: str) -> list[str]:
    return [project, "zones", zone, "instances", name]


def _zonal_boot_name(vm: Vm) -> str | None:
    name = vm.boot_name
    return name if name and "/zones/" in vm.attachments[name]["source"] else None
