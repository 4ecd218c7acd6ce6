"""What an environment's status means.

The API types it as free text, and Cloudera keeps adding flows. So only the statuses that a flow ends in are
listed, and every other one is a transition to wait on.
"""

from setpoint.model.kind import Json, Power

GONE = "ARCHIVED"

_SETTLED: dict[str, Power] = {
    "AVAILABLE": "on",
    "TRUST_SETUP_REQUIRED": "on",
    "TRUST_SETUP_FINISH_REQUIRED": "on",
    "FREEIPA_FINISH_CROSS_REALM_TRUST_SUCCESSFUL": "on",
    "ENV_STOPPED": "off",
}
_UNHEALTHY = (
    "FREEIPA_DELETED_ON_PROVIDER_SIDE",
    "FREEIPA_UNHEALTHY",
    "FREEIPA_UNREACHABLE",
    "FREEIPA_STALE",
    "TRUST_BROKEN",
)
_WITHOUT_FREEIPA = ("CREATE_FAILED", "DELETE_FAILED", "FREEIPA_DELETED_ON_PROVIDER_SIDE")


def power(status: str) -> Power | None:
    return _SETTLED.get(status)


def is_broken(status: str) -> bool:
    return status.endswith("_FAILED") or status in _UNHEALTHY


def is_busy(status: str) -> bool:
    return status not in _SETTLED and status != GONE and not is_broken(status)


def is_half_turned(status: str) -> bool:
    return status.startswith(("START_", "STOP_")) and is_broken(status)


def is_past_starting(status: str) -> bool:
    """A start begins with FreeIPA, which these statuses leave missing or in pieces."""
    return status in _WITHOUT_FREEIPA


def may_have_freeipa_running(status: str) -> bool:
    return power(status) == "on" or (is_broken(status) and status not in _WITHOUT_FREEIPA)


def in_words(environment: Json) -> str:
    status, reason = environment["status"], environment.get("statusReason")
    text = f"{status}: {reason}" if reason else str(status)
    if status == "CREATE_FAILED":
        return f"{text.rstrip('.')}. CDP cannot resume a creation: delete it (`state: absent`), then apply again"
    return text
