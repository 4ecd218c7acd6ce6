"""What is shown and stored of a cluster."""

from setpoint.kinds.gke import live, schema
from setpoint.model.kind import Json
from setpoint.model.manifest.references import dig

_FIELDS = {name: field for name, field in schema.fields(schema.CLUSTER).items() if name != "etag"}
_WITH_SECRETS = ("master_auth", "node_config", "node_pools", "node_pool_defaults")
_ADDED = ("project", "power", "cluster_ca_certificate", "dns_endpoint", "node_counts", "pool_errors", "cluster_error")

REFERABLE = (*(name for name in _FIELDS if name not in _WITH_SECRETS), *_ADDED)


def outputs(cluster: Json) -> Json:
    shown = {name: schema.masked(cluster.get(name, schema.unset(field)), (name,)) for name, field in _FIELDS.items()}
    sized = {name: pool for name, pool in live.pools(cluster).items() if "sizes" in pool}
    counts = {name: live.size(pool) for name, pool in sized.items()}
    for pool in shown["node_pools"]:
        pool.pop("etag", None)
        pool.pop("sizes", None)
        pool["node_count"] = counts.get(pool["name"])
    if sized:
        # The API's own figure is deprecated, and lags.
        shown["current_node_count"] = sum(sum(pool["sizes"]) for pool in sized.values())
    dns = dig(cluster, "control_plane_endpoints_config.dns_endpoint_config") or {}
    return shown | {
        "project": cluster["project"],
        "endpoint": cluster.get("endpoint"),
        "power": "asleep" if live.is_dormant(cluster) else "awake",
        "cluster_ca_certificate": dig(cluster, "master_auth.cluster_ca_certificate"),
        # Every cluster has this name, but it answers only where it has been opened.
        "dns_endpoint": dns.get("endpoint") if dns.get("allow_external_traffic") else None,
        "node_counts": counts,
        "pool_errors": live.pool_errors(cluster),
        "cluster_error": live.cluster_error(cluster),
    }
