"""Cloud Scheduler: once a minute, wake whatever is overdue."""

from flask import Request

from setpoint.engine.notify import delivery
from setpoint.runtime.function import log
from setpoint.runtime.hosted import Hosted


def on_tick(hosted: Hosted, request: Request) -> None:
    log.info("tick", extra={"fields": {"event": "tick", "woken": hosted.engine.sweep()}})
    if hosted.engine.ports.policy.channels:
        delivery.remind(hosted.engine.ports, hosted.engine.state)
