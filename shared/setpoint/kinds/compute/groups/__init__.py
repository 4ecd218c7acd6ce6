"""Managed instance groups, which Setpoint only starts and stops."""

KINDS: dict[str, tuple[str, str]] = {}
