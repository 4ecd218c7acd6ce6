"""Compute Engine: instances, and the disks, images, networks and addresses that they need."""

from setpoint_sandbox.compute.service import Compute

__all__ = ["Compute"]
