"""Compares declared settings with live ones, and merges the two. Only declared keys count.

In a mapping of free keys, such as labels, a declared `None` stands for a key that must go.
"""

import json
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from setpoint.kinds.gke import schema, wording
from setpoint.kinds.gke.schema import Field, Message
from setpoint.model.kind import Change, Json

Keys = tuple[str, ...]

_SCOPES_OF_GKE = ("/auth/logging.write", "/auth/monitoring", "/auth/monitoring.write")
_TAINTS_OF_GKE = ("nvidia.com/gpu", "google.com/tpu", "sandbox.gke.io/runtime", "kubernetes.io/arch")
_CHOSEN_IF_BLANK = ("network", "subnetwork", "subnetwork_name", "machine_type", "disk_type", "image_type")
_ONLY_WHILE_ON = {
    "ClusterAutoscaling": (
        "enable_node_autoprovisioning",
        ("resource_limits", "autoprovisioning_node_pool_defaults", "autoprovisioning_locations"),
    ),
    "MasterAuthorizedNetworksConfig": ("enabled", ("cidr_blocks",)),
}
"""A block's switch, and the keys that GKE refuses beside it when it is off."""
_LONGEST_SUMMARY = 160


@dataclass(frozen=True)
class Difference:
    path: Keys
    old: Any
    new: Any

    def change(self, prefix: str = "", **how: Any) -> Change:
        old, new = (schema.masked(value, self.path) for value in (self.old, self.new))
        return Change(prefix + ".".join(self.path), old, new, **how)

    def within(self, *places: str) -> bool:
        return any(f"{'.'.join(self.path)}.".startswith(f"{place}.") for place in places)


def differences(message: Message, declared: Json, live: Json, path: Keys = ()) -> Iterator[Difference]:
    for key, new in declared.items():
        field, here = schema.fields(message)[key], (*path, key)
        old = live.get(key, schema.unset(field))
        if schema.is_map(field):
            for name, item in new.items():
                if not _same_entry(schema.map_value(field), item, old.get(name)):
                    yield Difference((*here, name), old.get(name), item)
        elif schema.is_list(field):
            if not _same_items(field, new, old):
                yield Difference(here, old, new)
        elif not schema.is_block(field):
            if not _same(field, new, old):
                yield Difference(here, old, new)
        elif old is None and field.containing_oneof and len(field.containing_oneof.fields) > 1:
            yield Difference(here, None, new)
        else:
            yield from differences(field.message_type, new, old or {}, here)


def _same_entry(field: Field, declared: Any, live: Any) -> bool:
    return declared is live if declared is None or live is None else _same(field, declared, live)


def _same_items(field: Field, declared: list[Any], live: list[Any]) -> bool:
    """Both ways, and in any order."""
    if field.name == "oauth_scopes" and not declared:
        return True  # The API cannot tell an empty list from none, so GKE chooses the scopes.
    return all(any(_same(field, item, other) for other in live) for item in declared) and all(
        added_by_gke(field.name, other) or any(_same(field, item, other) for item in declared) for other in live
    )


def added_by_gke(setting: str, item: Any) -> bool:
    if setting == "oauth_scopes":
        return bool(item.endswith(_SCOPES_OF_GKE))
    return setting == "taints" and item.get("key") in _TAINTS_OF_GKE


def _same(field: Field, declared: Any, live: Any) -> bool:
    if schema.is_block(field):
        return not any(differences(field.message_type, declared, live))
    if isinstance(declared, float):
        return math.isclose(declared, live or 0, rel_tol=1e-6)  # The API keeps single precision.
    if not isinstance(declared, str) or not isinstance(live, str):
        return bool(declared == live)
    if field.name.endswith(("_cidr", "_cidr_block")) and declared[:1] in ("", "/"):
        return live.endswith(declared)
    if field.name in _CHOSEN_IF_BLANK and not declared:
        return True
    return wording.plain(field, declared) == wording.plain(field, live)


def overlaid(field: Field, declared: Any, live: Any) -> Any:
    """The live value with the declared keys put in."""
    if schema.is_map(field):
        return {key: item for key, item in ((live or {}) | declared).items() if item is not None}
    if schema.is_list(field):
        return [next((other for other in live or () if _same(field, item, other)), item) for item in declared]
    if not schema.is_block(field):
        return declared
    return merged(field.message_type, declared, live or {})


def merged(message: Message, declared: Json, live: Json) -> Json:
    """As `overlaid`, for a whole message."""
    block = dict(live)
    for key, item in declared.items():
        inner = schema.fields(message)[key]
        value = overlaid(inner, item, block.get(key))
        for rival in inner.containing_oneof.fields if inner.containing_oneof else ():
            block.pop(rival.name, None)
        block[key] = value
    switch, dependants = _ONLY_WHILE_ON.get(message.name, ("", ()))
    if declared.get(switch) is False:
        return {key: item for key, item in block.items() if key in declared or key not in dependants}
    return block


def undeclared(message: Message, declared: Json, live: Json) -> Json:
    """The live settings without those that are declared."""
    rest = {}
    for key, value in live.items():
        field = schema.fields(message)[key]
        if key not in declared:
            rest[key] = value
        elif schema.is_map(field):
            rest[key] = {name: item for name, item in value.items() if name not in declared[key]}
        elif schema.is_single_block(field):
            rest[key] = undeclared(field.message_type, declared[key], value)
    return rest


def to_send(message: Message, path: Keys, declared: Json, live: Json) -> Any:
    """The whole setting at that path, as it should be: an update resets whatever it leaves out."""
    field = schema.fields(message)[path[0]]
    if path[1:]:
        return to_send(field.message_type, path[1:], declared[path[0]], live.get(path[0], {}))
    return schema.writable(field, overlaid(field, declared[path[0]], live.get(path[0])))


def in_words(found: Iterable[Difference]) -> str:
    """For a summary, which has to tell one write from another however long it is."""
    parts = []
    for change in (difference.change() for difference in found):
        value = change.new if isinstance(change.new, str) else json.dumps(change.new, ensure_ascii=False)
        parts.append(f"remove {change.field}" if change.new is None else f"set {change.field} to {value}")
    text = ", ".join(parts)
    if len(text) <= _LONGEST_SUMMARY:
        return text
    return f"{text[:_LONGEST_SUMMARY]}… ({zlib.crc32(text.encode()):08x})"
