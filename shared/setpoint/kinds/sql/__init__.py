"""Cloud SQL instances, which Setpoint only starts and stops."""
