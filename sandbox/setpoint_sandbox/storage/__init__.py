"""The little of Cloud Storage that holds manifests: versioned buckets, and their notifications."""

from setpoint_sandbox.storage.service import Storage

__all__ = ["Storage"]
