"""Compute's instance group managers, which are the only place where a node pool's size can be read."""

from setpoint_sandbox.compute import names
from setpoint_sandbox.compute.listing import LIST_QUERY, Listing
from setpoint_sandbox.core.errors import Json
from setpoint_sandbox.core.routing import Request, Route
from setpoint_sandbox.gke.cluster import Cluster, digest
from setpoint_sandbox.gke.fleet import Fleet


class Groups:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def routes(self) -> list[Route]:
        path = names.ZONAL + "/instanceGroupManagers"
        return [
            Route("compute.instanceGroupManagers.get", "GET", path + "/{name}", self._get),
            Route("compute.instanceGroupManagers.list", "GET", path, self._list, LIST_QUERY),
        ]

    def _get(self, request: Request) -> Json:
        zone = names.scope_of(request)
        path = f"{zone}/instanceGroupManagers/{request.params['name']}"
        if not (found := self._in_zone(zone).get(path)):
            raise names.not_found(path)
        return _show(path, *found)

    def _list(self, request: Request) -> Json:
        zone, listing = names.scope_of(request), Listing(request, ("name", "id"), self._fleet.world.page_size)
        groups = self._in_zone(zone)
        rows = ((path, _show(path, *groups[path])) for path in sorted(groups) if path > listing.page.after)
        return listing.reply("compute#instanceGroupManagerList", f"{zone}/instanceGroupManagers", listing.select(rows))

    def _in_zone(self, zone: str) -> dict[str, tuple[Cluster, str]]:
        return {
            path: (cluster, pool)
            for cluster in self._fleet.clusters.values()
            # Autopilot's nodes are Google's, and do not show in the project.
            if not cluster.autopilot
            for pool in cluster.pools
            for path in cluster.groups(pool)
            if names.parent(path) == zone
        }


def _show(path: str, cluster: Cluster, pool: str) -> Json:
    return {
        "kind": "compute#instanceGroupManager",
        "id": str(int(digest(path)[:15], 16)),
        "name": names.leaf(path),
        "zone": names.link(names.parent(path)),
        "baseInstanceName": names.leaf(path).removesuffix("-grp"),
        "instanceGroup": names.link(path.replace("/instanceGroupManagers/", "/instanceGroups/")),
        "targetSize": cluster.sizes[pool],
        "status": {"isStable": cluster.pools[pool]["status"] == "RUNNING"},
        "selfLink": names.link(path),
    }
