"""Cloudera CDP's control plane: environments, and just enough of what attaches to them."""

from setpoint_sandbox.cdp.service import Cdp

__all__ = ["Cdp"]
