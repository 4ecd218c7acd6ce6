"""The entry points."""

import functions_framework
from cloudevents.http import CloudEvent

from command import on_command
from reconcile import on_wake
from tick import on_tick


@functions_framework.cloud_event
def command(event: CloudEvent) -> None:
    on_command(event)


@functions_framework.cloud_event
def reconcile(event: CloudEvent) -> None:
    on_wake(event)


@functions_framework.cloud_event
def tick(event: CloudEvent) -> None:
    on_tick()
