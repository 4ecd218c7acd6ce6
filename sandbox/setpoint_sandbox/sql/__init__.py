"""Cloud SQL: instances, their power, and their operations."""

from setpoint_sandbox.sql.service import Sql

__all__ = ["Sql"]
