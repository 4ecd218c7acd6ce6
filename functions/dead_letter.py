"""Pub/Sub: make a message that could not be delivered visible."""

from flask import Request

from setpoint.engine.admission.inbox import take_dead_letter
from setpoint.runtime.function import log
from setpoint.runtime.hosted import Hosted
from setpoint.runtime.triggers import message_of, upload_of


def on_dead_letter(hosted: Hosted, request: Request) -> None:
    message = message_of(request)
    subscription = message.attributes.get("CloudPubSubDeadLetterSourceSubscription", "a subscription")
    # Logged first, since the store may be what is down. Never the data, which may hold a manifest's secrets.
    fields = {"event": "dead_letter", "subscription": subscription, "object": message.attributes.get("objectId")}
    log.error("a message was given up in %s", subscription, extra={"fields": fields})
    take_dead_letter(hosted.engine, message, subscription, upload_of(request))
