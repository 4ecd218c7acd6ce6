"""Pub/Sub: a command from a person, CI or a Cloud Scheduler job."""

from cloudevents.http import CloudEvent

from setpoint.engine.commands import carry_out
from setpoint.model.errors import BadInput
from setpoint.model.messages import read_command
from setpoint.runtime.function import Message, log, runtime


def on_command(event: CloudEvent) -> None:
    engine = runtime().engine
    try:
        stack = carry_out(engine, read_command(Message.of(event).data))
    except BadInput as error:
        # Returning acknowledges it: another delivery would fare no better.
        log.warning("rejected: %s", error)
    else:
        log.info("accepted", extra={"fields": {"stack": stack.name, "run": stack.run}})
