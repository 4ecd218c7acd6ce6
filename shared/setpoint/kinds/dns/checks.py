"""What Cloud DNS would refuse, worked out from what was read. Zones and record sets are in the API's form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from setpoint.kinds.dns.names import within
from setpoint.kinds.dns.record_set import exclude_each_other, location_name
from setpoint.kinds.dns.zone_spec import network_url
from setpoint.model.kind import Json

_MOST_LABELS = 64
_DELEGATING = {"forwardingConfig": "forwarding", "peeringConfig": "peering"}


@dataclass(frozen=True)
class Contents:
    """What a new record set would find in its zone."""

    zone: Json | None
    """`None` if the caller may not read it."""
    types: Mapping[str, Sequence[str]]
    """By name."""


@dataclass(frozen=True)
class Neighbours:
    """What a zone would find in its project."""

    zones: Mapping[str, Sequence[Json]]
    """By DNS name."""
    checked_networks: set[str] = field(default_factory=set)

    def beside(self, zone: Json) -> Sequence[Json]:
        return self.zones.get(zone["dnsName"].lower(), ())

    def present(self, zone: Json) -> Json | None:
        return next((other for other in self.beside(zone) if other["name"] == zone["name"]), None)


def record_set_flaw(new: Json, contents: Contents) -> str | None:
    name, zone = new["name"], contents.zone
    if new["type"] == "NS" and name.startswith("*."):
        return "an NS record set cannot be a wildcard"
    if zone is None:
        return None
    dns_name = zone["dnsName"].lower()
    if not within(name, dns_name):
        return f"{name} is outside the managed zone {zone['name']}: `name` must end in {dns_name}"
    if new["type"] == "CNAME" and name == dns_name:
        return f"a CNAME cannot be at the zone's own name, {dns_name}: use type A or AAAA, or ALIAS"
    if new["type"] in ("ALIAS", "SOA") and name != dns_name:
        return f"an {new['type']} can only be at the zone's own name, {dns_name}"
    # ALIAS and DNSKEY depend on DNSSEC's state too. That is left to Cloud DNS, as the same apply may change it first.
    if new["type"] in ("ALIAS", "DNSKEY", "DS") and _is_private(zone):
        return f"type {new['type']} is for public zones, and {zone['name']} is private"
    if sort := _sort(zone):
        return f"{zone['name']} is a {sort} zone, which cannot hold record sets"
    return None


def rival_sets(new: Json, contents: Contents) -> list[str]:
    """The location names of the sets that cannot stand beside it."""
    types = contents.types.get(new["name"], ())
    return [location_name(new["name"], other) for other in types if exclude_each_other(new["type"], other)]


def zone_flaw(new: Json, neighbours: Neighbours, update: bool) -> str | None:
    if len(new.get("labels", ())) > _MOST_LABELS:
        return f"with those that others added, the zone would have more than {_MOST_LABELS} labels"
    if _is_private(new):
        if _is_signed(new):
            return "a private zone cannot have DNSSEC: remove `dnssec_config`, or set its `state` to `off`"
    elif _viewers(new) or _sort(new):
        return "the zone is public, and networks, forwarding and peering are for private ones: set `visibility`"
    elif not update and new["dnsName"].count(".") < 2:
        return f"a public zone cannot be a top-level domain such as {new['dnsName']}"
    old = neighbours.present(new) if update else None
    return _transition_flaw(old, new) if old else None


def _transition_flaw(old: Json, new: Json) -> str | None:
    if _sort(old) != _sort(new):
        return f"an existing zone cannot become a {_sort(new)} zone: give it a new `name`"
    if _is_signed(old) and _is_signed(new) and _signing(old) != _signing(new):
        return "`non_existence` and `default_key_specs` change only while DNSSEC's `state` is `off`"
    return None


def rival_zones(new: Json, neighbours: Neighbours) -> list[str]:
    """The names of the other zones that cannot stand beside it."""
    return [other["name"] for other in neighbours.beside(new) if other["name"] != new["name"] and clash(new, other)]


def clash(one: Json, other: Json) -> bool:
    """A network or a cluster cannot see two private zones with the same DNS name."""
    return one["dnsName"].lower() == other["dnsName"].lower() and bool(_viewers(one) & _viewers(other))


def new_networks(new: Json, neighbours: Neighbours, update: bool) -> set[str]:
    """The URLs that the write introduces. A network that the zone has already is no reason to refuse an update."""
    old = neighbours.present(new) if update else None
    return _networks(new) - _networks(old or {})


def _is_private(zone: Json) -> bool:
    return zone.get("visibility") == "private"


def _is_signed(zone: Json) -> bool:
    return bool(zone.get("dnssecConfig", {}).get("state", "off") != "off")


def _signing(zone: Json) -> tuple[object, ...]:
    config = zone["dnssecConfig"]
    keys = {
        (key.get("keyType"), key.get("algorithm"), key.get("keyLength")) for key in config.get("defaultKeySpecs", ())
    }
    return config.get("nonExistence"), keys


def _sort(zone: Json) -> str | None:
    return next((sort for block, sort in _DELEGATING.items() if zone.get(block)), None)


def _urls(entries: Sequence[Json]) -> set[str]:
    return {network_url(entry["networkUrl"]) for entry in entries if entry.get("networkUrl")}


def _viewers(zone: Json) -> set[str]:
    config = zone.get("privateVisibilityConfig", {})
    return _urls(config.get("networks", ())) | {each["gkeClusterName"] for each in config.get("gkeClusters", ())}


def _networks(zone: Json) -> set[str]:
    seeing = zone.get("privateVisibilityConfig", {}).get("networks", ())
    return _urls([*seeing, zone.get("peeringConfig", {}).get("targetNetwork", {})])
