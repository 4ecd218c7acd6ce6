"""How a patch meets the stored resource."""

from setpoint_sandbox.core.errors import Json, invalid


def merged(current: Json, patch: Json) -> Json:
    """JSON merge patch: objects merge, null removes a field, and all else, a list too, is replaced whole."""
    result = dict(current)
    for field, value in patch.items():
        if value is None:
            result.pop(field, None)
        elif isinstance(value, dict) and isinstance(current.get(field), dict):
            result[field] = merged(current[field], value)
        else:
            result[field] = value
    return result


def check_unchanged(current: Json, wanted: Json, *fields: str) -> None:
    for field in fields:
        # Google does not tell an unset field from an empty or false one.
        if (wanted.get(field) or None) != (current.get(field) or None):
            raise invalid(f"resource.{field}", wanted.get(field, ""), "This method cannot change the field.")
