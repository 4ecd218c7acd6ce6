"""The search behind `gce_selector`. Its matches are started and stopped as `gce_instance`s."""

from setpoint.kinds.compute.clients import Clients, list_all, list_everywhere
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.selector import query_of
from setpoint.kinds.connection import Connection
from setpoint.model.kind import Json, Location


class SelectorApi:
    def __init__(self, connection: Connection) -> None:
        self._instances = Clients(connection).instances

    def read(self, location: Location) -> Json:
        labels, zones = query_of(location)
        # A filter cannot express an empty value or every key, so it only narrows; the labels are compared here.
        terms = [f'(labels.{key} = "{value}")' for key, value in labels.items() if value and (key + value).isascii()]
        request = {"project": location.scope, **({"filter": " AND ".join(terms)} if terms else {})}
        if zones:
            instances = [each for zone in zones for each in list_all(self._instances, zone=zone, **request)]
        else:
            instances = list_everywhere(self._instances, **request)
        matching = (each for each in instances if labels.items() <= each.get("labels", {}).items())
        return {"found": sorted({(each["name"], name_of(each["zone"])) for each in matching if not _is_managed(each)})}


def _is_managed(instance: Json) -> bool:
    """A managed instance group would only start it again, and GKE's nodes inherit their cluster's labels."""
    metadata = {item["key"]: item.get("value", "") for item in instance.get("metadata", {}).get("items", ())}
    return "/instanceGroupManagers/" in metadata.get("created-by", "") or "goog-gke-node" in instance.get("labels", {})
