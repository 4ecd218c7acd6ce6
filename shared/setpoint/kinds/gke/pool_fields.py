"""Which of a pool's settings differ, and which of them only a new pool can have."""

from setpoint.kinds.gke import matching, schema
from setpoint.kinds.gke.matching import Difference
from setpoint.model.kind import Json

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
UPDATED_NETWORK = ("network_config.enable_private_nodes", "network_config.network_performance_config")
IN_PLACE = (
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
_NOT_COMPARED = ("name", "initial_node_count", "best_effort_provisioning", "node_count", "autoscaling", "version")


def differences(pool: Json, running: Json) -> list[Difference]:
    """Apart from its size, its autoscaling and its version, which have rules of their own."""
    settings = {key: value for key, value in pool.items() if key not in _NOT_COMPARED}
    return [
        difference
        for difference in matching.differences(schema.POOL, settings, running)
        if not difference.within("network_config.create_pod_range")  # The API takes this, and never returns it.
    ]


def takes_new_pool(difference: Difference) -> bool:
    return difference.within(*_RECREATED) and not difference.within(*UPDATED_NETWORK)
