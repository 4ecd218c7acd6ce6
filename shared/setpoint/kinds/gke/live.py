"""Questions about a cluster as `ClusterApi` read it: the API's `Cluster`, with `sizes` added to each pool."""

import math

from setpoint.model.kind import Json
from setpoint.model.references import dig

_TRANSITIONS = {"PROVISIONING": "being created", "RECONCILING": "being changed", "STOPPING": "being deleted"}


def pools(cluster: Json) -> dict[str, Json]:
    return {pool["name"]: pool for pool in cluster.get("node_pools", [])}


def size(pool: Json) -> int:
    """Nodes per zone, which is all that a resize can set. An autoscaler may leave zones uneven: that rounds up."""
    sizes = pool.get("sizes")
    return math.ceil(sum(sizes) / len(sizes)) if sizes else 0


def autoscales(pool: Json) -> bool:
    return bool(dig(pool, "autoscaling.enabled"))


def provisions(cluster: Json) -> bool:
    return bool(dig(cluster, "autoscaling.enable_node_autoprovisioning"))


def is_autopilot(cluster: Json) -> bool:
    return bool(dig(cluster, "autopilot.enabled"))


def is_dormant(cluster: Json) -> bool:
    """It has pools but no nodes, and nothing that would add one."""
    if is_autopilot(cluster) or provisions(cluster) or not pools(cluster):
        return False
    return all("sizes" in pool and not size(pool) and not autoscales(pool) for pool in pools(cluster).values())


def transition(cluster: Json) -> str | None:
    parts = {"the cluster": cluster} | {f"the pool {name}": pool for name, pool in pools(cluster).items()}
    for title, part in parts.items():
        if part.get("status") in _TRANSITIONS:
            return f"{title} is {_TRANSITIONS[part['status']]} ({part['status']})"
    return None


def breakage(cluster: Json) -> str | None:
    """DEGRADED is not broken: such a cluster still runs, and takes changes."""
    if cluster.get("status") != "ERROR":
        return None
    reasons = [condition.get("message") for condition in cluster.get("conditions", [])]
    reason = cluster.get("status_message") or "; ".join(filter(None, reasons)) or "Google gives no reason"
    return f"the cluster is in ERROR: {reason.rstrip('.')}. Delete it (`destroy`, or `state: absent`) and apply again."
