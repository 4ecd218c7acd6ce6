"""The `cdp_environment` kind."""

from dataclasses import replace
from typing import Literal

from setpoint.kinds.cdp import compare, export, handover, statuses
from setpoint.kinds.cdp.creation import creation
from setpoint.kinds.cdp.outputs import REFERABLE, outputs_of
from setpoint.kinds.cdp.spec import ALIASES, SWITCHES, EnvironmentSpec
from setpoint.model.kind import (
    MARK_LABEL,
    Action,
    Change,
    Export,
    Handover,
    Json,
    Kind,
    Location,
    Observed,
    Power,
    Subject,
)
from setpoint.model.manifest.references import dig


class Environment(Kind[EnvironmentSpec]):
    name = "cdp_environment"
    family = "cdp"
    spec = EnvironmentSpec
    identity = ("name",)
    switches = SWITCHES
    live = tuple(option for option in EnvironmentSpec.model_fields if option != "name")
    outputs = REFERABLE
    aliases = ALIASES
    inherits = ()
    timeout = 2 * 3600
    powered = True
    scope_options = ()
    columns = ("name", "status", "cloud_platform", "region", "credential_name")
    highlights = ("status", "cloud_platform", "region")

    def locate(self, spec: EnvironmentSpec) -> Location:
        # Names are unique in an account, and the credentials choose the account.
        return Location("", spec.name)

    def observe(self, raw: Json, memo: Json) -> Observed:
        status = raw["status"]
        return Observed(
            raw,
            outputs_of(raw),
            uid=raw["crn"],
            mark=dig(raw, f"tags.userDefined.{MARK_LABEL}"),
            power=statuses.power(status),
            busy=f"CDP reports {status}" if statuses.is_busy(status) else None,
            broken=statuses.in_words(raw) if statuses.is_broken(status) else None,
        )

    def create(self, subject: Subject[EnvironmentSpec]) -> list[Action]:
        action = creation(handover.completed(subject.spec, subject.carried), subject.mark)
        return [replace(action, args={"body": action.args})]

    def compare(self, subject: Subject[EnvironmentSpec], observed: Observed) -> list[Change]:
        return [
            replace(change, action=_upon(observed, change.action)) if change.action else change
            for change in compare.differences(subject.spec, subject.remembered, observed.raw)
        ]

    def power(self, subject: Subject[EnvironmentSpec], observed: Observed, want: Power) -> list[Action]:
        spec = subject.spec
        if not statuses.can_turn(observed.raw["status"], want):
            return []
        body: Json = {"environmentName": spec.name}
        if want == "off":
            return [_upon(observed, Action("stop", "stop", "stopEnvironment", body))]
        body["withDatahubStart"] = spec.datahub_start is not False
        summary = "start" if body["withDatahubStart"] else "start, leaving its Data Hubs stopped"
        return [_upon(observed, Action("start", summary, "startEnvironment", body))]

    def delete(self, subject: Subject[EnvironmentSpec], observed: Observed) -> list[Action]:
        spec = subject.spec
        # By CRN, so that a namesake made since the last look is safe.
        body: Json = {"environmentName": observed.uid}
        summary = f"delete environment {spec.name}"
        loses = [f"the environment {spec.name}, with its FreeIPA servers and what they hold"]
        if spec.cascade:
            loses.append("its Data Lake, its Data Hubs and all else attached to it")
            body["cascading"] = True
            summary += " with its Data Lake, its Data Hubs and all else attached to it (`cascade`)"
        if spec.force:
            body["forced"] = True
            summary += ", even if that leaves cloud resources running (`force`)"
        return [_upon(observed, Action("delete", summary, "deleteEnvironment", body, loses=tuple(loses)))]

    def hand_over(self, subject: Subject[EnvironmentSpec], observed: Observed) -> Handover:
        return handover.hand_over(subject, observed.raw)

    def lasting(self, carried: Json) -> Json:
        return carried

    def export(self, observed: Observed) -> Export:
        return export.export(observed.raw)

    def remember(self, spec: EnvironmentSpec, remembered: Json, moment: Literal["create", "update", "ready"]) -> Json:
        return compare.remember(spec, remembered, moment)


def _upon(observed: Observed, action: Action) -> Action:
    """Adds what the `Api` needs in order to tell the outcome of the write from the state before it."""
    return replace(action, args={"body": action.args, "crn": observed.uid, "status": observed.raw["status"]})
