"""The options that declare a cluster as it is."""

from typing import Any

from setpoint.kinds.gke import live, rules, schema
from setpoint.kinds.google_options import users_labels
from setpoint.model.kind import Export, Json
from setpoint.model.references import dig

# Each counts only at creation, repeats another field, or moves on with Google's own upgrades.
_NOT_KEPT = {
    "Cluster": ("initial_cluster_version", "initial_node_count", "master_auth", "node_config", "node_pools", "zone"),
    "NodePool": ("best_effort_provisioning", "etag", "initial_node_count", "version"),
    "BootDisk": ("disk_type", "size_gb"),
    "IPAllocationPolicy": (
        "cluster_ipv4_cidr",
        "create_subnetwork",
        "node_ipv4_cidr",
        "node_ipv4_cidr_block",
        "services_ipv4_cidr",
        "subnetwork_name",
    ),
}
_SUPERSEDED = rules.RESPELLED | {
    "cluster_ipv4_cidr": "ip_allocation_policy.cluster_ipv4_cidr_block",
    "logging_service": "logging_config",
    "monitoring_service": "monitoring_config",
}
"""With both in a file, an edit of one would be undone for the other."""


def export(cluster: Json) -> Export:
    notes: list[str] = []
    options = {name: cluster[name] for name in ("name", "project", "location")}
    options |= _settings(schema.CLUSTER, cluster, cluster, (), notes)
    if live.is_dormant(cluster):
        notes.append("Left out: node counts and autoscaling, since it is asleep")
    pools = [] if live.is_autopilot(cluster) else [_pool(cluster, pool, notes) for pool in live.pools(cluster).values()]
    if any(pools):
        options["node_pools"] = [pool for pool in pools if pool]
    return Export(options, notes)


def _pool(cluster: Json, pool: Json, notes: list[str]) -> Json | None:
    name = pool["name"]
    if pool.get("status") == "ERROR" or dig(pool, "autoscaling.autoprovisioned"):
        cause = "it is in ERROR" if pool.get("status") == "ERROR" else "auto-provisioning made it"
        notes.append(f"Left out: the pool {name}: {cause}")
        return None
    settings = {"name": name}
    if not live.autoscales(pool) and not live.is_dormant(cluster):
        if len(set(pool.get("sizes", ()))) == 1:
            settings["node_count"] = live.size(pool)
        else:
            notes.append(f"Left out: the node count of the pool {name}, which is not one number")
    settings |= _settings(schema.POOL, cluster, pool, ("node_pools", name), notes)
    if set(pool.get("locations", ())) == set(cluster.get("locations", ())):
        settings.pop("locations", None)  # Then it follows an edit of the cluster's.
    return settings


def _settings(message: schema.Message, cluster: Json, values: Json, path: tuple[str, ...], notes: list[str]) -> Json:
    hidden = {*schema.output_only(message), *_NOT_KEPT.get(message.name, ())}
    kept = {}
    for name, field in schema.fields(message).items():
        if name in hidden or name not in values:
            continue
        here = (*path, name)
        if (newer := _SUPERSEDED.get(".".join(here))) and dig(cluster, newer) not in (None, "", {}):
            continue
        value: Any = values[name]
        if schema.is_single_block(field):
            value = _settings(field.message_type, cluster, value, here, notes)
        elif schema.masked(value, here) != value:
            notes.append(f"Left out: {'.'.join(here)}, which may hold secrets")
            continue
        else:
            value = users_labels(value) if name == "resource_labels" else schema.writable(field, value)
        if value not in ({}, []):
            kept[name] = value
    return kept
