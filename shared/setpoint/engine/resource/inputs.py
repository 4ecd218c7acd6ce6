"""Fills a resource's references in from its dependencies' outputs. Pure."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from setpoint.model import references
from setpoint.model.errors import Refusal
from setpoint.model.kind import Json
from setpoint.model.references import Reference
from setpoint.model.state.records import Record

_MAX_INPUTS = 200 * 1024


@dataclass(frozen=True)
class Resolved:
    options: Json
    inputs: Json
    """Each reference's value."""


def sources(dependencies: Sequence[Record]) -> dict[str, list[Record]]:
    """The records that each key in a reference stands for."""
    by_key = defaultdict(list)
    for other in dependencies:
        for key in {other.entry.key, other.entry.group}:
            by_key[key].append(other)
    return by_key


def resolve(record: Record, dependencies: Sequence[Record], options: Json) -> Resolved:
    """Raises `Refusal` if a value is needed and there has never been one."""
    by_key, inputs = sources(dependencies), {}

    def lookup(reference: Reference) -> Any:
        members = by_key.get(reference.key)
        if not members:
            raise Refusal(f"`{reference.key}` has passed to another stack; apply this one again")
        values = [references.dig(other.outputs, reference.output) for other in members]
        value = values[0] if members[0].entry.key == reference.key else values
        if None in values and not record.entry.follows:
            # Stopping a VM must not rewrite the settings of others, so they keep what it last had.
            value = record.inputs.get(str(reference))
            if value is None:
                raise Refusal(f"{reference} has no value, as `{reference.key}` is stopped, absent or has none")
        inputs[str(reference)] = value
        return value

    filled = _filled(options, lookup)
    if inputs and len(json.dumps(inputs, ensure_ascii=False).encode()) > _MAX_INPUTS:
        raise Refusal(f"the outputs that it refers to come to over {_MAX_INPUTS >> 10} KiB, which is too much to keep")
    return Resolved(filled, inputs)


def as_last_resolved(record: Record) -> tuple[Json, bool]:
    """Its options with the values that it last saw, and whether it has seen them all."""
    options = record.entry.options
    if all(str(use.reference) in record.inputs for use in references.uses(options)):
        return _filled(options, lambda reference: record.inputs[str(reference)]), True
    return references.without_references(options), False


def _filled(options: Json, lookup: Callable[[Reference], Any]) -> Json:
    filled = {name: references.fill(value, lookup) for name, value in options.items()}
    # An option whose reference has no value is empty, which is not the same as omitted.
    return {name: [] if value is None and options[name] is not None else value for name, value in filled.items()}
