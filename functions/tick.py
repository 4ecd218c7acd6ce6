"""Cloud Scheduler: once a minute, wake whatever is overdue."""

from setpoint.runtime.function import log, runtime

_OVERDUE = 5.0
"""Seconds. What fell due more recently probably has its own message on the way."""


def on_tick() -> None:
    woken = runtime().engine.sweep(_OVERDUE)
    log.info("tick", extra={"fields": {"woken": woken}})
