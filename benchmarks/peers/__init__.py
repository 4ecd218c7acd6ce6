"""The other tools, unpatched, and kept on loopback."""

WIDE = 200
"""Terraform's `-parallelism` at which the whole fleet is in flight at once."""
