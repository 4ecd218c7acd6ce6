"""Lists the Data Lakes and Data Hubs of one environment, or of the whole account."""

from collections import defaultdict
from dataclasses import asdict

from setpoint.kinds.cdp.client import Client, Denied, Rejected, incomplete
from setpoint.kinds.cdp.clusters import HUB, LAKE, Cluster
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json

_LISTS = (
    (LAKE, "datalake", "listDatalakes", "datalakes", "datalakeName"),
    (HUB, "datahub", "listClusters", "clusters", "clusterName"),
)
_DELETED = ("DELETED", "DELETE_COMPLETED")


def attached(client: Client, crn: str | None = None) -> defaultdict[str | None, list[Json]]:
    """The fields of each `Cluster`, by its environment's CRN. A list that CDP refuses to give counts as empty."""
    found: defaultdict[str | None, list[Json]] = defaultdict(list)
    for title, service, operation, key, name in _LISTS:
        try:
            reply = client.call(operation, {"environmentName": crn} if crn else {}, service)
        except (Denied, Rejected):
            continue
        if key not in reply:
            raise incomplete(operation)
        for each in reply[key]:
            owner = each.get("environmentCrn", crn)
            if name not in each or crn not in (None, owner):
                raise CloudError(Fault.TRANSIENT, f"CDP's answer to {operation} is not about what was asked")
            if (status := each.get("status", "")) not in _DELETED:
                found[owner].append(asdict(Cluster(title, each[name], status, each.get("statusReason"))))
    return found
