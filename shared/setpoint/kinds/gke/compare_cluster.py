"""The cluster's own settings that differ, each with the one call that changes it."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from setpoint.kinds.gke import declared, matching, rules, schema, server_defaults, versions, writes
from setpoint.kinds.gke.matching import Difference, Keys
from setpoint.kinds.gke.spec import ClusterSpec
from setpoint.model.kind import Action, Change, Json, Subject
from setpoint.model.manifest.references import dig

_RECREATED = (
    "network",
    "subnetwork",
    "autopilot.enabled",
    "cluster_ipv4_cidr",
    "ip_allocation_policy.use_ip_aliases",
    "ip_allocation_policy.use_routes",
    "ip_allocation_policy.cluster_ipv4_cidr_block",
    "ip_allocation_policy.cluster_secondary_range_name",
)
_ROLLING = ("network_policy", "shielded_nodes", "network_config.enable_intra_node_visibility")
_OWN_CALLS = ("resource_labels", "legacy_abac", "network_policy", "maintenance_policy")
_SERVICES = "services"
"""Stands for the logging service and the monitoring service, which GKE takes only together."""
_NODE_DEFAULTS = "node_pool_defaults.node_config_defaults"
_IRREGULAR = {
    "autoscaling": "desired_cluster_autoscaling",
    "autopilot.cluster_policy_config": "desired_autopilot_cluster_policy_config",
    "autopilot.privileged_admission_config": "desired_privileged_admission_config",
    "autopilot.workload_policy_config": "desired_autopilot_workload_policy_config",
    "enable_k8s_beta_apis": "desired_k8s_beta_apis",
    "gke_auto_upgrade_config": "gke_auto_upgrade_config",
    "network_config.enable_intra_node_visibility": "desired_intra_node_visibility_config.enabled",
    "network_config.enable_l4ilb_subsetting": "desired_l4ilb_subsetting_config.enabled",
    "node_pool_auto_config.network_tags": "desired_node_pool_auto_config_network_tags",
    "node_pool_auto_config.node_kubelet_config": "desired_node_pool_auto_config_kubelet_config",
    "node_pool_auto_config.resource_manager_tags": "desired_node_pool_auto_config_resource_manager_tags",
    f"{_NODE_DEFAULTS}.containerd_config": "desired_containerd_config",
    f"{_NODE_DEFAULTS}.gcfs_config": "desired_gcfs_config",
    f"{_NODE_DEFAULTS}.logging_config": "desired_node_pool_logging_config",
    f"{_NODE_DEFAULTS}.node_kubelet_config": "desired_node_kubelet_config",
    "private_cluster_config.master_global_access_config": "desired_private_cluster_config.master_global_access_config",
}
_UPDATED_IN_PARTS = ("network_config", "ip_allocation_policy", "private_cluster_config")
_FIXED = "GKE has no call for it. Declare the present value or leave it out, or make a cluster with another name."
_BETA_APIS = "enable_k8s_beta_apis.enabled_apis"
_ADVICE = {
    _BETA_APIS: "GKE cannot switch a beta API off. List those that are on, or leave the option out.",
    "private_cluster_config.enable_private_nodes": (
        "GKE has no call for it. Leave it out, and declare `network_config.default_enable_private_nodes` for "
        "new pools, or `network_config.enable_private_nodes` in a pool."
    ),
}


def changes(subject: Subject[ClusterSpec], cluster: Json, asleep: bool) -> list[Change]:
    wanted = declared.with_removals(declared.cluster(subject.spec), subject.remembered)
    result = _upgrade(wanted.pop("initial_cluster_version", ""), cluster)
    if asleep:
        wanted.pop("autoscaling", None)
    if dig(wanted, "network_policy.enabled") is False:
        # Enforcement needs its add-on, so it is switched on after that, and off before it.
        wanted = {"network_policy": wanted["network_policy"]} | wanted
    groups: dict[tuple[Keys, str], list[Difference]] = defaultdict(list)
    differences = [*matching.differences(schema.CLUSTER, wanted, _as_declared(cluster))]
    recreated = any(found.within(*_RECREATED) for found in differences)
    for found in differences:
        # What GKE has no call for is no obstacle when the cluster is made anew anyway.
        route = None if found.within(_BETA_APIS) and _removed(found) else _route(found.path)
        if found.within(*_RECREATED) or (recreated and not route):
            result.append(found.change(how="recreate"))
        elif route:
            groups[route].append(found)
        else:
            result.append(found.change(how="never", advice=_ADVICE.get(".".join(found.path), _FIXED)))
    for (path, target), group in groups.items():
        if path == ("locations",):
            result += _move(group[0], cluster)
            continue
        action = _write(target, _value(path, group, wanted, cluster), matching.in_words(group), cluster)
        if any(found.within(*_ROLLING) for found in group):
            action = writes.rolling(action)
        result += [found.change(action=action, needs="restart" if found.within(*_ROLLING) else None) for found in group]
    return result


def _added(found: Difference) -> list[str]:
    return [item for item in found.new if item not in found.old]


def _removed(found: Difference) -> list[str]:
    return [item for item in found.old if item not in found.new]


def _move(zones: Difference, cluster: Json) -> list[Change]:
    """One update cannot both add and remove zones. Adding comes first, so that pods have somewhere to go."""
    steps = [zones]
    if _added(zones) and _removed(zones):
        both = zones.old + _added(zones)
        steps = [replace(zones, new=both), replace(zones, old=both)]
    return [
        step.change(action=_write("desired_locations", step.new, matching.in_words([step]), cluster)) for step in steps
    ]


def _value(path: Keys, group: list[Difference], wanted: Json, cluster: Json) -> Any:
    if path == (_SERVICES,):
        return {f"desired_{name}": wanted.get(name) or cluster.get(name, "") for name in rules.SERVICES}
    if group[0].within(_BETA_APIS):
        return {"enabled_apis": _added(group[0])}  # GKE refuses those that are on already.
    return matching.to_send(schema.CLUSTER, path, wanted, server_defaults.beside(wanted, cluster))


def is_live(option: str) -> bool:
    """Whether GKE has a call for every change of this option, and none of them disrupts."""
    disruptive = {path.partition(".")[0] for path in (*_RECREATED, *_ROLLING)}
    return option not in disruptive and _route((option,)) is not None


def _as_declared(cluster: Json) -> Json:
    """GKE answers a request for a client certificate with the certificate, and does not echo the request."""
    if not dig(cluster, "master_auth.client_certificate"):
        return cluster
    return cluster | {"master_auth": {"client_certificate_config": {"issue_client_certificate": True}}}


def _upgrade(version: str, cluster: Json) -> list[Change]:
    running = cluster.get("current_master_version", "")
    if not versions.is_behind(running, version):
        return []
    summary = f"upgrade the control plane to {version}"
    action = writes.update_cluster("update", summary, {"desired_master_version": version})
    return [Change("initial_cluster_version", running, version, action, needs="restart")]


def _route(path: Keys) -> tuple[Keys, str] | None:
    """The setting that is sent whole, and its own call or its place in a `ClusterUpdate`."""
    if path[0] in _OWN_CALLS:
        return path[:1], path[0]
    if path[0] in rules.SERVICES:
        return (_SERVICES,), _SERVICES
    for length in range(1, len(path) + 1):
        if target := _IRREGULAR.get(".".join(path[:length])):
            return path[:length], target
    # Going by the API's naming lets a newer client library bring its own updates along.
    setting = path[:2] if path[0] in _UPDATED_IN_PARTS else path[:1]
    target = f"desired_{setting[-1]}"
    return (setting, target) if target in schema.fields(schema.CLUSTER_UPDATE) else None


def _write(target: str, value: Any, summary: str, cluster: Json) -> Action:
    if target == "resource_labels":
        request = {target: value, "label_fingerprint": cluster.get("label_fingerprint", "")}
        return Action("update", summary, "set_labels", request)
    if target == "legacy_abac":
        return Action("update", summary, "set_legacy_abac", value)
    if target == "network_policy":
        return Action("update", summary, "set_network_policy", {target: value})
    if target == "maintenance_policy":
        version = dig(cluster, "maintenance_policy.resource_version") or ""
        return Action("update", summary, "set_maintenance_policy", {target: value | {"resource_version": version}})
    outer, _, inner = target.partition(".")
    update = value if target == _SERVICES else {outer: {inner: value} if inner else value}
    # The block holds values that were read, so the etag keeps it from undoing what someone wrote since.
    return writes.update_cluster("update", summary, update | {"etag": cluster.get("etag", "")})
