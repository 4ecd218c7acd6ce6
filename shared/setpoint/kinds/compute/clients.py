"""The way to Compute Engine, in REST-shaped dicts, with no retries and a short timeout.

Most writes go through Google's SDK. Reads do not: its round trip through protobuf costs milliseconds per instance and
drops fields newer than itself, and a plan or a drift check would pay for its import.
"""

from collections.abc import Sequence

from setpoint.kinds.compute.faults import COMPUTE
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.compute.sdk import Sdk
from setpoint.kinds.connection import Connection
from setpoint.kinds.google_rest import Rest
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Json

_PAGE_SIZE = 500


class Clients:
    def __init__(self, connection: Connection) -> None:
        self.rest = Rest(connection, COMPUTE, "compute/v1/projects")
        self.sdk = Sdk(connection, self.rest)

    def list_all(self, path: Sequence[str], **query: str) -> list[Json]:
        return [
            item for page in self.rest.pages(path, maxResults=_PAGE_SIZE, **query) for item in page.get("items", ())
        ]

    def instances_everywhere(self, project: str, **query: str) -> list[Json]:
        found: list[Json] = []
        unreachable: set[str] = set()
        # The method's description advises `returnPartialSuccess`, but that is not among its published parameters.
        for page in self.rest.pages([project, "aggregated", "instances"], maxResults=_PAGE_SIZE, **query):
            unreachable.update(map(name_of, page.get("unreachables", ())))
            found += (instance for scope in page.get("items", {}).values() for instance in scope.get("instances", ()))
        return found + [each for zone in sorted(unreachable) for each in self._left_out(project, zone, query)]

    def _left_out(self, project: str, zone: str, query: dict[str, str]) -> list[Json]:
        """A zone is never taken for empty: its VMs would miss their stop, and nobody would be told."""
        try:
            return self.list_all([project, "zones", zone, "instances"], **query)
        except CloudError as error:
            fault = Fault.THROTTLED if error.fault is Fault.THROTTLED else Fault.TRANSIENT
            raise CloudError(fault, f"Compute Engine cannot reach {zone} just now: {error}") from error
