"""Cloud Scheduler: once a minute, wake whatever is overdue."""

from flask import Request

from setpoint.engine.notify import delivery
from setpoint.runtime.function import log
from setpoint.runtime.hosted import Hosted


def on_tick(hosted: Hosted, request: Request) -> None:
    try:
        log.info("tick", extra={"fields": {"event": "tick", "woken": hosted.engine.sweep()}})
    finally:
        # A sweep that fails must not keep waiting notifications from being tried again.
        if hosted.engine.ports.policy.channels:
            delivery.remind(hosted.engine.ports, hosted.engine.state)
