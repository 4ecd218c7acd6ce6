"""The options that declare a cluster as it is."""

from setpoint.kinds.gke import live, schema, writable
from setpoint.model.kind import Export, Json
from setpoint.model.manifest.references import dig


def export(cluster: Json) -> Export:
    notes: list[str] = []
    options = {name: cluster[name] for name in ("name", "project", "location")}
    options |= _for_a_file(schema.CLUSTER, writable.of_cluster(cluster), "", notes)
    if live.is_dormant(cluster):
        notes.append("Left out: node counts and autoscaling, since it is asleep")
    pools = [] if live.is_autopilot(cluster) else [_pool(cluster, pool, notes) for pool in live.pools(cluster).values()]
    if any(pools):
        options["node_pools"] = [pool for pool in pools if pool]
    return Export(options, notes)


def _pool(cluster: Json, pool: Json, notes: list[str]) -> Json | None:
    name = pool["name"]
    if cause := _why_left_out(pool):
        notes.append(f"Left out: the pool {name}: {cause}")
        return None
    settings = {"name": name}
    if not live.autoscales(pool) and not live.is_dormant(cluster):
        if len(set(pool.get("sizes", ()))) == 1:
            settings["node_count"] = live.size(pool)
        else:
            notes.append(f"Left out: the node count of the pool {name}, which is not one number")
    return settings | _for_a_file(schema.POOL, writable.of_pool(cluster, pool), f"node_pools.{name}.", notes)


def _why_left_out(pool: Json) -> str | None:
    if live.has_failed(pool):
        return "it is in ERROR"
    if owner := live.stands_in_for(pool):
        return f"it only stands in for {owner}"
    return "auto-provisioning made it" if dig(pool, "autoscaling.autoprovisioned") else None


def _for_a_file(message: schema.Message, settings: Json, prefix: str, notes: list[str]) -> Json:
    for path in writable.drop(settings, *writable.secrets(message, settings)):
        notes.append(f"Left out: {prefix}{path}, which may hold secrets")
    return _without_empties(message, settings)


def _without_empties(message: schema.Message, settings: Json) -> Json:
    kept = {}
    for name, value in settings.items():
        field = schema.fields(message)[name]
        inner = _without_empties(field.message_type, value) if schema.is_single_block(field) else value
        if inner not in ({}, []):
            kept[name] = inner
    return kept
