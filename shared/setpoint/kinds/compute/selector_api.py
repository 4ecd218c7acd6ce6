"""The search behind `gce_selector`. Its matches are started and stopped as `gce_instance`s."""

from setpoint.kinds.compute.clients import Clients
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.selector import query_of
from setpoint.kinds.compute.vm import Vm
from setpoint.kinds.connection import Connection
from setpoint.model.kind import Json, Location


class SelectorApi:
    def __init__(self, connection: Connection) -> None:
        self._clients = Clients(connection)

    def read(self, location: Location) -> Json:
        labels, zones = query_of(location)
        # A filter cannot express an empty value or every key, so it only narrows; the labels are compared here.
        terms = [f'(labels.{key} = "{value}")' for key, value in labels.items() if value and (key + value).isascii()]
        project, query = location.scope, {"filter": " AND ".join(terms)} if terms else {}
        if zones:
            paths = ([project, "zones", zone, "instances"] for zone in zones)
            instances = [each for path in paths for each in self._clients.list_all(path, **query)]
        else:
            instances = self._clients.instances_everywhere(project, **query)
        vms = (Vm(instance, None, None) for instance in instances)
        # A managed instance group would only start it again, and GKE's nodes inherit their cluster's labels.
        matching = (vm.instance for vm in vms if labels.items() <= vm.labels.items() and not vm.in_managed_group)
        return {"found": sorted({(each["name"], name_of(each["zone"])) for each in matching})}
