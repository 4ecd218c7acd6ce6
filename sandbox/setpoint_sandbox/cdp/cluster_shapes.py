"""The fields of the requests that create a Data Lake or a Data Hub. A name that ends in `!` is required."""

from setpoint_sandbox.core.shapes import Shape, fields

_TAGS = [fields(str, "key! value!")]
_IMAGE = fields(str, "id catalogName os")
_AZURE: Shape = {
    "loadBalancerSku": {"BASIC", "STANDARD", "NONE"},
    "databaseType": {"FLEXIBLE_SERVER", "SINGLE_SERVER"},
    "flexibleServerDelegatedSubnetId": str,
}
_LAKE: Shape = {
    **fields(str, "datalakeName! environmentName! runtime"),
    "scale": {"LIGHT_DUTY", "MEDIUM_DUTY_HA", "ENTERPRISE"},
    "tags": _TAGS,
    "image": _IMAGE,
    "multiAz": bool,
    "javaVersion": int,
    "recipes": [{"instanceGroupName!": str, "recipeNames": [str]}],
    "customInstanceGroups": [fields(str, "name! instanceType")],
}
LAKE: dict[str, Shape] = {
    "AWS": {
        **_LAKE,
        **fields(bool, "enableRangerRaz enableRangerRms"),
        "cloudProviderConfiguration!": fields(str, "instanceProfile! storageBucketLocation!"),
        "architecture": {"ARM64", "X86_64"},
    },
    "Azure": {
        **_LAKE,
        **_AZURE,
        "enableRangerRaz": bool,
        "cloudProviderConfiguration!": fields(str, "managedIdentity! storageLocation!"),
    },
    "GCP": {**_LAKE, "cloudProviderConfiguration!": fields(str, "serviceAccountEmail! storageLocation!")},
}

_GROUP: Shape = {
    **fields(str, "instanceGroupName! instanceGroupType! instanceType! recoveryMode"),
    "nodeCount!": int,
    "attachedVolumeConfiguration!": [{**fields(int, "volumeSize! volumeCount!"), "volumeType!": str}],
    "recipeNames": [str],
}
_ZONED_GROUP: Shape = {**_GROUP, "rootVolumeSize!": int, "availabilityZones": [str]}
_HUB: Shape = {
    **fields(str, "clusterName clusterDefinitionName environmentName clusterTemplateName"),
    **fields(str, "customConfigurationsName requestTemplate"),
    "image": _IMAGE,
    "tags": _TAGS,
    "datahubDatabase": {"HA", "NON_HA", "NONE"},
    "multiAz": bool,
    "clusterExtension": {"customProperties": str},
    "javaVersion": int,
}
HUB: dict[str, Shape] = {
    "AWS": {
        **_HUB,
        **fields(str, "clusterDefinition environment clusterTemplate subnetId architecture"),
        "subnetIds": [str],
        "enableLoadBalancer": bool,
        "instanceGroups": [
            {
                **_GROUP,
                "rootVolumeSize": int,
                "volumeEncryption": {"enableEncryption": bool, "encryptionKey": str},
                "subnetIds": [str],
            }
        ],
    },
    "Azure": {**_HUB, **_AZURE, "subnetId": str, "enableLoadBalancer": bool, "instanceGroups": [_ZONED_GROUP]},
    "GCP": {**_HUB, "subnetName": str, "instanceGroups": [_ZONED_GROUP]},
}
