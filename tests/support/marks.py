"""Helpers for the marker `slow`, which `make test` leaves out."""

import pytest


def slow_after(quick, values):
    """Parameters for a test: the first `quick` values run in `make test`, and the others are marked as slow."""
    return [
        value if index < quick else pytest.param(value, marks=pytest.mark.slow) for index, value in enumerate(values)
    ]
