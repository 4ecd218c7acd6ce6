"""What still uses a resource, and so keeps Google from deleting it."""

import threading
import time
from collections import defaultdict

from setpoint.kinds.compute import paths
from setpoint.kinds.compute.clients import Clients
from setpoint.kinds.compute.regular.base import links_in
from setpoint.kinds.google_errors import Denied
from setpoint.model.kind import Json

_SEARCHED = {
    "compute#network": ("firewalls", "routers", "instances"),
    "compute#subnetwork": ("addresses", "routers", "instances"),
}
"""These do not list their users themselves."""
_SHARED_FOR = 2.0
"""Seconds for which one listing serves all that are being deleted together."""


class Users:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._lock = threading.Lock()
        self._listed: dict[tuple[str, str], tuple[float, dict[str, list[str]]]] = {}

    def of(self, resource: Json) -> list[str]:
        """Their paths."""
        path, asked = paths.path_of(resource["selfLink"]), time.monotonic()
        # A network in auto mode takes its subnetworks with it.
        inside = () if resource.get("autoCreateSubnetworks") else resource.get("subnetworks", ())
        found = [*map(paths.path_of, (*resource.get("users", ()), *inside))]
        for collection in _SEARCHED.get(resource["kind"], ()):
            where = (path.split("/")[1], collection)
            # Only a fresh listing can stand in the way, since a user may just have let go.
            if path in self._users(where, asked - _SHARED_FOR):
                found += self._users(where, asked).get(path, ())
        return [*dict.fromkeys(found)]

    def _users(self, where: tuple[str, str], since: float) -> dict[str, list[str]]:
        with self._lock:
            if where not in self._listed or self._listed[where][0] < since:
                began, users = time.monotonic(), defaultdict(list)
                for user in self._list(*where):
                    for used in links_in(user.get("networkInterfaces", user)):
                        users[used].append(paths.path_of(user["selfLink"]))
                self._listed[where] = began, dict(users)
            return self._listed[where][1]

    def _list(self, project: str, collection: str) -> list[Json]:
        try:
            if collection == "firewalls":
                return self._clients.list_all([project, "global", collection])
            return self._clients.everywhere(project, collection)
        except Denied:
            return []  # Google itself still refuses the deletion, and names a user.
