"""Reads the machine type and the disks from a group's instance templates.

Setpoint uses them only for prices and to say what a stop deletes, so a template that cannot be read fails nothing.
"""

from collections import defaultdict
from collections.abc import Iterable

from setpoint.kinds.compute import billed
from setpoint.kinds.compute.clients import Clients
from setpoint.kinds.compute.paths import name_of, path_of
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json


class Templates:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._known: dict[str, Json] = {}
        """By link. A template cannot be edited, so each is asked for once."""

    def get(self, link: str) -> Json:
        return self._known.get(link, {})

    def load(self, links: Iterable[str]) -> None:
        """One listing for each collection in which some are not yet known."""
        missing = defaultdict(list)
        for link in set(links) - self._known.keys():
            missing[path_of(link).removeprefix("projects/").rpartition("/")[0]].append(link)
        for collection, wanted in missing.items():
            narrowing = {"filter": f'name = "{name_of(wanted[0])}"'} if len(wanted) == 1 else {}
            try:
                listed = self._clients.list_all(collection.split("/"), **narrowing)
            except CloudError as error:
                if error.fault in (Fault.TRANSIENT, Fault.THROTTLED):
                    continue
                listed = []
            found = {each["name"]: each.get("properties", {}) for each in listed}
            for link in wanted:
                properties = found.get(name_of(link), {})
                self._known[link] = {key: properties[key] for key in (*billed.FIELDS, "disks") if key in properties}
