"""The calls of `cdp_environment`."""

import json
import time
from dataclasses import asdict, dataclass

from setpoint.kinds.cdp import statuses
from setpoint.kinds.cdp.account import find_account
from setpoint.kinds.cdp.client import Client, Rejected, incomplete
from setpoint.kinds.cdp.rehearsal import DETACH, Rehearsal
from setpoint.kinds.connection import Connection
from setpoint.model.errors import CloudError, Fault, OperationFailed
from setpoint.model.kind import Action, Api, Json, Location

_LAG = 300
"""Seconds for which a flow that shows no sign of itself is taken to be yet to begin, and not forgotten."""


@dataclass(frozen=True)
class _Flow:
    """A write under way. Only start and stop get an id from CDP, so the status has to tell the rest."""

    verb: str
    crn: str | None
    before: str | None
    """The status at the time of the write, which CDP may go on reporting for a moment."""
    id: str | None
    sent: float


class EnvironmentApi(Api):
    def __init__(self, connection: Connection) -> None:
        self.client = Client(find_account(connection.endpoint))
        self._rehearsal = Rehearsal(self.client)

    def read(self, location: Location) -> Json | None:
        try:
            environment = self._describe(location.name)
        except Rejected:
            environment = None  # A hybrid one is described only by its CRN, which the list gives.
        # Describing can also miss one whose creation went wrong early.
        if environment is None and (crn := self._listed().get(location.name)):
            environment = self._describe_listed(location.name, crn)
        return environment if environment and environment["status"] != statuses.GONE else None

    def read_all(self, scope: str) -> dict[str, Json]:
        # The listing has only summaries, without the tags that prove ownership.
        found = {name: self._describe_listed(name, crn) for name, crn in self._listed().items()}
        return {name: one for name, one in found.items() if one and one["status"] != statuses.GONE}

    def send(self, location: Location, action: Action, request_id: str) -> str | None:
        try:
            reply = self.client.call(action.call, action.args["body"])
        except Rejected as error:
            raise _explained(error, location, action) from None
        _check_accepted(reply, location, action)
        if action.call == "changeEnvironmentCredential":
            return None
        crn = action.args.get("crn") or reply.get("environment", {}).get("crn")
        flow = _Flow(action.verb, crn, action.args.get("status"), reply.get("operationId"), round(time.time()))
        return json.dumps(asdict(flow))

    def rehearse(self, location: Location, action: Action) -> list[tuple[str, Location]]:
        self._rehearsal.check(location, action)
        return []

    def poll(self, location: Location, operation: str) -> bool:
        flow, environment = _Flow(**json.loads(operation)), self.read(location)
        if environment and flow.crn in (None, environment["crn"]) and environment["status"] == flow.before:
            if self._is_pending(location, flow):
                return False
            # The flow may have run its whole course since that description.
            environment = self.read(location)
        if environment is None or flow.crn not in (None, environment["crn"]):
            return True
        if statuses.is_broken(environment["status"]):
            raise OperationFailed(Fault.PERMANENT, statuses.in_words(environment))
        return not statuses.is_busy(environment["status"])

    def poll_all(self, scope: str) -> dict[str, bool]:
        return {}

    def recover(self, location: Location, request_id: str) -> str | None:
        """CDP has no request ids. The mark and the status show whether a write got through."""
        return None

    def _is_pending(self, location: Location, flow: _Flow) -> bool:
        """For a status that has not moved: whether the flow is yet to show, or has ended where it began."""
        recent = time.time() < flow.sent + _LAG
        if recent and flow.verb == "delete" and flow.before != "DELETE_FAILED":
            return True
        body = {"environmentName": location.name} | ({"operationId": flow.id} if flow.id else {})
        try:
            reply = self.client.call("getOperation", body)
        except Rejected:
            return False
        if (state := reply.get("operationStatus")) is None:
            raise incomplete("getOperation")
        if flow.id and reply.get("operationId", flow.id) != flow.id:
            raise CloudError(Fault.TRANSIENT, f"CDP was asked for the operation {flow.id}, and described another")
        # Without an id the answer is about the latest operation, which need not be this write's.
        if flow.id and state in ("FAILED", "CANCELLED") and (environment := self.read(location)):
            ending = "failed" if state == "FAILED" else "was cancelled"
            raise OperationFailed(Fault.PERMANENT, f"the operation {ending}, leaving {statuses.in_words(environment)}")
        return state == "RUNNING" or (state == "UNKNOWN" and bool(flow.id) and recent)

    def _describe(self, name_or_crn: str) -> Json | None:
        try:
            reply = self.client.call("describeEnvironment", {"environmentName": name_or_crn})
        except Rejected as error:
            if error.not_found:
                return None
            raise
        environment: Json = reply.get("environment", {})
        if not {"environmentName", "crn", "status", "cloudPlatform"} <= environment.keys():
            raise CloudError(Fault.TRANSIENT, f"CDP's description of {name_or_crn} is incomplete")
        if name_or_crn not in (environment["environmentName"], environment["crn"]):
            raise CloudError(Fault.TRANSIENT, f"CDP was asked for {name_or_crn}, and described another environment")
        return environment

    def _describe_listed(self, name: str, crn: str) -> Json | None:
        environment = self._describe(crn)
        if environment is None and name in self._listed():
            raise CloudError(Fault.TRANSIENT, f"CDP lists the environment {name}, but cannot describe it yet")
        return environment

    def _listed(self) -> dict[str, str]:
        """Each environment's CRN, by name."""
        summaries = self.client.call("listEnvironments", {}).get("environments")
        if summaries is None or not all({"environmentName", "crn"} <= one.keys() for one in summaries):
            raise CloudError(Fault.TRANSIENT, "CDP's list of environments is incomplete")
        return {one["environmentName"]: one["crn"] for one in summaries if one.get("status") != statuses.GONE}


def _check_accepted(reply: Json, location: Location, action: Action) -> None:
    """Raises unless the reply shows that CDP took this write. Its answer to a deletion is empty."""
    if action.verb in ("start", "stop") and "operationId" not in reply:
        raise incomplete(action.call)
    if action.verb in ("create", "update") and reply.get("environment", {}).get("environmentName") != location.name:
        raise CloudError(Fault.TRANSIENT, f"CDP's answer to {action.call} is not about {location.name}")


def _explained(error: Rejected, location: Location, action: Action) -> CloudError:
    reason = str(error)
    if action.verb == "create" and "already exist" in reason.lower() and location.name in reason:
        return CloudError(Fault.STALE, reason)
    # For a create or an update, what was not found may be a credential or a proxy.
    if error.not_found and action.verb in ("start", "stop", "delete"):
        return CloudError(Fault.STALE, reason)
    if action.verb == "delete" and not action.args["body"].get("cascading"):
        return CloudError(Fault.PERMANENT, f"{reason.rstrip('.')}. {DETACH}")
    return error
