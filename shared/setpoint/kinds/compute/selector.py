"""The kind `gce_selector`: power for the existing VMs that carry some labels."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from setpoint.kinds.compute.paths import ZONE
from setpoint.kinds.google_options import CREDENTIAL_OPTIONS, Labels, Project
from setpoint.model.errors import Refusal
from setpoint.model.kind import Json, Location, Observed, Selector
from setpoint.model.options.values import CommaList, Options, matching

_Zone = Annotated[str, matching(ZONE, "expected a zone, such as europe-west1-b")]


class SelectorSpec(Options):
    refused: ClassVar[Mapping[str, str]] = CREDENTIAL_OPTIONS

    project: Project = Field(description="The project to search; the stack's by default.")
    labels: Annotated[Labels, Field(min_length=1)] = Field(description="A VM matches if it has all of these.")
    zones: Annotated[list[_Zone], CommaList, Field(min_length=1)] | None = Field(
        None, description="Where to search. Every zone by default, whatever the stack's `zone`."
    )
    max_matches: int = Field(
        100, ge=1, le=5000, description="With more matches than this (100; at most 5,000), none is touched."
    )
    wake: Literal["stopped", "all"] = Field(
        "stopped", description="Whom a scheduled start wakes: those that it `stopped` (default), or `all`."
    )
    discard_local_ssd: bool = Field(False, description="Stop VMs with a local SSD too, and lose its data.")


class InstanceSelector(Selector[SelectorSpec]):
    name = "gce_selector"
    family = "compute"
    spec = SelectorSpec
    selects = "gce_instance"
    identity = ("project",)
    aliases: ClassVar[Mapping[str, str]] = {"zone": "zones"}
    outputs = ("count", "names")

    def locate(self, spec: SelectorSpec) -> Location:
        # None of `=`, `,` and `@` can occur in a label or a zone.
        labels = ",".join(f"{key}={value}" for key, value in sorted(spec.labels.items()))
        return Location(spec.project, f"{labels}@{','.join(sorted(set(spec.zones or ())))}".rstrip("@"))

    def observe(self, raw: Json, memo: Json) -> Observed:
        return Observed(raw, {"count": len(raw["found"]), "names": [name for name, _ in raw["found"][:5000]]})

    def matches(self, spec: SelectorSpec, observed: Observed) -> dict[str, Json]:
        found = observed.raw["found"]
        if len(found) > spec.max_matches:
            raise Refusal(
                f"{len(found):,} VMs match, and `max_matches` is {spec.max_matches:,}, so none was touched. "
                "Narrow the labels, or raise it."
            )
        uses = Counter(name for name, _ in found)
        shared = {"project": spec.project, "discard_local_ssd": spec.discard_local_ssd}
        return {
            name if uses[name] == 1 else f"{zone}/{name}": shared | {"zone": zone, "name": name} for name, zone in found
        }

    def wakes_all(self, spec: SelectorSpec) -> bool:
        return spec.wake == "all"


def query_of(location: Location) -> tuple[dict[str, str], list[str]]:
    """The labels and zones that `locate` put into it."""
    labels, _, zones = location.name.partition("@")
    return dict(pair.split("=") for pair in labels.split(",")), zones.split(",") if zones else []
