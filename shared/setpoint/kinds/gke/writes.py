"""The writes that both an edit and a sleep make. `Action.call` is the client's method, and `args` its request."""

from setpoint.model.kind import Action, Json, Verb


def on_pool(verb: Verb, pool: str, summary: str, call: str, request: Json) -> Action:
    return Action(verb, f"pool {pool}: {summary}", call, {"pool": pool, **request})


def resize(verb: Verb, pool: str, size: int) -> Action:
    summary = f"resize to {size} {'node' if size == 1 else 'nodes'} per zone"
    return on_pool(verb, pool, summary, "set_node_pool_size", {"node_count": size})


def set_autoscaling(verb: Verb, pool: str, summary: str, block: Json) -> Action:
    return on_pool(verb, pool, summary, "set_node_pool_autoscaling", {"autoscaling": block})


def update_cluster(verb: Verb, summary: str, update: Json) -> Action:
    return Action(verb, summary, "update_cluster", {"update": update})
