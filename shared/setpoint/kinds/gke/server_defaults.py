"""Settings that GKE adds by itself, and that do harm when they are sent back or written into a file."""

from copy import deepcopy

from setpoint.model.kind import Json
from setpoint.model.manifest.references import dig

_ENDPOINTS = "control_plane_endpoints_config.ip_endpoints_config"
_AUTHORIZED = ("master_authorized_networks_config", f"{_ENDPOINTS}.authorized_networks_config")
_FROM_GOOGLE_CLOUD = "gcp_public_cidrs_access_enabled"
_PROVISIONED = "autoprovisioning_node_pool_defaults"
_STOCK_SCOPES = (
    "devstorage.read_only",
    "logging.write",
    "monitoring",
    "service.management.readonly",
    "servicecontrol",
    "trace.append",
)
_STOCK_PROVISIONED = {
    "image_type": "COS_CONTAINERD",
    "management": {"auto_repair": True, "auto_upgrade": True},
    "oauth_scopes": [f"https://www.googleapis.com/auth/{scope}" for scope in _STOCK_SCOPES],
    "service_account": "default",
}


def without_stock_image(pool: Json) -> Json:
    """GKE reports the image of every pool, and changes it at each upgrade. Only a custom image is a setting."""
    config = pool.get("config", {})
    if image_type := config.get("image_type"):
        stock = not image_type.upper().startswith("CUSTOM")
    else:
        stock = dig(config, "node_image_config.image_project") == "gke-node-images"
    if not stock:
        return pool
    return pool | {"config": {key: value for key, value in config.items() if key != "node_image_config"}}


def without_idle(cluster: Json) -> Json:
    """Without the defaults of features that are off. GKE adds them again, and may refuse them from a caller."""
    cluster = _without_idle_provisioning(cluster)
    for networks in _authorized_networks(cluster):
        if networks == {_FROM_GOOGLE_CLOUD: True}:
            networks.clear()
    return cluster


def beside(wanted: Json, cluster: Json) -> Json:
    """The live or inherited settings, as they can be sent together with the declared ones."""
    cluster = _without_idle_provisioning(cluster)
    private = dig(wanted, "private_cluster_config.enable_private_endpoint")
    if private or dig(wanted, f"{_ENDPOINTS}.enable_public_endpoint") is False:
        # GKE refuses to admit Google Cloud's public addresses to a cluster that has no public endpoint.
        for networks in _authorized_networks(cluster):
            if networks.get(_FROM_GOOGLE_CLOUD):
                networks[_FROM_GOOGLE_CLOUD] = False
    return cluster


def _without_idle_provisioning(cluster: Json) -> Json:
    cluster = deepcopy(cluster)
    scaling = cluster.get("autoscaling", {})
    if not scaling.get("enable_node_autoprovisioning") and scaling.get(_PROVISIONED) == _STOCK_PROVISIONED:
        del scaling[_PROVISIONED]
    return cluster


def _authorized_networks(cluster: Json) -> list[Json]:
    return [networks for path in _AUTHORIZED if (networks := dig(cluster, path))]
