"""The methods on record sets and changes."""

from setpoint_sandbox.core.errors import ApiError, Json
from setpoint_sandbox.core.routing import Request, Route
from setpoint_sandbox.core.shapes import Shape, conform, fields, present
from setpoint_sandbox.core.table import Page
from setpoint_sandbox.core.world import World
from setpoint_sandbox.dns import errors, rdata, rrsets
from setpoint_sandbox.dns.zones import LARGEST_PAGE, OPERATION_ID, PAGING, ZONE, Zones

_CHANGE: Shape = {
    **fields([dict], "additions deletions"),
    **fields(str, "kind id startTime status"),
    "isServing": bool,
}


class Records:
    def __init__(self, world: World, zones: Zones) -> None:
        self._world = world
        self._zones = zones

    def routes(self) -> list[Route]:
        sets, one, changes = ZONE + "/rrsets", ZONE + "/rrsets/{name}/{type}", ZONE + "/changes"
        return [
            Route("dns.resourceRecordSets.list", "GET", sets, self._list, (*PAGING, "name", "type")),
            Route("dns.resourceRecordSets.create", "POST", sets, self._create, OPERATION_ID),
            Route("dns.resourceRecordSets.get", "GET", one, self._get, OPERATION_ID),
            Route("dns.resourceRecordSets.patch", "PATCH", one, self._patch, OPERATION_ID),
            Route("dns.resourceRecordSets.delete", "DELETE", one, self._delete, OPERATION_ID),
            Route("dns.changes.create", "POST", changes, self._create_change, OPERATION_ID),
            Route("dns.changes.get", "GET", changes + "/{id}", self._get_change, OPERATION_ID),
            Route("dns.changes.list", "GET", changes, self._list_changes, (*PAGING, "sortBy", "sortOrder")),
        ]

    def _change(self, request: Request, deletions: list[Json], additions: list[Json]) -> Json:
        zone = self._zones.document(request)
        if zone.keys() & {"forwardingConfig", "peeringConfig"}:
            raise ApiError(400, "invalid", "A forwarding or peering zone cannot hold record sets.")
        for rrset in additions:
            _check_type(rrset.get("type"), zone)
        return self._zones.contents(request).change(deletions, additions)

    def _list(self, request: Request) -> Json:
        zone, page = self._zones.contents(request), Page(request, LARGEST_PAGE, self._world.page_size)
        name, record_type = request.query.get("name"), request.query.get("type")
        if record_type and not name:
            raise errors.required("parameters.name")
        if name:
            _check_identity(name, record_type)
        rows = zone.rrsets.scan(rrsets.key(name, "") if name else "", page.after)
        found = page.take(row for row in rows if not record_type or row[1]["type"] == record_type)
        return present({"kind": "dns#resourceRecordSetsListResponse", "rrsets": found}) | page.continuation()

    def _get(self, request: Request) -> Json:
        zone, name, record_type = (
            self._zones.contents(request),
            request.params["name"],
            request.params["type"],
        )
        _check_identity(name, record_type)
        rrset = zone.rrsets.get(rrsets.key(name, record_type))
        if rrset is None:
            raise errors.not_found("parameters.name", name)
        return rrset

    def _create(self, request: Request) -> Json:
        created: Json = self._change(request, [], [request.body])["additions"][0]
        return created

    def _patch(self, request: Request) -> Json:
        old = self._get(request)
        new = rrsets.stored_form(old | request.body, self._zones.contents(request).origin, "entity.rrset")
        if rrsets.key(new["name"], new["type"]) != rrsets.key(old["name"], old["type"]):
            raise errors.invalid("entity.rrset.name", rrsets.title(new))
        self._change(request, [old], [new])
        return new

    def _delete(self, request: Request) -> Json:
        self._change(request, [self._get(request)], [])
        return {}

    def _create_change(self, request: Request) -> Json:
        self._zones.document(request)
        change = conform(request.body, _CHANGE, "entity.change")
        if not change.get("additions") and not change.get("deletions"):
            raise errors.required("entity.change")
        return self._change(request, change.get("deletions", []), change.get("additions", []))

    def _get_change(self, request: Request) -> Json:
        changes, number = self._zones.contents(request).changes, request.params["id"]
        if not number.isdecimal() or int(number) >= len(changes):
            raise errors.not_found("parameters.changeId", number)
        return changes[int(number)]

    def _list_changes(self, request: Request) -> Json:
        changes = self._zones.contents(request).changes
        page = Page(request, LARGEST_PAGE, self._world.page_size)
        order, sort_by = request.query.get("sortOrder", "ascending"), request.query.get("sortBy")
        if sort_by not in (None, "changeSequence"):
            raise errors.invalid("parameters.sortBy", sort_by)
        if order == "ascending":
            numbers = range(int(page.after or -1) + 1, len(changes))
        elif order == "descending":
            numbers = range(min(int(page.after or len(changes)), len(changes)) - 1, -1, -1)
        else:
            raise errors.invalid("parameters.sortOrder", order)
        found = page.take((str(number), changes[number]) for number in numbers)
        return {"kind": "dns#changesListResponse", "changes": found, **page.continuation()}


def _check_type(record_type: object, zone: Json) -> None:
    dnssec = zone.get("dnssecConfig", {}).get("state", "off")
    if record_type in ("ALIAS", "DNSKEY", "DS") and zone["visibility"] != "public":
        raise ApiError(400, "invalid", f"A private zone cannot hold {record_type} records.")
    if (record_type == "ALIAS" and dnssec != "off") or (record_type == "DNSKEY" and dnssec != "transfer"):
        raise ApiError(400, "invalid", f"A zone whose DNSSEC state is '{dnssec}' cannot hold {record_type} records.")


def _check_identity(name: str, record_type: str | None) -> None:
    if not rdata.is_name(name, wildcard=True):
        raise errors.invalid("parameters.name", name)
    if record_type and record_type not in rdata.TYPES:
        raise errors.invalid("parameters.type", record_type)
