"""Cloudera CDP environments."""

KINDS = {
    "cdp_environment": ("environment:Environment", "api:EnvironmentApi"),
}
