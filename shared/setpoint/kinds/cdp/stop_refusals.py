"""Explains why CDP refused to stop a Data Hub. The stop of a lake or an environment fails with the same text."""

import re

from setpoint.model.errors import Fault

_NEVER = re.compile(r"runs on spot instances|ephemeral volume", re.IGNORECASE)
_NOT_NOW = re.compile(r"Cannot update the status of (stack|cluster) .+ to STOP")


def explained(reason: str) -> tuple[Fault, str] | None:
    """The fault, and CDP's reason with advice. `None` if the reason is about something else."""
    if _NEVER.search(reason) and "stop" in reason.lower():
        return Fault.BLOCKED, (
            f"{reason.rstrip('.')}. CDP never stops such a Data Hub, nor its lake or its environment. "
            "Delete the hub, or make it anew with on-demand machines and persistent volumes"
        )
    if _NOT_NOW.search(reason):
        return Fault.PERMANENT, (
            f"{reason.rstrip('.')}. Start or repair that Data Hub in CDP, wait until its work ends, or delete it. "
            "Setpoint then tries the stop again"
        )
    return None
