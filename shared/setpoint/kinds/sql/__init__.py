"""Cloud SQL instances, which Setpoint only starts and stops."""

KINDS = {
    "sql_instance": ("instance:SqlInstance", "api:SqlApi"),
    "sql_selector": ("selector:SqlSelector", "selector_api:SqlSearch"),
}
