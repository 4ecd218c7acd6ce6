"""Lists the environments of the account, and the Data Lakes and Data Hubs of one of them or of all."""

from collections import defaultdict
from dataclasses import asdict, dataclass

from setpoint.kinds.cdp import statuses
from setpoint.kinds.cdp.client import Client, Denied, Rejected, incomplete
from setpoint.kinds.cdp.clusters import DELETED, HUB, KEY, LAKE, UNLISTED, Cluster
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json

LISTS = {
    LAKE: ("datalake", "listDatalakes", "datalakes", "datalakeName"),
    HUB: ("datahub", "listClusters", "clusters", "clusterName"),
}
"""The service, its call, the key of the reply, and the field with the name."""


@dataclass(frozen=True)
class Attached:
    found: defaultdict[str | None, list[Json]]
    """The fields of each `Cluster`, by its environment's CRN."""
    refused: dict[str, str]
    """CDP's reason for each list that it would not give."""

    def added_to(self, environment: Json) -> Json:
        return environment | {KEY: self.found[environment["crn"]], UNLISTED: self.refused}


def attached(client: Client, crn: str | None = None) -> Attached:
    refused: dict[str, str] = {}
    found: defaultdict[str | None, list[Json]] = defaultdict(list)
    for title in LISTS:
        try:
            for owner, cluster in listed(client, title, crn):
                found[owner].append(cluster)
        except (Denied, Rejected) as error:
            refused[title] = error.said if isinstance(error, Denied) else str(error)
    return Attached(found, refused)


def listed(client: Client, title: str, crn: str | None = None) -> list[tuple[str | None, Json]]:
    """Its environment's CRN and the fields of its `Cluster`, for each lake or for each hub."""
    service, operation, key, name = LISTS[title]
    reply, found = client.call(operation, {"environmentName": crn} if crn else {}, service), []
    if key not in reply:
        raise incomplete(operation)
    for each in reply[key]:
        owner = each.get("environmentCrn", crn)
        if name not in each or crn not in (None, owner):
            raise CloudError(Fault.TRANSIENT, f"CDP's answer to {operation} is not about what was asked")
        if (status := each.get("status", "")) not in DELETED:
            found.append((owner, asdict(Cluster(title, each[name], status, each.get("statusReason")))))
    return found


def environments(client: Client) -> list[Json]:
    """Their summaries."""
    try:
        summaries = client.call("listEnvironments", {}).get("environments")
    except Rejected as error:
        if error.not_found:
            return []  # Cloudera's cdpy expects this of an account that has none.
        raise
    if summaries is None or not all({"environmentName", "crn"} <= one.keys() for one in summaries):
        raise CloudError(Fault.TRANSIENT, "CDP's list of environments is incomplete")
    return [one for one in summaries if one.get("status") != statuses.GONE]
