"""The calls of `cdp_datahub`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from setpoint.kinds.cdp.attached import listed
from setpoint.kinds.cdp.client import Denied, Rejected, incomplete
from setpoint.kinds.cdp.cluster.api import ClusterApi
from setpoint.kinds.cdp.cluster.hub import OURS
from setpoint.kinds.cdp.clusters import HUB, LAKE
from setpoint.kinds.connection import Connection
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Action, Json, Location


class HubApi(ClusterApi):
    title = HUB
    describe_call = "describeCluster"
    reply_key = "cluster"

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._owned: dict[str, bool] = {}

    def homes(self, wanted: set[str]) -> dict[str, Json]:
        homes = super().homes(wanted)
        with suppress(Denied, Rejected):  # Then it is CDP that refuses a start without the lake.
            lakes = dict(listed(self.client, LAKE))
            homes = {crn: home | {"lake": lakes.get(crn)} for crn, home in homes.items()}
        return homes

    def _completed(self, found: dict[str, Json]) -> dict[str, Json]:
        return {name: raw | {OURS: self._is_ours(raw["crn"])} for name, raw in super()._completed(found).items()}

    def _is_ours(self, crn: str) -> bool | None:
        """`None` if CDP could not be asked just now. That matters only after a lost reply, so nothing is raised."""
        if crn not in self._owned:
            try:
                owners = self._owners(crn)
                if owners:  # CDP gives the role a moment after it has made the hub.
                    self._owned[crn] = owners == {self._caller}
            except (Denied, Rejected):
                self._owned[crn] = False
            except CloudError:
                return None
        return self._owned.get(crn, False)

    def _owners(self, crn: str) -> set[str]:
        reply = self.client.call("listResourceAssignees", {"resourceCrn": crn}, "iam")
        if (roles := reply.get("resourceAssignees")) is None:
            raise incomplete("listResourceAssignees")
        return {each.get("assigneeCrn") for each in roles if each.get("resourceRoleCrn", "").endswith(":Owner")}

    @cached_property
    def _caller(self) -> str:
        if not (crn := self.client.call("getUser", {}, "iam").get("user", {}).get("crn")):
            raise incomplete("getUser")
        return str(crn)

    def rehearse_creation(self, action: Action, home: Json) -> Sequence[tuple[str, Location]]:
        if action.args["replaces"] and "lake" in home and not home["lake"]:
            raise CloudError(Fault.PERMANENT, f"the environment {home['name']} has no Data Lake. Apply that first")
        option = "definition" if action.args["definition"] else "template"
        name, noun = action.args[option], f"Cluster{option.title()}"
        try:
            self.client.call(f"describe{noun}", {f"cluster{option.title()}Name": name}, "datahub")
        except Denied:
            pass  # The creation itself may still be allowed.
        except Rejected as error:
            if error.not_found:
                raise CloudError(Fault.PERMANENT, f"CDP has no cluster {option} {name}: correct `{option}`") from None
        return ()
