"""What still uses a resource or a range of addresses, and so keeps Google from deleting it or handing it out."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from ipaddress import IPv4Network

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
"""Seconds for which one listing serves all that are being checked together."""

_User = tuple[str, list[IPv4Network]]
"""Its path, and the ranges that it takes."""


def ranges_of(subnetwork: Json) -> list[IPv4Network]:
    every = (subnetwork, *subnetwork.get("secondaryIpRanges", ()))
    return [IPv4Network(each["ipCidrRange"]) for each in every if each.get("ipCidrRange")]


class Users:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._lock = threading.Lock()
        self._listed: dict[tuple[str, str], tuple[float, dict[str, list[_User]]]] = {}

    def of(self, resource: Json) -> list[str]:
        """Their paths."""
        path = paths.path_of(resource["selfLink"])
        # A network in auto mode takes its subnetworks with it.
        inside = () if resource.get("autoCreateSubnetworks") else resource.get("subnetworks", ())
        found = [*map(paths.path_of, (*resource.get("users", ()), *inside))]
        for collection in _SEARCHED.get(resource["kind"], ()):
            found += self._search(path, collection, lambda _: True)
        return [*dict.fromkeys(found)]

    def of_ranges(self, network: str, ranges: Sequence[IPv4Network]) -> list[str]:
        """The paths of the network's subnetworks that overlap these."""
        return self._search(
            network, "subnetworks", lambda taken: any(one.overlaps(other) for one in ranges for other in taken)
        )

    def _search(self, path: str, collection: str, counts: Callable[[Sequence[IPv4Network]], bool]) -> list[str]:
        where, asked = (path.split("/")[1], collection), time.monotonic()

        def listed(since: float) -> list[str]:
            return [user for user, taken in self._users(where, since).get(path, ()) if counts(taken)]

        # Only a fresh listing can stand in the way, since a user may just have let go.
        return listed(asked - _SHARED_FOR) and listed(asked)

    def _users(self, where: tuple[str, str], since: float) -> dict[str, list[_User]]:
        with self._lock:
            if where not in self._listed or self._listed[where][0] < since:
                began, users = time.monotonic(), defaultdict(list)
                for user in self._list(*where):
                    for used in links_in(user.get("networkInterfaces", user)):
                        users[used].append((paths.path_of(user["selfLink"]), ranges_of(user)))
                self._listed[where] = began, dict(users)
            return self._listed[where][1]

    def _list(self, project: str, collection: str) -> list[Json]:
        try:
            if collection == "firewalls":
                return self._clients.list_all([project, "global", collection])
            return self._clients.everywhere(project, collection)
        except Denied:
            return []  # Google itself still refuses the write, and names a user.
