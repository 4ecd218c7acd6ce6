"""Lists the Data Lakes and Data Hubs of one environment, or of the whole account."""

from collections import defaultdict
from dataclasses import asdict, dataclass

from setpoint.kinds.cdp.client import Client, Denied, Rejected, incomplete
from setpoint.kinds.cdp.clusters import HUB, KEY, LAKE, UNLISTED, Cluster
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json

_LISTS = (
    (LAKE, "datalake", "listDatalakes", "datalakes", "datalakeName"),
    (HUB, "datahub", "listClusters", "clusters", "clusterName"),
)
_DELETED = ("DELETED", "DELETE_COMPLETED")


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
    for title, service, operation, key, name in _LISTS:
        try:
            reply = client.call(operation, {"environmentName": crn} if crn else {}, service)
        except (Denied, Rejected) as error:
            refused[title] = error.said if isinstance(error, Denied) else str(error)
            continue
        if key not in reply:
            raise incomplete(operation)
        for each in reply[key]:
            owner = each.get("environmentCrn", crn)
            if name not in each or crn not in (None, owner):
                raise CloudError(Fault.TRANSIENT, f"CDP's answer to {operation} is not about what was asked")
            if (status := each.get("status", "")) not in _DELETED:
                found[owner].append(asdict(Cluster(title, each[name], status, each.get("statusReason"))))
    return Attached(found, refused)
