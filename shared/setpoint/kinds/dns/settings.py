"""A zone's nested settings, of which only the declared keys are managed. Keys are in snake_case here."""

import re
from typing import Any

from pydantic.alias_generators import to_camel

from setpoint.kinds.dns.zone_spec import network_url

_UNSET = {"state": "off", "forwarding_path": "default", "key_length": 0}
"""What it means when the API leaves a key out."""


def from_api(value: Any) -> Any:
    if isinstance(value, dict):
        return {_snake(key): from_api(inner) for key, inner in value.items() if key != "kind"}
    return [from_api(item) for item in value] if isinstance(value, list) else value


def to_api(value: Any) -> Any:
    if isinstance(value, dict):
        return {to_camel(key): to_api(inner) for key, inner in value.items()}
    return [to_api(item) for item in value] if isinstance(value, list) else value


def matches(declared: Any, live: Any) -> bool:
    """Lists are compared both ways and in any order; their items, like mappings, by the declared keys."""
    if isinstance(declared, dict):
        return all(matches(inner, (live or {}).get(key, _UNSET.get(key))) for key, inner in declared.items())
    if isinstance(declared, list):
        live = live or []
        return all(any(matches(item, other) for other in live) for item in declared) and all(
            any(matches(item, other) for item in declared) for other in live
        )
    return bool(declared == (network_url(live) if isinstance(live, str) else live))


def overlaid(declared: Any, live: Any) -> Any:
    """The live setting with the declared keys put in."""
    if isinstance(declared, dict):
        live = live or {}
        return live | {key: overlaid(inner, live.get(key)) for key, inner in declared.items()}
    if isinstance(declared, list):
        return [next((other for other in live or () if matches(item, other)), item) for item in declared]
    return declared


def agreeing(declared: Any, live: Any) -> Any:
    """The live setting without what the declared keys contradict."""
    if isinstance(declared, dict):
        kept = {key: agreeing(inner, live[key]) for key, inner in declared.items() if key in live}
        return {key: inner for key, inner in (live | kept).items() if key not in kept or inner not in (None, [], {})}
    if isinstance(declared, list):
        return [other for other in live if any(matches(item, other) for item in declared)]
    return live if matches(declared, live) else None


def _snake(key: str) -> str:
    # Pydantic's `to_snake` would split `ipv4Address` before the digit.
    return re.sub(r"[A-Z]", lambda match: f"_{match[0].lower()}", key)
