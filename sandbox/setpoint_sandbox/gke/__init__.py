"""Google Kubernetes Engine: clusters, node pools and their operations."""

from setpoint_sandbox.gke.service import Gke

__all__ = ["Gke"]
