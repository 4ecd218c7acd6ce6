"""Joins what the file declares with what a new cluster or pool inherits from the one that it replaces."""

from copy import deepcopy

from setpoint.kinds.gke import addresses, declared, live, matching, rules, schema, server_defaults, writable
from setpoint.kinds.gke.writable import drop
from setpoint.model.errors import Refusal
from setpoint.model.kind import Json
from setpoint.model.manifest.references import dig

_POLICY = "ip_allocation_policy"
_POD_RANGE = ("cluster_ipv4_cidr", f"{_POLICY}.cluster_ipv4_cidr_block", f"{_POLICY}.cluster_secondary_range_name")
_SAME_THING = (
    *writable.SUPERSEDED.items(),
    _POD_RANGE,
    (f"{_POLICY}.services_ipv4_cidr_block", f"{_POLICY}.services_secondary_range_name"),
)
"""Ways to say one thing. Once the file uses one, the others are not inherited."""
_SAME_THING_IN_A_POOL = (
    ("config.disk_size_gb", "config.boot_disk.size_gb"),
    ("config.disk_type", "config.boot_disk.disk_type"),
)
_OWN_SUBNETWORK = (f"{_POLICY}.create_subnetwork", f"{_POLICY}.node_ipv4_cidr_block")
_NAMED_RANGES = tuple(f"{_POLICY}.{key}" for key in addresses.RANGE_NAMES)
_POOL_RANGE = ("network_config.pod_range", "network_config.pod_ipv4_cidr_block")
_LABELS_OF_GKE = ("sandbox.gke.io/", "cloud.google.com/gke-")


def cluster(wanted: Json, inherited: Json) -> Json:
    """The settings of the new cluster, without its pools."""
    if not inherited:
        return wanted
    settings = matching.merged(schema.CLUSTER, wanted, fitted(wanted, inherited)[0])
    if has_private_nodes(settings) and dig(settings, f"{_POLICY}.use_routes"):
        raise Refusal(
            "the cluster's nodes are private, which a cluster with `use_routes` cannot have. "
            "Remove that, or declare `network_config.default_enable_private_nodes: false`."
        )
    return settings


def has_private_nodes(settings: Json) -> bool:
    newer = dig(settings, "network_config.default_enable_private_nodes")
    return bool(dig(settings, "private_cluster_config.enable_private_nodes") or newer)


def drops_aliases(wanted: Json) -> bool:
    return bool(dig(wanted, f"{_POLICY}.use_routes"))


def moves(wanted: Json, inherited: Json, option: str) -> bool:
    """Whether the file names another `network` or `subnetwork`."""
    new, old = wanted.get(option), inherited.get(option)
    return bool(new and old and new.rpartition("/")[2] != old.rpartition("/")[2])


def fitted(wanted: Json, inherited: Json) -> tuple[Json, list[str]]:
    """The inherited settings that can stand beside the declared ones, and the paths of those that cannot."""
    settings, lost = server_defaults.beside(wanted, inherited), []
    _drop_other_spellings(settings, wanted, _SAME_THING)
    own_subnetwork = dig(wanted, f"{_POLICY}.create_subnetwork")
    if moves(wanted, inherited, "network"):
        endpoint = "private_cluster_config.private_endpoint_subnetwork"
        lost += drop(settings, endpoint, writable.SUPERSEDED[endpoint])
    if moves(wanted, inherited, "network") or moves(wanted, inherited, "subnetwork") or own_subnetwork:
        lost += drop(settings, "subnetwork", *_NAMED_RANGES)
    if wanted.get("subnetwork") or own_subnetwork is False or any(dig(wanted, path) for path in _NAMED_RANGES):
        drop(settings, *_OWN_SUBNETWORK)
    if drops_aliases(wanted) and dig(settings, f"{_POLICY}.use_ip_aliases"):
        lost += drop(settings, _POLICY, "default_max_pods_constraint")
    if dig(wanted, f"{_POLICY}.use_ip_aliases"):
        drop(settings, f"{_POLICY}.use_routes")
    if dig(wanted, "network_policy.enabled"):
        drop(settings, "addons_config.network_policy_config")  # Enforcement cannot start with its add-on off.
    if dig(wanted, "network_config.datapath_provider") == rules.DATAPLANE_V2:
        lost += drop(settings, "network_policy")
    return settings, [path for path in lost if dig(wanted, path) is None or path == _POLICY]


def from_pool(cluster: Json, running: Json) -> Json:
    """What a pool can pass on, apart from its size: its settings, without what GKE or Setpoint added."""
    settings = deepcopy(writable.of_pool(cluster, running))
    drop(settings, "name", "network_config.pod_ipv4_cidr_block", f"config.resource_labels.{live.STAND_IN_LABEL}")
    network, config = settings.get("network_config", {}), settings.get("config", {})
    if network.get("pod_range") == dig(cluster, f"{_POLICY}.cluster_secondary_range_name"):
        drop(network, "pod_range")
    if "taints" in config:
        config["taints"] = [taint for taint in config["taints"] if not matching.added_by_gke("taints", taint)]
    if "labels" in config:
        config["labels"] = {key: text for key, text in config["labels"].items() if not key.startswith(_LABELS_OF_GKE)}
    return settings


def pool(wanted: Json, inherited: Json, size: int | None) -> Json:
    """The body of the new pool. `size` is the old one's, which only a `node_count` that is held overrules."""
    settings = deepcopy(inherited)
    _drop_other_spellings(settings, wanted, _SAME_THING_IN_A_POOL)
    for one, other in (("config.spot", "config.preemptible"), ("config.preemptible", "config.spot")):
        if dig(wanted, one):
            drop(settings, other)
    if any(dig(wanted, path) for path in (*_POOL_RANGE, "network_config.create_pod_range")):
        drop(settings, *_POOL_RANGE)
    body = matching.merged(schema.POOL, {key: value for key, value in wanted.items() if key != "node_count"}, settings)
    body = server_defaults.without_stock_image(body)
    if "management" in body and "management" not in inherited:
        body["management"] = {"auto_upgrade": True, "auto_repair": True} | body["management"]
    body["autoscaling"] = declared.autoscaling(wanted, inherited.get("autoscaling", {}))
    if size is None or ("node_count" in wanted and not live.autoscales(body)):
        size = declared.first_count(wanted | {"autoscaling": body["autoscaling"]})
    return body | {"initial_node_count": size}


def within_total(body: Json, cluster_zones: int) -> Json:
    """The body of a new pool, with no more nodes than its autoscaler allows in all its zones together."""
    zones = len(body.get("locations", ())) or cluster_zones
    size = declared.within_total(body["initial_node_count"], body.get("autoscaling", {}), zones)
    return body | {"initial_node_count": size}


def _drop_other_spellings(settings: Json, wanted: Json, groups: tuple[tuple[str, ...], ...]) -> None:
    for group in groups:
        if any(dig(wanted, path) not in (None, "") for path in group):
            drop(settings, *(path for path in group if dig(wanted, path) in (None, "")))
