"""The pools to add, change, recreate and remove, in that order."""

from collections import defaultdict
from dataclasses import replace

from setpoint.kinds.gke import creation, declared, live, matching, schema, sleep, versions, writes
from setpoint.kinds.gke.matching import Difference, Keys
from setpoint.kinds.gke.spec import ClusterSpec
from setpoint.model.kind import Action, Change, Json, Subject

_RECREATED = (
    *(
        f"config.{key}"
        for key in (
            "accelerators",
            "advanced_machine_features",
            "boot_disk_kms_key",
            "enable_confidential_storage",
            "ephemeral_storage_local_ssd_config",
            "local_nvme_ssd_block_config",
            "local_ssd_count",
            "local_ssd_encryption_mode",
            "metadata",
            "min_cpu_platform",
            "node_group",
            "oauth_scopes",
            "preemptible",
            "reservation_affinity",
            "sandbox_config",
            "secondary_boot_disks",
            "service_account",
            "shielded_instance_config",
            "sole_tenant_config",
            "spot",
        )
    ),
    "max_pods_constraint",
    "network_config",
    "placement_policy",
    "queued_provisioning",
)
_UPDATED_NETWORK = ("network_config.enable_private_nodes", "network_config.network_performance_config")
_IN_PLACE = (
    "config.labels",
    "config.resource_manager_tags",
    "config.tags",
    "config.taints",
    "locations",
    "maintenance_policy",
    "management",
    "node_drain_config",
    "upgrade_settings",
)
"""Any other update is taken to roll the nodes."""
_MACHINE = ("machine_type", "disk_type", "disk_size_gb")
"""These share a call, so that the nodes roll once."""
_WRAPPED = {"labels": "labels", "resource_labels": "labels", "tags": "tags", "taints": "taints"}
_NOT_COMPARED = ("name", "initial_node_count", "best_effort_provisioning", "node_count", "autoscaling", "version")
_FIXED = "GKE has no call for it. Declare the present value or leave it out, or give the pool another name."


def changes(subject: Subject[ClusterSpec], cluster: Json, hold_sizes: bool) -> list[Change]:
    wanted, running = declared.pools(subject.spec), live.pools(cluster)
    listed = declared.lists_pools(subject.spec)
    if not listed:
        wanted = {name: pool for name, pool in wanted.items() if "config" in pool}
    if live.is_autopilot(cluster):
        advice = "Autopilot manages the nodes itself. Remove this option."
        option = "node_pools" if listed else "node_config"
        return [Change(option, None, [*wanted], how="never", advice=advice)] if wanted else []
    # New pools come first and removals last, so that pods have somewhere to go.
    result = [_addition(subject, cluster, pool) for name, pool in wanted.items() if name not in running]
    for name, pool in wanted.items():
        if name in running:
            found = _pool_changes(declared.with_removals(pool, subject.remembered, name), running[name], hold_sizes)
            result += [replace(change, field=_spelled(change.field, name, listed)) for change in found]
    # Otherwise the cluster could pass through having no nodes, and be taken for one that someone put to sleep.
    result.sort(key=lambda change: _empties(change.action, wanted, running))
    for name in subject.remembered.get("pools", []) if listed else []:
        if name in running and name not in wanted:
            action = writes.on_pool("update", name, "delete it", "delete_node_pool", {})
            result.append(Change(f"node_pools.{name}", "present", None, action, needs="replace"))
    return result


def _empties(action: Action | None, wanted: dict[str, Json], running: dict[str, Json]) -> bool:
    """Whether it can leave its pool with no nodes and no autoscaler."""
    if action and action.call == "set_node_pool_autoscaling":
        name = action.args["pool"]
        # A resize has to wait for this, or the autoscaler would undo it.
        return not live.autoscales(action.args) and not live.size(running[name]) and not wanted[name].get("node_count")
    return action is not None and action.args.get("node_count") == 0


def _spelled(field: str, pool: str, listed: bool) -> str:
    return f"node_{field}" if not listed and field.startswith("config.") else f"node_pools.{pool}.{field}"


def _addition(subject: Subject[ClusterSpec], cluster: Json, pool: Json) -> Change:
    if creation.has_idle_limits(pool):
        field = f"node_pools.{pool['name']}.autoscaling"
        return Change(field, None, pool["autoscaling"], how="never", advice=creation.AUTOSCALER_OFF)
    body, summary, memo = creation.pool_body(pool), "create it", None
    if sleep.is_asleep(subject, cluster):
        body |= {"initial_node_count": 0, "autoscaling": {"enabled": False}}
        summary, memo = "create it with no nodes", sleep.with_pool(subject.memo, pool)
    action = Action("update", f"pool {pool['name']}: {summary}", "create_node_pool", {"node_pool": body}, memo=memo)
    return Change(f"node_pools.{pool['name']}", None, "present", action)


def _pool_changes(pool: Json, running: Json, hold_sizes: bool) -> list[Change]:
    settings = {key: value for key, value in pool.items() if key not in _NOT_COMPARED}
    found = [
        difference
        for difference in matching.differences(schema.POOL, settings, running)
        if not difference.within("network_config.create_pod_range")  # The API takes this, and never returns it.
    ]
    fatal = [each for each in found if each.within(*_RECREATED) and not each.within(*_UPDATED_NETWORK)]
    if running.get("status") == "ERROR":
        fatal.append(Difference(("status",), f"ERROR: {running.get('status_message', 'no reason given')}", "RUNNING"))
    if fatal:
        # Once it is gone it is a declared pool that is missing, so nothing need be saved to carry on.
        action = writes.on_pool("update", pool["name"], "delete it, to create it anew", "delete_node_pool", {})
        return [difference.change(action=action, needs="replace") for difference in fatal]
    return [*_upgrade(pool, running), *_updates(pool, running, found), *(_sizing(pool, running) if hold_sizes else ())]


def _upgrade(pool: Json, running: Json) -> list[Change]:
    old, new = running.get("version", ""), pool.get("version", "")
    if not versions.is_behind(old, new):
        return []
    action = writes.on_pool("update", pool["name"], f"upgrade to {new}", "update_node_pool", {"node_version": new})
    return [Change("version", old, new, action, needs="restart")]


def _updates(pool: Json, running: Json, found: list[Difference]) -> list[Change]:
    result: list[Change] = []
    groups: dict[str, list[Difference]] = defaultdict(list)
    for difference in found:
        key = _setting(difference)[-1]
        if difference.within("management", *_UPDATED_NETWORK) or key in schema.fields(schema.POOL_UPDATE):
            groups["machine" if key in _MACHINE else key].append(difference)
        else:
            result.append(difference.change(how="never", advice=_FIXED))
    for key, group in groups.items():
        request: Json = {}
        for path in map(_setting, group):
            request |= _request(path, matching.to_send(schema.POOL, path, pool, running))
        if key == "management":
            call = "set_node_pool_management"
        else:
            call, request["etag"] = "update_node_pool", running.get("etag", "")
        action = writes.on_pool("update", pool["name"], matching.in_words(group), call, request)
        result += [each.change(action=action, needs=None if each.within(*_IN_PLACE) else "restart") for each in group]
    return result


def _setting(difference: Difference) -> Keys:
    """The part of a pool that one field of an update carries."""
    return difference.path[:2] if difference.within("config", "network_config") else difference.path[:1]


def _request(path: Keys, value: object) -> Json:
    key = path[-1]
    if path[0] == "network_config":
        return {"node_network_config": {key: value}}
    return {key: {_WRAPPED[key]: value} if key in _WRAPPED else value}


def _sizing(pool: Json, running: Json) -> list[Change]:
    name, wanted = pool["name"], pool.get("autoscaling", {})
    block = declared.autoscaling(pool, running.get("autoscaling", {}))
    if wanted.get("enabled") is False:
        wanted = {"enabled": False}  # Limits mean nothing without an autoscaler, and GKE does not keep them.
    found = list(matching.differences(schema.POOL, {"autoscaling": wanted}, running))
    if block["enabled"] or "enabled" in wanted:
        action = writes.set_autoscaling("update", name, matching.in_words(found), block)
        result = [difference.change(action=action) for difference in found]
    else:
        result = [difference.change(how="never", advice=creation.AUTOSCALER_OFF) for difference in found]
    size, sizes = pool.get("node_count"), running.get("sizes", [])
    if size is not None and not block["enabled"] and set(sizes) - {size}:
        old = sizes if len(set(sizes)) > 1 else sizes[0]
        result.append(Change("node_count", old, size, writes.resize("update", name, size)))
    return result
