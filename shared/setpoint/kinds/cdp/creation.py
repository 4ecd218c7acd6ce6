"""The request that creates an environment, on each cloud."""

import re
from typing import Any

from setpoint.kinds.cdp.spec import EnvironmentSpec
from setpoint.model.errors import Refusal
from setpoint.model.kind import MARK_LABEL, Action, Json

_DEFAULTS = {
    "workload_analytics": True,
    "public_ip": False,
    "use_single_resource_group": False,
    "freeipa.instanceCountByGroup": 2,
}
"""The Ansible module's, so that a pasted task makes the same environment."""

LOG_IDENTITY = {"aws": "instanceProfile", "azure": "managedIdentity", "gcp": "serviceAccountEmail"}

_CALLS = {"aws": "createAWSEnvironment", "azure": "createAzureEnvironment", "gcp": "createGCPEnvironment"}
_NAME = re.compile(r"[a-z](-?[a-z0-9])+")


def with_defaults(spec: EnvironmentSpec) -> Json:
    """The settings that a creation uses."""
    # The control plane reaches hosts that have no public address only through the tunnel. On AWS the subnets decide
    # about addresses, and a tunnel works with or without them.
    return _DEFAULTS | {"tunnel": not spec.public_ip} | spec.settings()


def creation(spec: EnvironmentSpec, mark: str) -> Action:
    cloud = _check(spec)
    values = with_defaults(spec)
    tags = (spec.tags or {}) | {MARK_LABEL: mark}
    body = {
        "environmentName": spec.name,
        "credentialName": spec.credential,
        "region": spec.region,
        "description": spec.description,
        "tags": [{"key": key, "value": value} for key, value in tags.items()],
        "enableTunnel": values["tunnel"],
        "workloadAnalytics": values["workload_analytics"],
        "proxyConfigName": spec.proxy,
        "endpointAccessGatewayScheme": spec.endpoint_access_scheme,
        "endpointAccessGatewaySubnetIds": spec.endpoint_access_subnets,
        "availabilityZones": spec.zones,
        "image": {"id": values.get("freeipa.image_id")},
        "freeIpa": {
            "instanceCountByGroup": values["freeipa.instanceCountByGroup"],
            "multiAz": values.get("freeipa.multiAz"),
        },
        "securityAccess": {
            "cidr": spec.inbound_cidr,
            "defaultSecurityGroupId": spec.default_sg,
            "securityGroupIdForKnox": spec.knox_sg,
        },
        "logStorage": {
            "storageLocationBase": spec.log_location,
            "backupStorageLocationBase": spec.backup_location,
            LOG_IDENTITY[cloud]: spec.log_identity,
        },
    }
    summary = f"create environment {spec.name} on {cloud} in {spec.region}"
    return Action("create", summary, _CALLS[cloud], pruned(body | _particular(spec, values)), mark)


def _particular(spec: EnvironmentSpec, values: Json) -> Json:
    if spec.cloud == "aws":
        authentication = {"publicKey": spec.public_key_text, "publicKeyId": spec.public_key_id}
        return {"authentication": authentication, "vpcId": spec.vpc_id, "subnetIds": spec.subnet_ids}
    if spec.cloud == "azure":
        network = {"networkId": spec.vpc_id, "resourceGroupName": spec.resource_gp, "subnetIds": spec.subnet_ids}
    else:
        network = {"networkName": spec.vpc_id, "sharedProjectId": spec.project, "subnetNames": spec.subnet_ids}
    return {
        "publicKey": spec.public_key_text,
        "usePublicIp": values["public_ip"],
        "existingNetworkParams": network,
        "resourceGroupName": spec.resource_gp if spec.use_single_resource_group else None,
    }


def pruned(body: Json) -> Json:
    inner: dict[str, Any] = {key: pruned(value) if isinstance(value, dict) else value for key, value in body.items()}
    return {key: value for key, value in inner.items() if value not in (None, {}, [])}


def _check(spec: EnvironmentSpec) -> str:
    """Returns the cloud."""
    if spec.network_cidr:
        raise Refusal(
            "CDP no longer creates networks, so `network_cidr` cannot make an environment: "
            "create the network first, and name it in `vpc_id` and `subnet_ids`"
        )
    missing = _missing(spec)
    if missing or spec.cloud is None:
        raise Refusal(f"the environment {spec.name} does not exist, and creating it needs {'; '.join(missing)}")
    if not _NAME.fullmatch(spec.name):
        raise Refusal("a new environment's `name` starts with a letter, and has no hyphen last or doubled")
    return spec.cloud


def _missing(spec: EnvironmentSpec) -> list[str]:
    needed = ["cloud", "region", "credential", "log_location", "log_identity", "vpc_id", "subnet_ids"]
    needed += {"azure": ["public_key_text", "resource_gp"], "gcp": ["public_key_text"]}.get(spec.cloud or "", [])
    if spec.default_sg or spec.knox_sg:
        needed += ["default_sg", "knox_sg"]
    absent = ", ".join(f"`{option}`" for option in needed if not getattr(spec, option))
    missing = [absent] if absent else []
    if spec.cloud == "aws" and not (spec.public_key_id or spec.public_key_text):
        missing.append("`public_key_id` or `public_key_text`")
    if spec.cloud in ("aws", "azure") and not (spec.inbound_cidr or spec.default_sg or spec.knox_sg):
        missing.append("`inbound_cidr`, or `default_sg` with `knox_sg`")
    return missing
