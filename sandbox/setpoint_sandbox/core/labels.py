"""The label rules that Google's services have in common."""

from setpoint_sandbox.core.errors import invalid


def check_labels(labels: dict[str, str], field: str = "resource.labels") -> dict[str, str]:
    if len(labels) > 64:
        raise invalid(field, "", "A resource can have at most 64 labels.")
    for key, value in labels.items():
        if not (key[:1].isalpha() and _well_formed(key)):
            raise invalid(field, "", f"Label key '{key}' violates format constraints.")
        if not _well_formed(value):
            raise invalid(field, "", f"Label value '{value}' violates format constraints.")
    return labels


def _well_formed(text: str) -> bool:
    return len(text) <= 63 and all(c in "_-" or (c.isalnum() and c == c.lower()) for c in text)
