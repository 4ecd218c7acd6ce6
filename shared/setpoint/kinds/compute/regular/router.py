"""The kind `gce_router`, with its NATs. Google has no resource for a NAT: each write sends the router's whole list."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from setpoint.kinds.compute.paths import place
from setpoint.kinds.compute.regular.base import Regular
from setpoint.kinds.compute.regular.options import (
    FIXED,
    UPPER,
    AddressLink,
    Description,
    NetworkLink,
    Range,
    RegionalSpec,
    SubnetworkLink,
    Takes,
)
from setpoint.kinds.google_options import Name
from setpoint.model.kind import Json, Observed
from setpoint.model.options.shapes import Narrows
from setpoint.model.options.values import CommaList, Options

_LISTED = "LIST_OF_SUBNETWORKS"
_Sources = Literal["ALL_SUBNETWORKS_ALL_IP_RANGES", "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES", "LIST_OF_SUBNETWORKS"]


class NatSubnetwork(Options):
    name: SubnetworkLink = Field(description="The subnetwork.")
    source_ip_ranges_to_nat: Annotated[list[Annotated[str, UPPER]], CommaList, Narrows("every range")] = Field(
        ["ALL_IP_RANGES"], description="Which of its ranges."
    )
    secondary_ip_range_names: Annotated[list[Name], CommaList] | None = Field(
        None, description="For LIST_OF_SECONDARY_IP_RANGES."
    )


class NatLog(Options):
    enable: bool = Field(description="Whether it logs.")
    filter: Annotated[Literal["ERRORS_ONLY", "TRANSLATIONS_ONLY", "ALL"], UPPER] | None = Field(
        None, description="What."
    )


class Nat(Options):
    name: Name = Field(description="Its name.")
    nat_ips: Annotated[list[AddressLink], CommaList] = Field(
        default_factory=list, description="Reserved addresses. Without any, Google allocates them."
    )
    nat_ip_allocate_option: Annotated[Literal["AUTO_ONLY", "MANUAL_ONLY"], UPPER] | None = Field(
        None, description="It follows from `nat_ips`."
    )
    subnetworks: Annotated[list[NatSubnetwork], Narrows("the whole region")] = Field(
        default_factory=list, description="Whom it serves. If omitted, the whole region."
    )
    source_subnetwork_ip_ranges_to_nat: Annotated[Annotated[_Sources, UPPER] | None, Narrows("every range")] = Field(
        None, description="It follows from `subnetworks`."
    )
    min_ports_per_vm: int | None = Field(None, ge=2, le=65536, description="64 by default.")
    log_config: NatLog | None = Field(None, description="Logging.")

    @model_validator(mode="after")
    def _agrees(self) -> Self:
        if self.nat_ip_allocate_option and (self.nat_ip_allocate_option == "MANUAL_ONLY") != bool(self.nat_ips):
            raise ValueError("`nat_ips` goes with MANUAL_ONLY, and only with that")
        if self.source_subnetwork_ip_ranges_to_nat and (self.source_subnetwork_ip_ranges_to_nat == _LISTED) != bool(
            self.subnetworks
        ):
            raise ValueError(f"`subnetworks` goes with {_LISTED}, and only with that")
        return self


class AdvertisedRange(Options):
    range: Range = Field(description="Its addresses.")
    description: str | None = Field(None, description="Free text.")


class Bgp(Options):
    asn: int | None = Field(None, description="A private AS number.")
    advertise_mode: Annotated[Literal["DEFAULT", "CUSTOM"], UPPER] | None = Field(
        None, description="What it advertises."
    )
    advertised_groups: Annotated[list[str], CommaList] | None = Field(None, description="For CUSTOM: ALL_SUBNETS.")
    advertised_ip_ranges: list[AdvertisedRange] | None = Field(None, description="For CUSTOM.")


class RouterSpec(RegionalSpec):
    network: Annotated[NetworkLink | None, FIXED] = Field(None, description="Its network.")
    description: Description | None = Field(None, description="Free text.")
    bgp: Bgp | None = Field(None, description="Not needed for NAT.")
    nats: Annotated[list[Nat] | None, Takes(key="name")] = Field(
        None, description="Its NATs. Those that others add stay."
    )


class Router(Regular[RouterSpec]):
    name = "gce_router"
    spec = RouterSpec
    collection = "routers"
    calls = ("routers.update", "networks.updatePolicy", "addresses.use", "subnetworks.use")
    unset = {"enable": False, "advertise_mode": "DEFAULT"}  # noqa: RUF012
    required = ("network",)
    columns = ("name", "region", "network")

    def declared(self, spec: RouterSpec) -> Json:
        own = super().declared(spec)
        return own | ({"nats": [_completed(spec, nat) for nat in own["nats"]]} if "nats" in own else {})

    def uses(self, spec: RouterSpec) -> list[tuple[str, str, bool]]:
        addresses = (place(path)[1] for nat in self.declared(spec).get("nats", ()) for path in nat["nat_ips"])
        return [("nats", f"the address {each.name} in {each.scope}", True) for each in addresses]

    def loses(self, observed: Observed) -> tuple[str, ...]:
        parts = {"nats": "the NAT {}, and every connection through it", "bgpPeers": "the BGP session {}"}
        return tuple(words.format(each["name"]) for part, words in parts.items() for each in observed.raw.get(part, ()))

    def coexists(self, old: Json, new: Json) -> bool:
        """Two NATs cannot serve one subnetwork."""
        return not (old["nats"] and all(old[option] == new.get(option) for option in ("network", "region")))


def _completed(spec: RouterSpec, nat: Json) -> Json:
    region = f"regions/{spec.region}"
    implied = {
        "nat_ip_allocate_option": "MANUAL_ONLY" if nat["nat_ips"] else "AUTO_ONLY",
        "source_subnetwork_ip_ranges_to_nat": _LISTED if nat["subnetworks"] else "ALL_SUBNETWORKS_ALL_IP_RANGES",
    }
    addresses = [spec.path(each, f"{region}/addresses") for each in nat["nat_ips"]]
    served = [each | {"name": spec.path(each["name"], f"{region}/subnetworks")} for each in nat["subnetworks"]]
    return implied | nat | {"nat_ips": addresses, "subnetworks": served}
