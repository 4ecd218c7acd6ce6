"""The methods of `clusters.nodePools`."""

from collections.abc import Callable

from setpoint_sandbox.core.errors import ApiError, Json
from setpoint_sandbox.core.routing import Request, Route
from setpoint_sandbox.core.shapes import present
from setpoint_sandbox.gke import pool_settings, wire
from setpoint_sandbox.gke.cluster import Cluster
from setpoint_sandbox.gke.fleet import Fleet
from setpoint_sandbox.gke.operations import condition

_ALL = "/clusters/{cluster}/nodePools"
_ONE = _ALL + "/{pool}"
_ROLLING = {"nodeVersion", "imageType", "machineType", "diskType", "diskSizeGb", "bootDisk"}


class NodePools:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def routes(self) -> list[Route]:
        methods = (
            ("create", "POST", _ALL, self._create),
            ("list", "GET", _ALL, self._list),
            ("get", "GET", _ONE, self._get),
            ("update", "PUT", _ONE, self._update),
            ("delete", "DELETE", _ONE, self._delete),
            ("setSize", "POST", _ONE + ":setSize", self._set_size),
            ("setAutoscaling", "POST", _ONE + ":setAutoscaling", self._set_autoscaling),
            ("setManagement", "POST", _ONE + ":setManagement", self._set_management),
        )
        return [wire.route(f"clusters.nodePools.{verb}", method, path, run) for verb, method, path, run in methods]

    def _cluster(self, request: Request) -> Cluster:
        cluster = self._fleet.addressed(request)
        if cluster.autopilot:
            raise wire.refused("Autopilot node pools cannot be accessed or modified.")
        return cluster

    def _get(self, request: Request) -> Json:
        return self._cluster(request).show_pool(request.params["pool"])

    def _list(self, request: Request) -> Json:
        cluster = self._cluster(request)
        return present({"nodePools": [cluster.show_pool(name) for name in cluster.pools]})

    def _create(self, request: Request) -> Json:
        cluster, sent = self._cluster(request), wire.need(wire.read(request, "CreateNodePoolRequest"), "nodePool")
        name = sent.get("name")
        if name in cluster.pools:
            raise ApiError(409, "alreadyExists", f"Already exists: {cluster.path}/nodePools/{name}.")
        self._fleet.check_ready(cluster)
        cluster.add_pool(pool_settings.build(cluster, sent))
        error = request.doom()

        def finish() -> None:
            cluster.pools[name]["status"] = "RUNNING"
            if error and self._fleet.keep_failed_pools:
                cluster.pools[name] |= {"status": "ERROR", "conditions": [condition(error)]}
                cluster.sizes[name] = 0
            elif error:
                cluster.remove_pool(name)

        return self._fleet.operations.start(cluster, "CREATE_NODE_POOL", finish, error, name)

    def _delete(self, request: Request) -> Json:
        return self._change(
            request, "DELETE_NODE_POOL", lambda cluster, pool: cluster.remove_pool(pool["name"]), "STOPPING"
        )

    def _update(self, request: Request) -> Json:
        changes, current = wire.read(request, "UpdateNodePoolRequest"), self._get(request)
        self._fleet.check_ready(self._cluster(request))
        wire.check_etag(changes.pop("etag", None), current["etag"])
        kind = "UPGRADE_NODES" if _ROLLING & set(changes) else "UPDATE_CLUSTER"
        return self._change(request, kind, lambda cluster, pool: pool_settings.update(cluster, pool, changes))

    def _set_size(self, request: Request) -> Json:
        count = pool_settings.check_size(wire.read(request, "SetNodePoolSizeRequest").get("nodeCount", 0))
        return self._change(
            request, "SET_NODE_POOL_SIZE", lambda cluster, pool: cluster.sizes.update({pool["name"]: count})
        )

    def _set_autoscaling(self, request: Request) -> Json:
        sent = wire.need(wire.read(request, "SetNodePoolAutoscalingRequest"), "autoscaling")
        return self._change(request, "UPDATE_CLUSTER", lambda _, pool: pool_settings.set_autoscaling(pool, sent))

    def _set_management(self, request: Request) -> Json:
        sent = wire.need(wire.read(request, "SetNodePoolManagementRequest"), "management")
        return self._change(
            request, "SET_NODE_POOL_MANAGEMENT", lambda cluster, pool: pool_settings.set_management(cluster, pool, sent)
        )

    def _change(
        self, request: Request, kind: str, change: Callable[[Cluster, Json], None], status: str = "RECONCILING"
    ) -> Json:
        name = self._cluster(request).pool(request.params["pool"])["name"]
        return self._fleet.change(request, kind, lambda cluster: change(cluster, cluster.pools[name]), name, status)
