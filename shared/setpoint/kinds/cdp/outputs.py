"""An environment's outputs: what CDP describes, in snake_case and without its secret."""

import re
from typing import Any

from setpoint.kinds.cdp import clusters, statuses
from setpoint.model.kind import Json
from setpoint.model.options.values import MASK

# `proxy_config` is not here because it holds the masked password. The `proxy` outputs stand in for it.
REFERABLE = (
    "name",
    "environment_name",
    "crn",
    "status",
    "status_reason",
    "cloud_platform",
    "region",
    "credential_name",
    "description",
    "created",
    "creator",
    "environment_type",
    "authentication",
    "freeipa",
    "log_storage",
    "backup_storage",
    "network",
    "security_access",
    "tags",
    "workload_analytics",
    "aws_details",
    "azure_details",
    "gcp_details",
    "proxy",
    "proxy_host",
    "proxy_port",
    "attached_notes",
)

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_KEYED_BY_USERS = ("subnetMetadata", "userDefined", "defaults")


def outputs_of(environment: Json) -> Json:
    described = {key: value for key, value in environment.items() if key not in (clusters.KEY, clusters.UNLISTED)}
    outputs: Json = dict.fromkeys((*REFERABLE, "proxy_config")) | snake(described)
    proxy = outputs["proxy_config"] or {}
    if "password" in proxy:
        proxy["password"] = MASK
    return outputs | {
        "name": outputs["environment_name"],
        "proxy": proxy.get("proxy_config_name"),
        "proxy_host": proxy.get("host"),
        "proxy_port": proxy.get("port"),
        "attached_notes": _attached_notes(environment),
    }


def _attached_notes(environment: Json) -> str | None:
    """Sorted, so that another order in CDP's lists is no change."""
    power = statuses.power(environment["status"])
    expected = {"on": ("running",), "off": ("stopped",), None: ("running", "stopped")}[power]
    notes = sorted(str(each) for each in clusters.of(environment) if each.state not in expected)
    notes += [f"cannot list {title}s: {why}" for title, why in environment.get(clusters.UNLISTED, {}).items()]
    return "; ".join(note.rstrip(".") for note in notes) or None


def snake(value: Any, keep_keys: bool = False) -> Any:
    if isinstance(value, list):
        return [snake(item) for item in value]
    if not isinstance(value, dict):
        return value
    if keep_keys:
        return {key: snake(inner) for key, inner in value.items()}
    return {_WORD_START.sub("_", key).lower(): snake(inner, key in _KEYED_BY_USERS) for key, inner in value.items()}
