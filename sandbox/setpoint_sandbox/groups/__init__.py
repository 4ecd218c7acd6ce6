"""Managed instance groups, with their templates and autoscalers. A group's VMs are counted, and are no instances."""

from setpoint_sandbox.groups.service import Groups

__all__ = ["Groups"]
