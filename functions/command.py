"""Pub/Sub: a command from a person, CI or a Cloud Scheduler job."""

from flask import Request

from setpoint.engine.admission.inbox import take_message
from setpoint.runtime.hosted import Hosted
from setpoint.runtime.triggers import message_of


def on_command(hosted: Hosted, request: Request) -> None:
    take_message(hosted.engine, message_of(request))
