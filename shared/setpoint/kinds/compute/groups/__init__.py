"""Managed instance groups, which Setpoint only starts and stops."""
