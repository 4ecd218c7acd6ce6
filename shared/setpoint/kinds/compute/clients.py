"""Google's Compute clients, made to speak in REST-shaped dicts, with no retries and a short timeout."""

from collections.abc import Iterator, Mapping
from typing import Any

from google.cloud import compute_v1
from google.protobuf.json_format import MessageToDict, ParseDict
from requests.adapters import HTTPAdapter

from setpoint.kinds.compute.faults import COMPUTE, NotFound
from setpoint.kinds.connection import Connection
from setpoint.kinds.google_rest import Rest
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import CALL_TIMEOUT, Json

_POOL_SIZE = 32
_PAGE_SIZE = 500
_DISK_CALLS = {"resize_disk": "resize", "set_disk_labels": "set_labels"}


class Clients:
    def __init__(self, connection: Connection) -> None:
        credentials = connection.google_credentials()
        options = {"api_endpoint": connection.endpoint} if connection.endpoint else None
        # One adapter, so that the clients share their connections to the one host.
        adapter = HTTPAdapter(pool_maxsize=_POOL_SIZE)

        def connect(client_type: Any) -> Any:
            client = client_type(credentials=credentials, client_options=options)
            # The transport offers no setting for its pool, and its default of 10 drops connections.
            session = client.transport._session
            if not session.is_mtls:
                session.mount("https://", adapter)
                session.mount("http://", adapter)
            return client

        self.instances = connect(compute_v1.InstancesClient)
        self.disks = connect(compute_v1.DisksClient)
        self.addresses = connect(compute_v1.AddressesClient)
        self.images = connect(compute_v1.ImagesClient)
        self.machine_types = connect(compute_v1.MachineTypesClient)
        self.operations = connect(compute_v1.ZoneOperationsClient)
        self.rest = Rest(connection, COMPUTE, "compute/v1/projects")

    def write(self, call: str, fields: Json, body: Json | None) -> Json:
        """Returns the operation. `call` is a method of instances, or one of `_DISK_CALLS`."""
        client, noun = (self.disks, "Disk") if call in _DISK_CALLS else (self.instances, "Instance")
        method = _DISK_CALLS.get(call, call)
        request = getattr(compute_v1, f"{method.title().replace('_', '')}{noun}Request").pb()()
        for field in request.DESCRIPTOR.fields:
            # Every request has at most one message in it, the body, under a name of its own.
            value = body if field.message_type else fields.get(field.json_name)
            if value is not None:
                ParseDict({field.json_name: value}, request)
        with COMPUTE.errors():
            return _as_dict(getattr(client, f"{method}_unary")(request, retry=None, timeout=CALL_TIMEOUT))


def get(method: Any, **request: str) -> Json:
    with COMPUTE.errors():
        return _as_dict(method(request, retry=None, timeout=CALL_TIMEOUT))


def find(method: Any, **request: str) -> Json | None:
    try:
        return get(method, **request)
    except NotFound:
        return None


def list_all(client: Any, **request: str) -> list[Json]:
    return [_as_dict(item) for page in _pages(client.list, request) for item in page.items]


def list_everywhere(instances: Any, **request: str) -> list[Json]:
    found: list[Json] = []
    for page in _pages(instances.aggregated_list, request):
        if page.unreachables:
            raise CloudError(Fault.TRANSIENT, f"Compute Engine cannot reach {', '.join(page.unreachables)} just now")
        found += (_as_dict(instance) for scope in page.items.values() for instance in scope.instances)
    return found


def _pages(method: Any, request: Mapping[str, str]) -> Iterator[Any]:
    # The SDK's pager would fetch later pages with its own retries and a timeout of ten minutes.
    paging: Json = {"max_results": _PAGE_SIZE}
    while True:
        with COMPUTE.errors():
            page = method({**request, **paging}, retry=None, timeout=CALL_TIMEOUT)
        yield page
        if not page.next_page_token:
            return
        paging["page_token"] = page.next_page_token


def _as_dict(message: Any) -> Json:
    return dict(MessageToDict(type(message).pb(message)))
