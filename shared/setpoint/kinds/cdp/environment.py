"""The `cdp_environment` kind."""

from dataclasses import replace
from typing import Literal

from setpoint.kinds.cdp import compare, export, handover, power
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
    Verb,
)
from setpoint.model.manifest.references import dig

_STARTING_HUBS = "starting_hubs"
"""In the memo from a start that includes the Data Hubs until they run, since `observe` cannot see `datahub_start`."""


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
    highlights = ("status", "cloud_platform", "region", "attached_notes")

    def locate(self, spec: EnvironmentSpec) -> Location:
        # Names are unique in an account, and the credentials choose the account.
        return Location("", spec.name)

    def observe(self, raw: Json, memo: Json) -> Observed:
        return Observed(
            raw,
            outputs_of(raw),
            uid=raw["crn"],
            mark=dig(raw, f"tags.userDefined.{MARK_LABEL}"),
            power=power.reached(raw, hubs=_STARTING_HUBS in memo),
            busy=power.busy(raw),
            broken=power.broken(raw),
        )

    def create(self, subject: Subject[EnvironmentSpec]) -> list[Action]:
        action = creation(handover.completed(subject.spec, subject.carried), subject.mark)
        return [replace(action, args={"body": action.args})]

    def compare(self, subject: Subject[EnvironmentSpec], observed: Observed) -> list[Change]:
        return [
            replace(change, action=_upon(observed, change.action)) if change.action else change
            for change in compare.differences(subject.spec, handover.remembered(subject), observed.raw)
        ]

    def power(self, subject: Subject[EnvironmentSpec], observed: Observed, want: Power) -> list[Action]:
        body: Json = {"environmentName": subject.spec.name}
        hubs = subject.spec.datahub_start is not False
        if awaited := power.awaited(observed.raw, want, hubs):
            verb: Verb = "start" if want == "on" else "stop"
            return [Action(verb, f"wait for its Data Hubs, then {verb} what is left", args={"awaited": awaited})]
        if want == "off":
            stop = Action("stop", "stop", "stopEnvironment", body)
            return [_upon(observed, stop)] if power.needs_stop(observed.raw) else []
        body["withDatahubStart"] = hubs
        summary = "start" if hubs else "start, leaving its Data Hubs stopped"
        start = Action("start", summary, "startEnvironment", body, memo={_STARTING_HUBS: True} if hubs else {})
        return [_upon(observed, start)] if power.needs_start(observed.raw, hubs) else []

    def reached(self, memo: Json, power: Power) -> Json:
        return {}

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
