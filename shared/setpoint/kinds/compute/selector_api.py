"""The search behind `gce_selector`. Its matches are started and stopped as `gce_instance`s."""

from setpoint.kinds.compute.clients import Clients
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.selector import query_of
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
        matching = (each for each in instances if labels.items() <= each.get("labels", {}).items())
        return {"found": sorted({(each["name"], name_of(each["zone"])) for each in matching if not _is_managed(each)})}


def _is_managed(instance: Json) -> bool:
    """A managed instance group would only start it again, and GKE's nodes inherit their cluster's labels."""
    metadata = {item["key"]: item.get("value", "") for item in instance.get("metadata", {}).get("items", ())}
    return "/instanceGroupManagers/" in metadata.get("created-by", "") or "goog-gke-node" in instance.get("labels", {})
