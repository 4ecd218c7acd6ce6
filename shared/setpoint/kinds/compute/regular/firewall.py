"""The kind `gce_firewall`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from setpoint.kinds.compute.regular.base import Regular
from setpoint.kinds.compute.regular.options import FIXED, UPPER, Description, GlobalSpec, NetworkLink, Ranges
from setpoint.kinds.google_options import Name
from setpoint.model.errors import Lacking
from setpoint.model.kind import Change, Json, Observed, Subject
from setpoint.model.options.values import CommaList, Options, matching

_SOURCES = ("source_ranges", "source_tags", "source_service_accounts")
_TOGETHER = (_SOURCES, ("target_tags", "target_service_accounts"), ("allowed", "denied"))
"""Each group is one setting. Otherwise a rule that went from a range to a tag would stay open to that range."""
_NO_SOURCE = (
    "an ingress rule with no source would be open to everyone. Give `source_ranges`, `source_tags` or "
    "`source_service_accounts`; for everyone, write `source_ranges: [0.0.0.0/0]`"
)
_Tags = Annotated[list[Name], CommaList]
_Accounts = Annotated[list[Annotated[str, matching(r"[\w.+-]+@[\w.-]+", "write an email address")]], CommaList]
_Port = Annotated[str, matching(r"\d{1,5}(-\d{1,5})?", "write a port such as 443, or a range such as 8000-8999")]
_Protocol = matching(
    r"tcp|udp|icmp|esp|ah|sctp|ipip|all|\d{1,3}", "write tcp, udp, icmp, esp, ah, sctp, ipip, all or a number"
)


class Traffic(Options):
    ip_protocol: Annotated[str, AfterValidator(str.lower), _Protocol] = Field(description="Such as `tcp`, or `all`.")
    ports: Annotated[list[_Port], CommaList] = Field(default_factory=list, description="Without any, every port.")


class LogConfig(Options):
    enable: bool = Field(description="Whether its connections are logged.")


class FirewallSpec(GlobalSpec):
    network: Annotated[NetworkLink | None, FIXED] = Field(None, description="Its network; `default` for a new one.")
    direction: Annotated[Annotated[Literal["INGRESS", "EGRESS"], UPPER] | None, FIXED] = Field(
        None, description="INGRESS by default."
    )
    allowed: list[Traffic] | None = Field(None, min_length=1, description="What it lets through.")
    denied: list[Traffic] | None = Field(None, min_length=1, description="What it stops.")
    source_ranges: Ranges | None = Field(None, description="Where traffic comes from.")
    source_tags: _Tags | None = Field(None, description="From VMs with these tags.")
    source_service_accounts: _Accounts | None = Field(None, description="From VMs with these accounts.")
    destination_ranges: Ranges | None = Field(None, description="Where traffic goes to.")
    target_tags: _Tags | None = Field(None, description="The VMs that it applies to; by default, all.")
    target_service_accounts: _Accounts | None = Field(None, description="The same, by account.")
    priority: int | None = Field(None, ge=0, le=65535, description="The lowest wins; 1000 by default.")
    disabled: bool | None = Field(None, description="`true`: it has no effect.")
    log_config: LogConfig | None = Field(None, description="Logging.")
    description: Description | None = Field(None, description="Free text.")


class Firewall(Regular[FirewallSpec]):
    name = "gce_firewall"
    spec = FirewallSpec
    collection = "firewalls"
    calls = ("firewalls.update", "networks.updatePolicy")
    unset = {"disabled": False, "enable": False, "direction": "INGRESS"}  # noqa: RUF012
    free_text = ("source_service_accounts", "target_service_accounts")
    columns = ("name", "network", "direction", "priority", "source_ranges", "target_tags")

    def problems(self, options: Mapping[str, Any]) -> list[tuple[str, str]]:
        given = [option for option in ("allowed", "denied") if options.get(option)]
        if given[1:]:
            return [("denied", "a rule either allows or denies; make two")]
        ingress = str(options.get("direction") or "INGRESS").upper() == "INGRESS"
        return [(given[0], _NO_SOURCE)] if given and ingress and not any(map(options.get, _SOURCES)) else []

    def declared(self, spec: FirewallSpec) -> Json:
        own = _by_protocol(super().declared(spec))
        return {option: [] for group in _TOGETHER if own.keys() & set(group) for option in group} | own

    def reported(self, raw: Json) -> Json:
        return _by_protocol(super().reported(raw))

    def body(self, spec: FirewallSpec, settings: Json) -> Json:
        if not (settings.get("allowed") or settings.get("denied")):
            raise Lacking("it does not exist, and creating it needs `allowed` or `denied`", "allowed", "denied")
        _check_sources(settings)
        return super().body(spec, {"network": spec.path("default", "global/networks")} | settings)

    def change(self, subject: Subject[FirewallSpec], observed: Observed, change: Change, whole: Any) -> Change:
        if change.field in _SOURCES:
            _check_sources({"direction": observed.outputs["direction"]} | self.declared(subject.spec))
        turned = change.field in ("allowed", "denied") and not (change.old and change.new)
        return replace(change, how="recreate") if turned else change

    def belongs_to(self, observed: Observed) -> str | None:
        return "GKE" if observed.raw["name"].startswith(("gke-", "k8s-")) else None


def _check_sources(settings: Json) -> None:
    if settings.get("direction") != "EGRESS" and not any(map(settings.get, _SOURCES)):
        raise Lacking(_NO_SOURCE, *_SOURCES)


def _by_protocol(settings: Json) -> Json:
    """gcloud makes an entry for each port, and Terraform one for all, which is the same rule."""
    for option in filter(settings.get, ("allowed", "denied")):
        ports = defaultdict(list)
        for entry in settings[option]:
            ports[entry["ip_protocol"]].append(entry.get("ports") or [])
        entries = [{"ip_protocol": name, "ports": [*chain(*each)] if all(each) else []} for name, each in ports.items()]
        settings = settings | {option: entries}
    return settings
