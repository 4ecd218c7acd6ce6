"""Secret Manager."""

from setpoint_sandbox.secrets.service import Secrets

__all__ = ["Secrets"]
