"""How much a resource may do just now, given where its neighbours stand. Pure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from setpoint.engine.resource import order
from setpoint.engine.resource.decide import Rest
from setpoint.engine.resource.inputs import as_last_resolved, resolve
from setpoint.engine.resource.order import Hold
from setpoint.model import references
from setpoint.model.errors import BadInput, Refusal
from setpoint.model.kind import Json, Kind
from setpoint.model.state.records import Record
from setpoint.model.values import replace

Neighbours = Callable[[Sequence[str]], list[Record]]

NOT_ALLOWED = "its replacement is not allowed"


@dataclass(frozen=True)
class Leeway:
    record: Record
    options: Json
    """With references filled in, or else without the options that hold any."""
    outcome: Hold | Rest | None = None
    """Where it stands once it has done what it may, if something keeps it from the rest."""
    power: bool = False
    settings: bool = False
    """Whether it may be created, changed or deleted."""


def leeway(kind: Kind[Any], record: Record, neighbours: Neighbours) -> Leeway:
    if not record.claimed and (record.refusal or record.fate == "release"):
        record = replace(record, recall=())  # It has published nothing.
    bare = Leeway(record, references.without_references(record.entry.options))
    if record.paused:
        return replace(bare, outcome=Rest("paused"))
    if record.refusal and not record.reprieved:
        return replace(bare, record=replace(record, down=True), outcome=Rest("blocked", record.refusal))
    if record.fate == "release":
        return replace(bare, outcome=Rest("released"), power=record.restore is not None)
    descending = record.sinking and not record.down
    if descending and (hold := order.behind_dependants(neighbours(record.links.after))):
        return replace(bare, outcome=hold)
    return _to_stay(kind, bare, neighbours, descending) if record.fate == "keep" else _to_go(bare, neighbours)


def _to_go(bare: Leeway, neighbours: Neighbours) -> Leeway:
    record = bare.record
    if record.fate == "discard" and not record.claimed and not record.restore:
        never = "left in place: the stack did not create it" if record.outputs else "the stack never made it"
        return replace(bare, record=replace(record, recall=()), outcome=Rest("released", never))
    for successor in neighbours(record.links.successor):
        if successor.fate == "keep" and (hold := order.before_making_way(neighbours(successor.links.needs))):
            return replace(bare, outcome=hold)
    return replace(bare, power=True, settings=True)


def _to_stay(kind: Kind[Any], bare: Leeway, neighbours: Neighbours, descending: bool) -> Leeway:
    record = bare.record
    needs, predecessors = neighbours(record.links.needs), neighbours(record.links.replaces)
    if hold := order.behind_predecessors(predecessors):
        return replace(bare, outcome=hold, power=descending)
    if not record.claimed:
        record = replace(record, restore=record.restore or next((old.restore for old in predecessors), None))
        record = replace(record, carried=next((old.carried for old in predecessors), record.carried))
    bare = replace(bare, record=record, power=descending or (record.entry.powered and order.may_start(needs)))
    if hold := order.behind_dependencies(record, needs):
        return replace(bare, outcome=hold)
    if record.superseded:
        return replace(bare, outcome=Rest("blocked", NOT_ALLOWED), power=True)
    try:
        resolved = resolve(record, needs, record.entry.options)
        kind.spec.parse(resolved.options)
    except Refusal as refusal:
        return replace(bare, outcome=Rest("blocked", str(refusal)))
    except BadInput as error:
        return replace(bare, outcome=Rest("failed", f"with its references filled in, {error}"))
    if resolved.inputs != record.inputs:
        if record.drifting and not record.mends:
            return Leeway(record, as_last_resolved(record)[0], power=True, settings=True)
        record = replace(record, inputs=resolved.inputs, following=True)
    return Leeway(record, resolved.options, power=True, settings=True)
