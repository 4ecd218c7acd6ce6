"""Where a project has clusters."""

from setpoint.kinds.connection import Connection
from setpoint.kinds.gke import faults
from setpoint.kinds.google_rest import Rest
from setpoint.model.errors import CloudError, Fault


def locations(connection: Connection, project: str) -> set[str]:
    listing = Rest(connection, faults.GKE, "v1/projects").call("GET", [project, "locations", "-", "clusters"])
    if missing := listing.get("missingZones"):
        raise CloudError(Fault.TRANSIENT, f"GKE could not list the clusters in {', '.join(missing)}. Try again.")
    return {cluster["location"] for cluster in listing.get("clusters", ())}
