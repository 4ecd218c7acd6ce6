"""The calls to Cloud DNS, on its REST API: google-cloud-dns cannot read one record set."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from google.api_core.exceptions import from_http_response
from google.auth.transport.requests import AuthorizedSession
from requests.adapters import HTTPAdapter

from setpoint.kinds.connection import Connection
from setpoint.kinds.dns.record_set import location_name
from setpoint.kinds.google_errors import Reply, Service
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import CALL_TIMEOUT, Action, Api, Json, Location

_HOST = "dns.googleapis.com"
_THREADS = 32
_CHANGES_PER_PAGE = 100


class _NotFound(CloudError):
    """Only the caller knows what a 404 means."""


def _classify(reply: Reply) -> CloudError | None:
    # A 404 with no reason comes from a gateway, and says nothing about the resource.
    if reply.status == 404 and reply.reasons:
        return _NotFound(Fault.PERMANENT, reply.message)
    if reply.status == 412 or (reply.status == 409 and "alreadyExists" in reply.reasons):
        return CloudError(Fault.STALE, reply.message)
    if "containerNotEmpty" in reply.reasons:
        return CloudError(
            Fault.PERMANENT,
            f"the zone still holds record sets, which Setpoint does not delete with it ({reply.message}) "
            "See them with `setpoint list dns_record_set`, and delete all but the zone's own NS and SOA.",
        )
    return None


_SERVICE = Service(_HOST, "roles/dns.admin", _classify)


class _Rest:
    def __init__(self, connection: Connection) -> None:
        self._root = f"{(connection.endpoint or f'https://{_HOST}').rstrip('/')}/dns/v1/projects"
        self._session = AuthorizedSession(connection.google_credentials())
        self._session.mount(self._root, HTTPAdapter(pool_maxsize=_THREADS))

    def call(self, method: str, path: Sequence[str], body: Json | None = None, **query: object) -> Json:
        url = "/".join([self._root, *(quote(part, safe="") for part in path)])
        with _SERVICE.errors():
            response = self._session.request(method, url, json=body, params=query, timeout=CALL_TIMEOUT)
            if not response.ok:
                raise from_http_response(response)
            return dict(response.json()) if response.content else {}

    def find(self, path: Sequence[str]) -> Json | None:
        try:
            return self.call("GET", path)
        except _NotFound:
            return None

    def pages(self, path: Sequence[str], **query: object) -> Iterator[list[Json]]:
        """The last part of a collection's path is also the key of its items."""
        while True:
            page = self.call("GET", path, None, **query)
            yield page.get(path[-1], [])
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]


def _pending(operation: Json | None) -> str | None:
    """Its id, while a change or a zone's operation has not ended. Neither can fail once accepted."""
    if operation and operation.get("status", "").lower() == "pending":
        return str(operation["id"])
    return None


def _zone_path(scope: str, *rest: str) -> list[str]:
    project, _, zone = scope.partition("/")
    return [project, "managedZones", zone, *rest]


def _no_zone(scope: str) -> CloudError:
    project, _, zone = scope.partition("/")
    return CloudError(
        Fault.PERMANENT,
        f"there is no managed zone `{zone}` in project {project}. "
        "Check `managed_zone` and `project`, or declare the zone as a `dns_managed_zone`.",
    )


def _raw(scope: str, rrset: Json, at_apex: bool) -> Json:
    required = rrset["type"] == "SOA" or (rrset["type"] == "NS" and at_apex)
    return {"rrset": rrset, "zone": scope.partition("/")[2], "required": required}


class RecordSetApi(Api):
    def __init__(self, connection: Connection) -> None:
        self._rest = _Rest(connection)

    def read(self, location: Location) -> Json | None:
        name, _, record_type = location.name.rpartition("/")
        path = _zone_path(location.scope, "rrsets", name)
        rrset = self._rest.find([*path, record_type])
        if rrset is None:
            return None
        at_apex = record_type == "NS" and self._rest.find([*path, "SOA"]) is not None
        return _raw(location.scope, rrset, at_apex)

    def read_all(self, scope: str) -> dict[str, Json]:
        try:
            rrsets = [rrset for page in self._rest.pages(_zone_path(scope, "rrsets")) for rrset in page]
        except _NotFound:
            raise _no_zone(scope) from None
        apex = next((rrset["name"] for rrset in rrsets if rrset["type"] == "SOA"), None)
        return {
            location_name(rrset["name"], rrset["type"]): _raw(scope, rrset, rrset["name"] == apex) for rrset in rrsets
        }

    def send(self, location: Location, action: Action, request_id: str) -> str | None:
        try:
            return _pending(self._rest.call("POST", _zone_path(location.scope, "changes"), action.args))
        except _NotFound as error:
            if action.args["deletions"]:
                raise CloudError(Fault.STALE, str(error)) from error
            raise _no_zone(location.scope) from error

    def poll(self, location: Location, operation: str) -> bool:
        return _pending(self._rest.find(_zone_path(location.scope, "changes", operation))) is None

    def poll_all(self, scope: str) -> dict[str, bool]:
        ended: dict[str, bool] = {}
        newest_first = {"sortBy": "changeSequence", "sortOrder": "descending"}
        try:
            for page in self._rest.pages(_zone_path(scope, "changes"), maxResults=_CHANGES_PER_PAGE, **newest_first):
                ended |= {str(change["id"]): _pending(change) is None for change in page}
                if not any(map(_pending, page)):
                    break
        except _NotFound:
            return {}
        return ended

    def recover(self, location: Location, request_id: str) -> str | None:
        return None


class ManagedZoneApi(Api):
    def __init__(self, connection: Connection) -> None:
        self._rest = _Rest(connection)

    def read(self, location: Location) -> Json | None:
        return self._rest.find([location.scope, "managedZones", location.name])

    def read_all(self, scope: str) -> dict[str, Json]:
        return {zone["name"]: zone for page in self._rest.pages([scope, "managedZones"]) for zone in page}

    def send(self, location: Location, action: Action, request_id: str) -> str | None:
        path = [location.scope, "managedZones", location.name]
        if action.call == "create":
            self._rest.call("POST", path[:-1], action.args)
            return None
        try:
            if action.call == "update":
                # PUT, since the API does not say how PATCH would remove a label.
                return _pending(self._rest.call("PUT", path, action.args))
            self._rest.call("DELETE", path)
        except _NotFound as error:
            raise CloudError(Fault.STALE, str(error)) from error
        return None

    def poll(self, location: Location, operation: str) -> bool:
        path = [location.scope, "managedZones", location.name, "operations", operation]
        return _pending(self._rest.find(path)) is None

    def poll_all(self, scope: str) -> dict[str, bool]:
        return {}

    def recover(self, location: Location, request_id: str) -> str | None:
        return None
