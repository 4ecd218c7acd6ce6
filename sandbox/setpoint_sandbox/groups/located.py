"""Collections that exist both in zones and in regions, with the same methods under two names."""

from collections.abc import Iterable, Iterator

from setpoint_sandbox.compute import names
from setpoint_sandbox.compute.collection import Collection
from setpoint_sandbox.compute.listing import LIST_QUERY, Listing
from setpoint_sandbox.core.errors import Json
from setpoint_sandbox.core.routing import Handler, Request, Route
from setpoint_sandbox.core.table import Row


def _regional(name: str) -> str:
    return f"region{name[0].upper()}{name[1:]}"


class Located(Collection):
    def both(self, verb: str, method: str, suffix: str, handler: Handler, *query: str) -> Iterator[Route]:
        if method != "GET":
            handler, query = self.operations.replayable(handler), ("requestId", *query)
        for name, level in ((self.plural, names.ZONAL), (_regional(self.plural), names.REGIONAL)):
            yield Route(f"compute.{name}.{verb}", method, f"{level}/{self.plural}{suffix}", handler, query)

    def common_routes(self) -> list[Route]:
        everywhere, query = f"{names.PROJECT}/aggregated/{self.plural}", (*LIST_QUERY, "includeAllScopes")
        return [
            *self.both("get", "GET", "/{name}", lambda request: self.get(self.addressed(request))),
            *self.both("list", "GET", "", self._list_here, *LIST_QUERY),
            *self.both("delete", "DELETE", "/{name}", self.delete),
            Route(f"compute.{self.plural}.aggregatedList", "GET", everywhere, self._list_everywhere, query),
        ]

    def rows(self, prefix: str, after: str) -> Iterable[Row]:
        return self.table.scan(prefix, after)

    def _list_here(self, request: Request) -> Json:
        path = f"{names.scope_of(request)}/{self.plural}"
        listing = Listing(request, self.filter_fields, self.world.page_size)
        kind = _regional(self.singular) if "region" in request.params else self.singular
        return listing.reply(f"compute#{kind}List", path, listing.select(self.rows(f"{path}/", listing.page.after)))

    def _list_everywhere(self, request: Request) -> Json:
        listing, project = Listing(request, self.filter_fields, self.world.page_size), f"projects/{request.project}/"
        items: Json = {}
        for each in listing.select(self.rows(project, listing.page.after)):
            scope = names.parent(names.path_of(each["selfLink"])).removeprefix(project)
            items.setdefault(scope, {self.plural: []})[self.plural].append(each)
        return listing.reply(f"compute#{self.singular}AggregatedList", f"{project}aggregated/{self.plural}", items)
