"""The simulated cloud: a loopback server with the REST paths, delays and refusals of the real services."""

from setpoint_sandbox.core.faults import Fault
from setpoint_sandbox.core.gateway import Call
from setpoint_sandbox.sandbox import Sandbox

__all__ = ["Call", "Fault", "Sandbox"]
