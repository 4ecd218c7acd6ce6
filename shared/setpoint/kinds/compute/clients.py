"""The way to Compute Engine, in REST-shaped dicts, with no retries and a short timeout.

Most writes go through Google's SDK. Reads do not: its round trip through protobuf costs milliseconds per instance and
drops fields newer than itself, and a plan or a drift check would pay two seconds for its import.
"""

import threading
from collections.abc import Sequence
from typing import Any

from setpoint.kinds.compute.faults import COMPUTE
from setpoint.kinds.compute.paths import name_of
from setpoint.kinds.connection import Connection
from setpoint.kinds.google_rest import Rest, tune
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import CALL_TIMEOUT, Json

_PAGE_SIZE = 500
_DISK_CALLS = {"resize_disk": "resize", "set_disk_labels": "set_labels"}


class Clients:
    def __init__(self, connection: Connection) -> None:
        self.rest = Rest(connection, COMPUTE, "compute/v1/projects")
        self._connection = connection
        self._lock = threading.Lock()
        self._sdk: dict[str, Any] = {}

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

    def write(self, call: str, fields: Json, body: Json | None) -> Json:
        """Returns the operation. `call` is a method of instances, or one of `_DISK_CALLS`."""
        with self._lock:
            from google.cloud import compute_v1
            from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

            noun, method = "Disk" if call in _DISK_CALLS else "Instance", _DISK_CALLS.get(call, call)
            client = self._sdk[noun] = self._sdk.get(noun) or self._connect(getattr(compute_v1, f"{noun}sClient"))
        request = getattr(compute_v1, f"{method.title().replace('_', '')}{noun}Request").pb()()
        for field in request.DESCRIPTOR.fields:
            # Every request has at most one message in it, the body, under a name of its own.
            value = body if field.message_type else fields.get(field.json_name)
            if value is not None:
                ParseDict({field.json_name: value}, request)
        try:
            with COMPUTE.errors():
                operation = getattr(client, f"{method}_unary")(request, retry=None, timeout=CALL_TIMEOUT)
        except (ParseError, UnicodeDecodeError) as error:
            raise self.rest.nonsense("a malformed operation") from error
        return dict(MessageToDict(type(operation).pb(operation)))

    def _connect(self, client_type: Any) -> Any:
        options = {"api_endpoint": self._connection.endpoint}
        client = client_type(credentials=self._connection.google_credentials(), client_options=options)
        # The transport offers no settings for its session.
        tune(client.transport._session, client.transport.host)
        self.rest.check_writes(client.transport._session)
        return client
