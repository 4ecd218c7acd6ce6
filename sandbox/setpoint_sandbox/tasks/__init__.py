"""The little of Cloud Tasks that delays a Pub/Sub message."""

from setpoint_sandbox.tasks.service import Tasks

__all__ = ["Tasks"]
