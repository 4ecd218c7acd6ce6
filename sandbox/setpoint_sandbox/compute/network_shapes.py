"""The fields that networking requests may have. Output fields are listed because clients send them back."""

from setpoint_sandbox.compute.shapes import SET_LABELS
from setpoint_sandbox.core.shapes import Shape, fields

_COMMON = fields(str, "kind id name description creationTimestamp selfLink")
_TIER = {"PREMIUM", "STANDARD"}
_PORTS = [{"IPProtocol": str, "ports": [str]}]

NETWORK: Shape = {
    **_COMMON,
    **fields(bool, "autoCreateSubnetworks enableUlaInternalIpv6"),
    "mtu": int,
    "routingConfig": {
        "routingMode": {"REGIONAL", "GLOBAL"},
        "bgpBestPathSelectionMode": {"LEGACY", "STANDARD"},
        "bgpInterRegionCost": {"DEFAULT", "ADD_COST_TO_MED"},
        "bgpAlwaysCompareMed": bool,
    },
    "networkFirewallPolicyEnforcementOrder": {"AFTER_CLASSIC_FIREWALL", "BEFORE_CLASSIC_FIREWALL"},
    "selfLinkWithId": str,
    "subnetworks": [str],
    "peerings": list,
}
ADD_PEERING: Shape = {
    "networkPeering": {
        **fields(str, "name network"),
        **fields(bool, "exchangeSubnetRoutes exportCustomRoutes importCustomRoutes"),
    }
}
ROUTE: Shape = {
    **_COMMON,
    **fields(str, "network destRange nextHopGateway nextHopIp nextHopInstance"),
    "priority": int,
    "tags": [str],
}
SUBNETWORK: Shape = {
    **_COMMON,
    **fields(str, "network ipCidrRange region purpose role state fingerprint gatewayAddress"),
    **fields(bool, "privateIpGoogleAccess enableFlowLogs allowSubnetCidrRoutesOverlap"),
    "stackType": {"IPV4_ONLY", "IPV4_IPV6"},
    "ipv6AccessType": {"EXTERNAL", "INTERNAL"},
    "privateIpv6GoogleAccess": {
        "DISABLE_GOOGLE_ACCESS",
        "ENABLE_BIDIRECTIONAL_ACCESS_TO_GOOGLE",
        "ENABLE_OUTBOUND_VM_ACCESS_TO_GOOGLE",
    },
    "logConfig": dict,
    "secondaryIpRanges": [{"rangeName": str, "ipCidrRange": str, "ipVersion": {"IPV4", "IPV6"}}],
}
FIREWALL: Shape = {
    **_COMMON,
    **fields(_PORTS, "allowed denied"),
    **fields([str], "sourceRanges destinationRanges sourceTags targetTags"),
    **fields([str], "sourceServiceAccounts targetServiceAccounts"),
    "network": str,
    "direction": {"INGRESS", "EGRESS"},
    "priority": int,
    "disabled": bool,
    "logConfig": {"enable": bool, "metadata": {"EXCLUDE_ALL_METADATA", "INCLUDE_ALL_METADATA"}},
}
ADDRESS: Shape = {
    **_COMMON,
    **SET_LABELS,
    **fields(str, "address region subnetwork purpose"),
    "addressType": {"EXTERNAL", "INTERNAL"},
    "ipVersion": {"IPV4"},
    "networkTier": _TIER,
}
_NAT: Shape = {
    "name": str,
    "type": {"PUBLIC", "PRIVATE"},
    "autoNetworkTier": _TIER,
    "natIpAllocateOption": {"AUTO_ONLY", "MANUAL_ONLY"},
    "sourceSubnetworkIpRangesToNat": {
        "ALL_SUBNETWORKS_ALL_IP_RANGES",
        "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES",
        "LIST_OF_SUBNETWORKS",
    },
    "subnetworks": [
        {
            "name": str,
            "sourceIpRangesToNat": [{"ALL_IP_RANGES", "PRIMARY_IP_RANGE", "LIST_OF_SECONDARY_IP_RANGES"}],
            "secondaryIpRangeNames": [str],
        }
    ],
    "endpointTypes": [{"ENDPOINT_TYPE_VM", "ENDPOINT_TYPE_SWG", "ENDPOINT_TYPE_MANAGED_PROXY_LB"}],
    "logConfig": {"enable": bool, "filter": {"ALL", "ERRORS_ONLY", "TRANSLATIONS_ONLY"}},
    **fields([str], "natIps drainNatIps"),
    **fields(list, "rules nat64Subnetworks"),
    # Not in the API, but Terraform's provider sends it to Google with every NAT. It is never stored.
    "initialNatIps": [str],
    **fields(bool, "enableDynamicPortAllocation enableEndpointIndependentMapping"),
    **fields(int, "minPortsPerVm maxPortsPerVm icmpIdleTimeoutSec udpIdleTimeoutSec tcpEstablishedIdleTimeoutSec"),
    **fields(int, "tcpTransitoryIdleTimeoutSec tcpTimeWaitTimeoutSec effectiveTcpTimeWaitTimeoutSec"),
}
ROUTER: Shape = {
    **_COMMON,
    **fields(str, "network region"),
    **fields(list, "interfaces bgpPeers md5AuthenticationKeys"),
    "encryptedInterconnectRouter": bool,
    "bgp": {
        "advertiseMode": {"DEFAULT", "CUSTOM"},
        "advertisedGroups": [{"ALL_SUBNETS"}],
        "advertisedIpRanges": [{"range": str, "description": str}],
        "identifierRange": str,
        **fields(int, "asn keepaliveInterval"),
    },
    "nats": [_NAT],
}
