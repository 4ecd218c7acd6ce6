"""Pub/Sub: one step. Deployed once per family."""

from dataclasses import asdict

from cloudevents.http import CloudEvent

from setpoint.model.errors import BadInput
from setpoint.model.messages import read_wake
from setpoint.runtime.function import Message, log, runtime


def on_wake(event: CloudEvent) -> None:
    engine = runtime().engine
    try:
        wake = read_wake(Message.of(event).data)
    except BadInput as error:
        log.warning("rejected: %s", error)
        return
    engine.step(wake)
    log.info("stepped", extra={"fields": asdict(wake)})
