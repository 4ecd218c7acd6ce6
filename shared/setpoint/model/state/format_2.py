"""Reads the documents of format 2 as today's. Only a stack that is paused after a restore needs any change."""

from setpoint.model.kind import Json


def stack(old: Json) -> Json:
    """Format 2 kept no doubt about a restored stack beyond its pause. The stack's next run tells its records."""
    if not old.get("origin", {}).get("restored"):
        return old
    doubt = {"run": old["runs"]["latest"] + 1, "expiry": old.get("expiry")}
    return old | {"consent": old["consent"] | {"doubt": doubt, "approved": 0}, "expiry": None}
