"""Networks and subnetworks. The default network, and automatic subnetworks, appear when first asked for."""

from collections import defaultdict
from ipaddress import IPv4Address, IPv4Network

from setpoint_sandbox.compute import names, shapes
from setpoint_sandbox.compute.collection import Collection
from setpoint_sandbox.compute.operations import Operations
from setpoint_sandbox.core.errors import ApiError, Json, invalid, required
from setpoint_sandbox.core.routing import Request, Route
from setpoint_sandbox.core.shapes import conform, present
from setpoint_sandbox.core.world import World


class Networks(Collection):
    singular, plural, level = "network", "networks", names.GLOBAL

    def routes(self) -> list[Route]:
        return [self.get_route(), self.write_route("insert", self._insert)]

    def find(self, path: str) -> Json | None:
        if path not in self.table and names.leaf(path) == "default":
            self.table[path] = _network({"autoCreateSubnetworks": True}) | self.header(path)
        return self.table.get(path)

    def _insert(self, request: Request) -> Json:
        body = conform(request.body, shapes.NETWORK)
        path, header = self.new(names.scope_of(request), body.get("name"))
        if "autoCreateSubnetworks" not in body:
            raise invalid("resource.autoCreateSubnetworks", "", "Legacy networks can no longer be created.")
        return self.create(request, path, _network(body) | header)


class Subnetworks(Collection):
    singular, plural, level = "subnetwork", "subnetworks", names.REGIONAL

    def __init__(self, world: World, operations: Operations, networks: Networks) -> None:
        super().__init__(world, operations)
        self.networks = networks
        self._regions: dict[str, int] = {}
        self._cursors: dict[str, int] = defaultdict(int)

    def routes(self) -> list[Route]:
        return [self.get_route(), self.write_route("insert", self._insert)]

    def find(self, path: str) -> Json | None:
        if path not in self.table:
            _, project, _, region, _, name = path.split("/")
            network = self.networks.find(f"projects/{project}/global/networks/{name}")
            if network and network["autoCreateSubnetworks"]:
                # The real ranges are /20, too small for the fleets that benchmarks put in one region.
                index = self._regions.setdefault(region, len(self._regions)) % 128
                block = IPv4Network(f"10.{128 + index}.0.0/16")
                self.table[path] = _subnetwork(network, block) | self.header(path)
        return self.table.get(path)

    def remove(self, path: str) -> None:
        network = self.networks.get(names.path_of(self.table[path]["network"]))
        self._enlist(network, [url for url in network.get("subnetworks", []) if url != names.link(path)])
        super().remove(path)

    def next_address(self, subnetwork: Json) -> str:
        """The usable addresses in turn, starting again at the end."""
        block, url = IPv4Network(subnetwork["ipCidrRange"]), subnetwork["selfLink"]
        self._cursors[url] += 1
        return str(block[2 + (self._cursors[url] - 1) % capacity(subnetwork)])

    def _enlist(self, network: Json, urls: list[str]) -> None:
        self.networks.amend(names.path_of(network["selfLink"]), subnetworks=urls or None)

    def _insert(self, request: Request) -> Json:
        body, region = conform(request.body, shapes.SUBNETWORK), names.scope_of(request)
        path, header = self.new(region, body.get("name"))
        for field in ("network", "ipCidrRange"):
            if field not in body:
                raise required(f"resource.{field}")
        network_path = names.resolve(body["network"], "resource.network", region, names.GLOBAL, "networks")
        network = self.networks.ready(network_path)
        block, siblings = _block(body["ipCidrRange"]), network.get("subnetworks", [])
        for url in siblings:
            if block.overlaps(IPv4Network(self.table[names.path_of(url)]["ipCidrRange"])):
                message = f"Invalid IPCidrRange: {block} conflicts with existing subnetwork '{names.leaf(url)}'."
                raise ApiError(400, "invalid", message)
        self._enlist(network, [*siblings, header["selfLink"]])
        document = {"privateIpGoogleAccess": False} | present(body) | _subnetwork(network, block) | header
        return self.create(request, path, document)


def capacity(subnetwork: Json) -> int:
    # Two addresses at each end of a range are reserved.
    return IPv4Network(subnetwork["ipCidrRange"]).num_addresses - 4


def check_within(subnetwork: Json, address: str, field: str) -> None:
    block = IPv4Network(subnetwork["ipCidrRange"])
    try:
        usable = block[2] <= IPv4Address(address) <= block[-3]
    except ValueError:
        usable = False
    if not usable:
        raise invalid(field, address, "Requested internal IP address is outside the subnetwork CIDR range.")


def _block(text: str) -> IPv4Network:
    try:
        block = IPv4Network(text)
    except ValueError:
        raise invalid("resource.ipCidrRange", text, "Must be a CIDR address range.") from None
    if not 4 <= block.prefixlen <= 29:
        raise invalid("resource.ipCidrRange", text, "The prefix length must be between 4 and 29.")
    return block


def _network(body: Json) -> Json:
    return {"routingConfig": {"routingMode": "REGIONAL"}} | present(body)


def _subnetwork(network: Json, block: IPv4Network) -> Json:
    return {
        "network": network["selfLink"],
        "ipCidrRange": str(block),
        "gatewayAddress": str(block[1]),
        "purpose": "PRIVATE",
        "stackType": "IPV4_ONLY",
    }
