"""The entry points. Each is the target of a Pub/Sub push subscription, and imports only what it needs."""

import gc

# Imports make many objects that all stay, and the default settings would spend a cold start scanning them.
gc.set_threshold(50_000, 20)

import functions_framework
from flask import Request

from setpoint.runtime.function import answer


@functions_framework.http
def command(request: Request) -> tuple[str, int]:
    from command import on_command

    return answer(on_command, request)


@functions_framework.http
def config_upload(request: Request) -> tuple[str, int]:
    from config_upload import on_upload

    return answer(on_upload, request)


@functions_framework.http
def reconcile(request: Request) -> tuple[str, int]:
    from reconcile import on_wake

    return answer(on_wake, request)


@functions_framework.http
def tick(request: Request) -> tuple[str, int]:
    from tick import on_tick

    return answer(on_tick, request)


@functions_framework.http
def dead_letter(request: Request) -> tuple[str, int]:
    from dead_letter import on_dead_letter

    return answer(on_dead_letter, request)


@functions_framework.http
def notify(request: Request) -> tuple[str, int]:
    from notify import on_event

    return answer(on_event, request)
