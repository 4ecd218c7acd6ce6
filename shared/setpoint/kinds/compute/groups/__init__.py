"""Managed instance groups, which Setpoint only starts and stops."""

KINDS = {
    "gce_instance_group": ("group:InstanceGroup", "api:GroupApi"),
}
