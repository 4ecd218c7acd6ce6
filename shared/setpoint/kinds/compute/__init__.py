"""Compute Engine. Only `api`, `clients`, `faults` and `lookups` touch Google's SDK; the rest is pure."""
