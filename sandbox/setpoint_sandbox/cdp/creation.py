"""Checks a create request, and turns it into the environment that `describeEnvironment` shows.

The reply has no place for the tunnel, the encryption keys of AWS and GCP, or several other settings.
"""

import re
import uuid
from ipaddress import ip_network

from setpoint_sandbox.cdp.errors import refusal
from setpoint_sandbox.core.errors import Json
from setpoint_sandbox.core.shapes import present

_ACCOUNT = "9d74eee4-1cad-45d7-b645-7ccf9edbb73d"
_REGIONS = {"AWS": r"[a-z]{2}(-[a-z]+)+-[0-9]", "AZURE": r"[A-Za-z][A-Za-z0-9 ]+", "GCP": r"[a-z]+-[a-z]+[0-9]+"}
_INSTANCE_TYPES = {"AWS": "m5.large", "AZURE": "Standard_DS3_v2", "GCP": "e2-standard-2"}


def crn(service: str, kind: str, seed: str) -> str:
    return f"crn:cdp:{service}:us-west-1:{_ACCOUNT}:{kind}:{uuid.uuid5(uuid.NAMESPACE_OID, seed)}"


def credential_exists(name: str) -> bool:
    return not name.startswith("missing")


def check_tags(tags: dict[str, str]) -> dict[str, str]:
    for key in tags:
        if not key or key.startswith("Cloudera-"):
            raise refusal(400, f"The tag key '{key}' is empty or reserved.")
    return tags


def build(cloud: str, body: Json, serial: str, created: str) -> Json:
    _check(cloud, body)
    name, own, creator = body["environmentName"], crn("environments", "environment", serial), crn("iam", "user", "")
    defaults = {"Cloudera-Resource-Name": own, "Cloudera-Creator-Resource-Name": creator}
    tags = check_tags({tag["key"]: tag["value"] for tag in body.get("tags", [])})
    network = _network(cloud, body)
    environment = {
        **_pick(body, "environmentName credentialName region description customDockerRegistry"),
        **_storage(cloud, body.get("logStorage")),
        "crn": own,
        "cloudPlatform": cloud,
        "created": created,
        "creator": creator,
        "environmentType": body.get("environmentType", "PUBLIC_CLOUD"),
        "network": network,
        "authentication": body.get("authentication", _pick(body, "publicKey")) | {"loginUserName": "cloudbreak"},
        "securityAccess": _security_access(body.get("securityAccess", {})),
        "workloadAnalytics": body.get("workloadAnalytics", False),
        "freeipa": _freeipa(cloud, body, serial, network["subnetIds"]),
        "proxyConfig": _proxy(body["proxyConfigName"]) if "proxyConfigName" in body else None,
        "tags": {"userDefined": tags, "defaults": defaults | {"Cloudera-Environment-Name": name}},
        "computeClusterEnabled": body.get("enableComputeCluster", False),
        f"{cloud.lower()}ComputeClusterConfiguration": body.get("computeClusterConfiguration"),
        f"{cloud.lower()}Details": _details(cloud, body),
    }
    if azure := body.get("dataServices", {}).get("azure"):
        environment["dataServices"] = {"azure": _pick(azure, "sharedManagedIdentity")}
    return present(environment)


def _check(cloud: str, body: Json) -> None:
    name = body["environmentName"]
    if not (5 <= len(name) <= 28 and re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name)):
        raise refusal(
            400,
            "The environment's name must have 5 to 28 lowercase letters, digits and single hyphens, "
            "start with a letter, and not end with a hyphen.",
        )
    if not credential_exists(body["credentialName"]):
        raise refusal(400, f"No credential found with name [{body['credentialName']}] in the workspace.")
    if not re.fullmatch(_REGIONS[cloud], body["region"]):
        raise refusal(400, f"Region [{body['region']}] is not supported on {cloud}.")
    if len({tag["key"] for tag in body.get("tags", [])}) != len(body.get("tags", [])):
        raise refusal(400, "Tag keys must be unique.")
    if not 1 <= body.get("freeIpa", {}).get("instanceCountByGroup", 1) <= 3:
        raise refusal(400, "FreeIPA must have between 1 and 3 instances per group.")
    if cloud != "GCP":
        _check_access(body["securityAccess"])
    if cloud == "AWS":
        if len(body["authentication"]) != 1:
            raise refusal(400, "Exactly one of publicKey and publicKeyId must be given.")
        if not (body.get("vpcId") and body.get("subnetIds")):
            raise refusal(400, "vpcId and subnetIds must be given: CDP no longer creates networks.")


def _check_access(access: Json) -> None:
    groups = set(_security_access(access)) - {"cidr"}
    if len(groups) != (0 if "cidr" in access else 2):
        raise refusal(400, "Security access takes either a CIDR, or both the default and the Knox security group.")
    try:
        for block in access["cidr"].split(",") if "cidr" in access else []:
            ip_network(block, strict=False)
    except ValueError:
        raise refusal(400, f"The format of the CIDR '{access['cidr']}' is not accepted.") from None


def _pick(source: Json, names: str) -> Json:
    return {name: source[name] for name in names.split() if name in source}


def _security_access(sent: Json) -> Json:
    joined = {
        "securityGroupIdForKnox": ",".join(sent.get("securityGroupIDsForKnox", [])) or None,
        "defaultSecurityGroupId": ",".join(sent.get("defaultSecurityGroupIDs", [])) or None,
    }
    return present(joined) | _pick(sent, "cidr securityGroupIdForKnox defaultSecurityGroupId")


def _storage(cloud: str, sent: Json | None) -> Json:
    if not sent:
        return {"logStorage": {"enabled": False}}
    key, logs = f"{cloud.lower()}Details", dict(sent)
    backups = logs.pop("backupStorageLocationBase", logs["storageLocationBase"])
    return {
        "logStorage": {"enabled": True, key: logs},
        "backupStorage": {"enabled": True, key: logs | {"storageLocationBase": backups}},
    }


def _network(cloud: str, body: Json) -> Json:
    existing = dict(body.get("existingNetworkParams", {}))
    if cloud == "AWS":
        subnets, details = body["subnetIds"], _pick(body, "vpcId")
    else:
        subnets = existing.pop("subnetIds" if cloud == "AZURE" else "subnetNames")
        details = existing | _pick(body, "usePublicIp enableOutboundLoadBalancer flexibleServerSubnetIds")
    return {
        "networkName": body["environmentName"],
        # The backend keeps a set, so the order of the request is lost.
        "subnetIds": sorted(set(subnets), reverse=True),
        "subnetMetadata": {
            subnet: {"subnetId": subnet, "subnetName": subnet, "cidr": f"10.10.{index % 256}.0/24"}
            for index, subnet in enumerate(subnets)
        },
        "networkCidr": "10.10.0.0/16",
        "endpointAccessGatewayScheme": "PRIVATE",
        **_pick(body, "endpointAccessGatewayScheme endpointAccessGatewaySubnetIds"),
        cloud.lower(): details,
    }


def _details(cloud: str, body: Json) -> Json:
    if cloud == "AWS":
        return _pick(body, "s3GuardTableName")
    if cloud == "GCP":
        return _pick(body["existingNetworkParams"], "sharedProjectId")
    encryption = _pick(body, "encryptionKeyUrl encryptionKeyResourceGroupName encryptionUserManagedIdentity")
    return present(_pick(body, "resourceGroupName") | {"resourceEncryptionParameters": encryption})


def _freeipa(cloud: str, body: Json, serial: str, subnets: list[str]) -> Json:
    sent, image = body.get("freeIpa", {}), body.get("image", {})
    count, domain = sent.get("instanceCountByGroup", 1), f"{body['environmentName'][:8].rstrip('-')}.cloudera.example"
    instances = [
        {
            "instanceId": f"i-{serial[-8:]}{index}",
            "instanceGroup": "master",
            "instanceStatus": "CREATED",
            "instanceType": "GATEWAY" if index else "GATEWAY_PRIMARY",
            "instanceVmType": sent.get("instanceType", _INSTANCE_TYPES[cloud]),
            "discoveryFQDN": f"ipaserver{index}.{domain}",
            "privateIP": f"10.10.0.{10 + index}",
            "subnetId": subnets[0],
        }
        for index in range(count)
    ]
    return {
        "crn": crn("freeipa", "freeipa", serial),
        "domain": domain,
        "hostname": "ipaserver",
        "serverIP": [instance["privateIP"] for instance in instances],
        "recipes": sent.get("recipes", []),
        "instances": instances,
        "instanceCountByGroup": count,
        "multiAz": sent.get("multiAz", False),
        "imageDetails": {
            "imageId": image.get("id", str(uuid.uuid5(uuid.NAMESPACE_OID, cloud))),
            "imageCatalogName": image.get("catalog", "cdp-default"),
            "imageOs": image.get("os", "redhat8"),
        },
    }


def _proxy(name: str) -> Json:
    if name.startswith("missing"):
        raise refusal(400, f"No proxy config found with name [{name}].")
    return {
        "proxyConfigName": name,
        "crn": crn("environments", "proxyConfig", name),
        "protocol": "http",
        "host": "proxy.example",
        "port": 3128,
        "user": "proxy-user",
        "password": "sandbox-proxy-password",
    }
