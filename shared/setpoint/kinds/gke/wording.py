"""Values that GKE may report in other words than it was given."""

import re
from collections.abc import Callable

from setpoint.kinds.gke.schema import Field

_EVERY_DAY = "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR,SA,SU"


def time_of_day(text: str) -> str:
    """As HH:MM, which is the documented form."""
    return f"0{text}" if re.fullmatch(r"[0-9]:[0-9]{2}", text) else text


def _recurrence(rule: str) -> str:
    """The console rewrites a daily rule as a weekly one. The order of the parts, and of the days, means nothing."""
    parts = (part.partition("=") for part in (_EVERY_DAY if rule == "FREQ=DAILY" else rule).split(";"))
    return ";".join(sorted(f"{key}={','.join(sorted(values.split(',')))}" for key, _, values in parts))


_PLAIN: dict[str, Callable[[str], str]] = {
    "DailyMaintenanceWindow.start_time": time_of_day,
    "DatabaseEncryption.state": lambda state: "ENCRYPTED" if state == "ALL_OBJECTS_ENCRYPTION_ENABLED" else state,
    "image_type": str.upper,
    "min_cpu_platform": lambda name: "" if name.lower() == "automatic" else name,
    "network": lambda path: path.rpartition("/")[2],
    "recurrence": _recurrence,
    "service_account": lambda account: account or "default",
    "subnetwork": lambda path: path.rpartition("/")[2],
}
"""By a field's name, with its message's in front where other messages use that name for something else."""


def plain(field: Field, text: str) -> str:
    """The same text for all wordings of one value."""
    reword = _PLAIN.get(f"{field.containing_type.name}.{field.name}") or _PLAIN.get(field.name)
    return reword(text) if reword else text
