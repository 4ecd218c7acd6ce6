"""The kind `gce_address`."""

from dataclasses import replace
from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from setpoint.kinds.compute.regular.base import Regular
from setpoint.kinds.compute.regular.options import (
    FIXED,
    UPPER,
    Description,
    NetworkLink,
    RegionalSpec,
    SubnetworkLink,
    Takes,
)
from setpoint.kinds.google_options import Labels
from setpoint.model.errors import Refusal
from setpoint.model.kind import Action, Change, Handover, Json, Observed, Subject
from setpoint.model.options.shapes import Narrows

_LABELS_DUE = "labels_due"
_Ip = Annotated[str, AfterValidator(lambda text: str(ip_address(text.strip())))]
_Type = Annotated[Literal["EXTERNAL", "INTERNAL"], UPPER]


class AddressSpec(RegionalSpec):
    address: Annotated[_Ip | None, Takes("recreate", carried=False)] = Field(
        None, description="By default Google picks one."
    )
    address_type: Annotated[_Type | None, FIXED, Narrows("a public address")] = Field(
        None, description="EXTERNAL, unless it has a `subnetwork`."
    )
    subnetwork: Annotated[SubnetworkLink | None, FIXED, Narrows("a public address")] = Field(
        None, description="For an internal address."
    )
    network: Annotated[NetworkLink | None, FIXED] = Field(None, description="For some values of `purpose`.")
    purpose: Annotated[Annotated[str, UPPER] | None, Takes("recreate", carried=False)] = Field(
        None, description="Such as GCE_ENDPOINT."
    )
    prefix_length: Annotated[int | None, FIXED] = Field(None, ge=1, le=128, description="For a range.")
    network_tier: Annotated[Annotated[Literal["PREMIUM", "STANDARD"], UPPER] | None, FIXED] = Field(
        None, description="For an external address."
    )
    description: Annotated[Description | None, FIXED] = Field(None, description="Free text.")
    labels: Labels | None = Field(None, description="Others' labels stay.")


class Address(Regular[AddressSpec]):
    name = "gce_address"
    spec = AddressSpec
    collection = "addresses"
    calls = ("addresses.setLabels", "addresses.createInternal", "addresses.deleteInternal", "subnetworks.use")
    unset = {"address_type": "EXTERNAL"}  # noqa: RUF012
    columns = ("name", "region", "address", "address_type")
    highlights = ("address",)
    referred_as = ("external_ip", "internal_ip", "nat_ip", "nat_ips", "network_ip")

    def declared(self, spec: AddressSpec) -> Json:
        own = super().declared(spec)
        if not spec.subnetwork:
            return own
        subnetwork = spec.path(spec.subnetwork, f"regions/{spec.region}/subnetworks")
        return {"address_type": "INTERNAL"} | own | {"subnetwork": subnetwork}

    def observe(self, raw: Json, memo: Json) -> Observed:
        # Once it is deleted, the cloud may hand it to a stranger.
        return replace(super().observe(raw, memo), ephemeral=("address",))

    def body(self, spec: AddressSpec, settings: Json) -> Json:
        # Labels can only be set afterwards, and the others belong to one type of address.
        foreign = ("network_tier",) if settings.get("address_type") == "INTERNAL" else ("subnetwork", "network")
        dropped = ("labels", *(option for option in foreign if getattr(spec, option) is None))
        return super().body(spec, {option: value for option, value in settings.items() if option not in dropped})

    def create(self, subject: Subject[AddressSpec]) -> list[Action]:
        """Google takes labels only afterwards, so the inherited ones wait in the memo for the first update."""
        labels = self._inherited(subject).get("labels")
        return [replace(action, memo={_LABELS_DUE: labels}) if labels else action for action in super().create(subject)]

    def compare(self, subject: Subject[AddressSpec], observed: Observed) -> list[Change]:
        if not (due := subject.memo.get(_LABELS_DUE)):
            return super().compare(subject, observed)
        spec = subject.spec.model_copy(update={"labels": due | (subject.spec.labels or {})})
        changes = super().compare(replace(subject, spec=spec), observed)
        return [replace(each, action=each.action and replace(each.action, memo={})) for each in changes]

    def hand_over(self, subject: Subject[AddressSpec], observed: Observed) -> Handover:
        handover, new = super().hand_over(subject, observed), subject.successor or subject.spec
        external = self._successor(new, handover.carried).get("address_type") != "INTERNAL"
        made_first = handover.coexists and self.locate(new) != self.locate(subject.spec)
        if external and new.address and not made_first:
            raise Refusal(
                f"replacing it would give up {observed.outputs['address']} for good, and Google reserves {new.address} "
                "only while a VM of the project has it. Leave `address` out to get a new one, or declare another "
                "gce_address under a new key"
            )
        return handover

    def coexists(self, old: Json, new: Json) -> bool:
        return bool(new.get("address") != old["address"])

    def belongs_to(self, observed: Observed) -> str | None:
        return "a NAT, which allocated it" if observed.raw.get("purpose") == "NAT_AUTO" else None
