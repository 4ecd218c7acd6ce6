"""What every kind of Compute resource does alike: get, list, and a create or delete that takes time."""

from collections.abc import Callable
from typing import ClassVar

from setpoint_sandbox.compute import names
from setpoint_sandbox.compute.listing import LIST_QUERY, Listing
from setpoint_sandbox.compute.operations import Operations
from setpoint_sandbox.core.errors import ApiError, Json
from setpoint_sandbox.core.routing import Handler, Request, Route
from setpoint_sandbox.core.table import Table
from setpoint_sandbox.core.world import World


class Collection:
    singular: ClassVar[str]
    plural: ClassVar[str]
    level: ClassVar[str]
    filter_fields: ClassVar[tuple[str, ...]] = ("name", "id", "status", "description", "labels.*")

    def __init__(self, world: World, operations: Operations) -> None:
        self.world = world
        self.operations = operations
        self.table = Table()
        self.busy: set[str] = set()

    def get_route(self) -> Route:
        name, path = f"compute.{self.plural}.get", f"{self.level}/{self.plural}/{{name}}"
        return Route(name, "GET", path, lambda request: self.get(self.addressed(request)))

    def read_routes(self) -> list[Route]:
        name, path = f"compute.{self.plural}.list", f"{self.level}/{self.plural}"
        return [self.get_route(), Route(name, "GET", path, self._list, LIST_QUERY)]

    def write_route(self, verb: str, handler: Handler, *query: str, method: str = "POST") -> Route:
        standard = {"insert": ("POST", ""), "delete": ("DELETE", "/{name}"), "update": ("PUT", "/{name}")}
        method, suffix = standard.get(verb, (method, "/{name}/" + verb))
        name, path = f"compute.{self.plural}.{verb}", f"{self.level}/{self.plural}{suffix}"
        return Route(name, method, path, self.operations.replayable(handler), ("requestId", *query))

    def addressed(self, request: Request) -> str:
        name = names.check_name(request.params["name"], self.singular)
        return f"{names.scope_of(request)}/{self.plural}/{name}"

    def find(self, path: str) -> Json | None:
        return self.table.get(path)

    def get(self, path: str) -> Json:
        if (document := self.find(path)) is None:
            raise names.not_found(path)
        return document

    def ready(self, path: str) -> Json:
        document = self.get(path)
        if path in self.busy:
            raise names.not_ready(path)
        return document

    def amend(self, path: str, **changes: object) -> None:
        """Replace the stored document with one that has these fields; None removes a field."""
        merged = self.table[path] | changes
        self.table[path] = {field: value for field, value in merged.items() if value is not None}

    def remove(self, path: str) -> None:
        del self.table[path]

    def new(self, scope: str, name: str | None) -> tuple[str, Json]:
        """The path and the common fields of a resource whose name is free. Nothing is stored yet."""
        path = f"{scope}/{self.plural}/{names.check_name(name)}"
        if self.find(path) is not None:
            raise ApiError(409, "alreadyExists", f"The resource '{path}' already exists")
        return path, self.header(path)

    def header(self, path: str) -> Json:
        return {
            "kind": f"compute#{self.singular}",
            "id": self.world.new_id(),
            "creationTimestamp": self.world.timestamp(),
            "name": names.leaf(path),
            "selfLink": names.link(path),
            **names.location_field(names.parent(path)),
        }

    def occupy(self, request: Request, path: str, finish: Callable[[], None], undo: Callable[[], None]) -> Json:
        """Begin an operation during which the resource takes no other write."""

        def then(action: Callable[[], None]) -> Callable[[], None]:
            def run() -> None:
                self.busy.discard(path)
                action()

            return run

        self.busy.add(path)
        return self.operations.begin(request, self.table[path], then(finish), then(undo))

    def create(self, request: Request, path: str, document: Json, status: str | None = None) -> Json:
        """Store a resource that reaches `status` when its operation ends."""
        self.table[path] = document
        return self.occupy(request, path, lambda: self.amend(path, status=status), lambda: self.remove(path))

    def delete(self, request: Request) -> Json:
        path = self.addressed(request)
        if users := self.ready(path).get("users"):
            raise names.in_use(path, users[0])
        return self.occupy(request, path, lambda: self.remove(path), lambda: None)

    def _list(self, request: Request) -> Json:
        path = f"{names.scope_of(request)}/{self.plural}"
        listing = Listing(request, self.filter_fields, self.world.page_size)
        items = listing.select(listing.rows(self.table, path))
        return listing.reply(f"compute#{self.singular}List", path, items)
