"""Compute Engine. Only `api`, `clients`, `faults` and `lookups` touch Google's SDK; the rest is pure."""

KINDS = {
    "gce_instance": ("instance:Instance", "api:InstanceApi"),
    "gce_selector": ("selector:InstanceSelector", "selector_api:InstanceSearch"),
}
