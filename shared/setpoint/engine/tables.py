"""Typed records over the store's documents."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from setpoint.engine.ports import Collection, Conflict, Document, Scalar, Store, check_format, damaged
from setpoint.model.manifest import Manifest
from setpoint.model.state.records import FORMAT, Record, Watch, identity_id
from setpoint.model.state.stacks import Rejection, Revision, Stack
from setpoint.model.values import replace
from setpoint.model.wakes import STACKS, Wake

T = TypeVar("T", Stack, Record, Watch, Rejection)
V = TypeVar("V")

_CHUNK = 200_000
"""Characters. At four bytes each, a chunk still fits a Firestore document."""
_KEPT = 8_000_000
"""Characters of documents that a process keeps parsed."""
_ORPHAN_AGE = 3600
_REJECTION_LIFE = 30 * 86400


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
"""Built when first needed, since a function's start pays for each."""


def _checked(document: Document) -> Document:
    check_format(document.fields["format"])
    return document


def _parsed(adapter: TypeAdapter[V], id: str, body: str) -> V:
    try:
        return adapter.validate_json(body)
    except ValidationError as error:
        # Not the error's own text, which quotes the body and so perhaps a secret.
        raise damaged(f"the state's document {id}", error.errors()[0]["type"]) from None


class Table(Generic[T]):
    def __init__(
        self, store: Store, collection: Collection, of: type[T], fields: Callable[[T], dict[str, Scalar]]
    ) -> None:
        self._store = store
        self._collection: Collection = collection
        self._of: type[T] = of
        self._fields: Callable[[T], dict[str, Scalar]] = fields
        self._kept: dict[str, T] = {}
        self._kept_size = 0

    @property
    def _adapter(self) -> TypeAdapter[T]:
        return _adapter(self._of)

    def get(self, id: str) -> T | None:
        return self.get_all([id]).get(id)

    def get_all(self, ids: Iterable[str]) -> dict[str, T]:
        wanted = list(ids)
        return {d.id: self._decode(d) for d in self._store.get(self._collection, wanted)} if wanted else {}

    def get_shared(self, ids: Sequence[str]) -> dict[str, T]:
        """As current as `get_all`, for what many steps read: a record with n neighbours is about n links long."""
        kept = {id: item for id in ids if (item := self._kept.get(id))}
        found = {}
        for document in self._store.get(self._collection, ids, {id: kept[id].version for id in kept}) if ids else ():
            item = kept.get(document.id)
            if item is None or item.version != document.version:
                if self._kept_size > _KEPT:
                    self._kept, self._kept_size = {}, 0
                item = self._kept[document.id] = self._decode(document)
                self._kept_size += len(document.body)
            found[document.id] = item
        return found

    def find(self, limit: int | None = None, **where: Scalar) -> list[T]:
        return [self._decode(document) for document in self._store.find(self._collection, where, limit)]

    def exists(self, **where: Scalar) -> bool:
        return self._store.exists(self._collection, where)

    def due(self, before: float, stack: str | None) -> list[Wake]:
        documents = self._store.due(self._collection, before)
        return [Wake(str(d.fields["family"]), d.id) for d in documents if stack in (None, d.fields["stack"])]

    def save(self, item: T) -> T:
        """Raises `Conflict` if it has changed since it was read."""
        (version,) = self._store.put(self._collection, [self._encode(item)])
        return replace(item, version=version)

    def save_all(self, items: Sequence[T]) -> None:
        if items:
            self._store.put(self._collection, [self._encode(item) for item in items])

    def delete_all(self, items: Sequence[T]) -> None:
        if items:
            self._store.delete(self._collection, [Document(item.id, {}, "", item.version) for item in items])

    def update(self, item: T | None, change: Callable[[T], T | None]) -> T | None:
        """Saves a change on top of whatever others do meanwhile. `change` returns `None` to give up."""
        while item is not None and (changed := change(item)) is not None:
            try:
                return self.save(changed)
            except Conflict:
                item = self.get(item.id)
        return None

    def _encode(self, item: T) -> Document:
        body = self._adapter.dump_json(item, exclude={"version"}, exclude_defaults=True).decode()
        return Document(item.id, {"format": FORMAT, **self._fields(item)}, body, item.version)

    def _decode(self, document: Document) -> T:
        return replace(_parsed(self._adapter, document.id, _checked(document).body), version=document.version)


def _stack_fields(stack: Stack) -> dict[str, Scalar]:
    return {"stack": stack.name, "family": STACKS, "due": stack.due}


def _record_fields(record: Record) -> dict[str, Scalar]:
    return {
        "stack": record.stack,
        "family": record.entry.family,
        "due": record.owed.at if record.owed else record.due,
        "busy": record.busy,
        "waiting_for": record.waiting_for,
        "sending": bool(record.intent and record.intent.owner),
        "watch": record.watch,
        "identity": identity_id(record.entry),
        # For people who look at the store itself.
        "key": record.entry.key,
        "phase": record.phase,
    }


def _watch_fields(watch: Watch) -> dict[str, Scalar]:
    return {"stack": None, "family": watch.family, "due": watch.due}


def _rejection_fields(rejection: Rejection) -> dict[str, Scalar]:
    return {"stack": rejection.stack, "expires": rejection.request.at + _REJECTION_LIFE}


class State:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.stacks = Table(store, "stacks", Stack, _stack_fields)
        self.records = Table(store, "resources", Record, _record_fields)
        self.watches = Table(store, "watches", Watch, _watch_fields)
        self.rejections = Table(store, "rejections", Rejection, _rejection_fields)

    def write_revision(self, id: str, stack: str, text: str, now: float) -> int:
        """Returns the number of chunks. They mean nothing until a stack record names them."""
        fields: dict[str, Scalar] = {"format": FORMAT, "stack": stack, "revision": id, "written": now}
        starts = range(0, len(text), _CHUNK)
        chunks = [Document(f"{id}-{n}", fields, text[at : at + _CHUNK]) for n, at in enumerate(starts)]
        self._store.put("revisions", chunks)
        return len(chunks)

    def read_revision(self, revision: Revision) -> Manifest:
        """Raises `Conflict` if a later revision has displaced it."""
        ids = [f"{revision.id}-{n}" for n in range(revision.chunks)]
        chunks = {document.id: _checked(document).body for document in self._store.get("revisions", ids)}
        if len(chunks) < len(ids):
            raise Conflict
        manifest: Manifest = _parsed(_adapter(Manifest), revision.id, "".join(chunks[id] for id in ids))
        return manifest

    def drop_revisions(self, stack: Stack, displaced: Revision | None, now: float) -> None:
        """Young chunks that no stack names may belong to an admission that is about to commit, and stay."""

        def unused(chunk: Document) -> bool:
            id, old = chunk.fields["revision"], float(chunk.fields["written"] or 0) < now - _ORPHAN_AGE
            return id != stack.revision.id and (old or (displaced is not None and id == displaced.id))

        if chunks := list(filter(unused, self._store.find("revisions", {"stack": stack.name}))):
            self._store.delete("revisions", chunks)


def manifest_text(manifest: Manifest) -> str:
    return _adapter(Manifest).dump_json(manifest).decode()


def wake_for(item: Stack | Record) -> Wake:
    return Wake(STACKS if isinstance(item, Stack) else item.entry.family, item.id)
