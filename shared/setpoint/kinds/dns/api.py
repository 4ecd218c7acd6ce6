"""The calls to Cloud DNS, on its REST API: google-cloud-dns cannot read one record set."""

from setpoint.kinds.connection import Connection
from setpoint.kinds.dns.record_set import location_name
from setpoint.kinds.google_errors import Reply, Service
from setpoint.kinds.google_rest import NotFound, Rest, not_found
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import Action, Api, Json, Location

_ROOT = "dns/v1/projects"
_CHANGES_PER_PAGE = 100


def _classify(reply: Reply) -> CloudError | None:
    if reply.status == 412 or (reply.status == 409 and "alreadyExists" in reply.reasons):
        return CloudError(Fault.STALE, reply.message)
    if "containerNotEmpty" in reply.reasons:
        return CloudError(
            Fault.PERMANENT,
            f"the zone still holds record sets, which Setpoint does not delete with it ({reply.message}) "
            "See them with `setpoint list dns_record_set`, and delete all but the zone's own NS and SOA.",
        )
    return not_found(reply)


_SERVICE = Service("dns.googleapis.com", "roles/dns.admin", _classify)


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
        self._rest = Rest(connection, _SERVICE, _ROOT)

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
            rrsets = [
                rrset for page in self._rest.pages(_zone_path(scope, "rrsets")) for rrset in page.get("rrsets", ())
            ]
        except NotFound:
            raise _no_zone(scope) from None
        apex = next((rrset["name"].lower() for rrset in rrsets if rrset["type"] == "SOA"), None)
        return {
            location_name(rrset["name"], rrset["type"]): _raw(scope, rrset, rrset["name"].lower() == apex)
            for rrset in rrsets
        }

    def send(self, location: Location, action: Action, request_id: str) -> str | None:
        try:
            return _pending(self._rest.call("POST", _zone_path(location.scope, "changes"), action.args))
        except NotFound as error:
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
                changes = page.get("changes", ())
                ended |= {str(change["id"]): _pending(change) is None for change in changes}
                if not any(map(_pending, changes)):
                    break
        except NotFound:
            return {}
        return ended

    def recover(self, location: Location, request_id: str) -> str | None:
        return None


class ManagedZoneApi(Api):
    def __init__(self, connection: Connection) -> None:
        self._rest = Rest(connection, _SERVICE, _ROOT)

    def read(self, location: Location) -> Json | None:
        return self._rest.find([location.scope, "managedZones", location.name])

    def read_all(self, scope: str) -> dict[str, Json]:
        pages = self._rest.pages([scope, "managedZones"])
        return {zone["name"]: zone for page in pages for zone in page.get("managedZones", ())}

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
        except NotFound as error:
            raise CloudError(Fault.STALE, str(error)) from error
        return None

    def poll(self, location: Location, operation: str) -> bool:
        path = [location.scope, "managedZones", location.name, "operations", operation]
        return _pending(self._rest.find(path)) is None

    def poll_all(self, scope: str) -> dict[str, bool]:
        return {}

    def recover(self, location: Location, request_id: str) -> str | None:
        return None
