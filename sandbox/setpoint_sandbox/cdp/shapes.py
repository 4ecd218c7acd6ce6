"""The fields that CDP's requests take. A name that ends in `!` is required."""

from typing import Any

from setpoint_sandbox.cdp.errors import refusal
from setpoint_sandbox.core.errors import Json
from setpoint_sandbox.core.shapes import Shape, conform, fields

_FREEIPA: Shape = {"instanceCountByGroup": int, "recipes": [str], "instanceType": str, "multiAz": bool}
_GROUPS = fields(str, "securityGroupIdForKnox defaultSecurityGroupId")
_ACCESS: Shape = {"cidr": str, **_GROUPS, **fields([str], "securityGroupIDsForKnox defaultSecurityGroupIDs")}
_KUBERNETES: Shape = {"privateCluster": bool, **fields([str], "kubeApiAuthorizedIpRanges workerNodeSubnets")}
_STORAGE = fields(str, "storageLocationBase! backupStorageLocationBase")
_COMMON: Shape = {
    **fields(str, "environmentName! credentialName! region! description proxyConfigName"),
    **fields(bool, "enableTunnel workloadAnalytics"),
    "endpointAccessGatewayScheme": {"PUBLIC", "PRIVATE"},
    "endpointAccessGatewaySubnetIds": [str],
    "tags": [fields(str, "key! value!")],
    "customDockerRegistry": {"crn!": str},
    "environmentType": {"PUBLIC_CLOUD", "HYBRID"},
}

CREATE: dict[str, Shape] = {
    "AWS": {
        **_COMMON,
        **fields(str, "vpcId s3GuardTableName encryptionKeyArn"),
        **fields(bool, "createPrivateSubnets createServiceEndpoints enableComputeCluster"),
        "securityAccess!": _ACCESS,
        "authentication!": fields(str, "publicKey publicKeyId"),
        "logStorage!": {**_STORAGE, "instanceProfile!": str},
        "subnetIds": [str],
        "freeIpa": {**_FREEIPA, "architecture": {"ARM64", "X86_64"}},
        "computeClusterConfiguration": _KUBERNETES,
        "image": fields(str, "catalog id os"),
    },
    "Azure": {
        **_COMMON,
        **fields(str, "publicKey! resourceGroupName"),
        **fields(str, "encryptionUserManagedIdentity encryptionKeyUrl encryptionKeyResourceGroupName"),
        **fields(bool, "usePublicIp! createPrivateEndpoints encryptionAtHost"),
        **fields(bool, "enableOutboundLoadBalancer enableComputeCluster"),
        **fields([str], "availabilityZones flexibleServerSubnetIds"),
        "securityAccess!": _ACCESS,
        "logStorage!": {**_STORAGE, "managedIdentity!": str},
        "existingNetworkParams!": {
            **fields(str, "networkId! resourceGroupName! databasePrivateDnsZoneId aksPrivateDnsZoneId"),
            "subnetIds!": [str],
        },
        "freeIpa": _FREEIPA,
        "computeClusterConfiguration": {**_KUBERNETES, "outboundType": {"udr"}},
        "image": fields(str, "catalog id os"),
        "dataServices": {"azure": fields(str, "sharedManagedIdentity! aksPrivateDnsZoneId")},
    },
    "GCP": {
        **_COMMON,
        **fields(str, "publicKey! encryptionKey"),
        "usePublicIp!": bool,
        "existingNetworkParams!": {"networkName!": str, "subnetNames!": [str], "sharedProjectId": str},
        "securityAccess": _GROUPS,
        "logStorage": {**_STORAGE, "serviceAccountEmail!": str},
        "freeIpa": _FREEIPA,
        "availabilityZones": [str],
    },
}


def read(body: Json, shape: Shape) -> Json:
    parsed = conform(body, _unmarked(shape), "request")
    _check_required(parsed, shape, "")
    return parsed


def _unmarked(shape: Any) -> Any:
    if isinstance(shape, dict):
        return {field.rstrip("!"): _unmarked(inner) for field, inner in shape.items()}
    return [_unmarked(shape[0])] if isinstance(shape, list) else shape


def _check_required(value: Any, shape: Any, where: str) -> None:
    if isinstance(shape, list):
        for item in value:
            _check_required(item, shape[0], where)
    elif isinstance(shape, dict):
        for marked, inner in shape.items():
            field = marked.rstrip("!")
            if marked != field and value.get(field) in (None, "", []):
                raise refusal(400, f"The field '{where}{field}' is required.")
            if field in value:
                _check_required(value[field], inner, f"{where}{field}.")
