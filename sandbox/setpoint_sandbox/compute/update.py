"""`instances.update`: the body is the whole instance, so what it omits is removed."""

from setpoint_sandbox.compute import names, settings, shapes
from setpoint_sandbox.compute.power import check_discard
from setpoint_sandbox.core.errors import Json, bad_request, invalid
from setpoint_sandbox.core.routing import Request
from setpoint_sandbox.core.shapes import conform, present

_ACTIONS = ("NO_EFFECT", "REFRESH", "RESTART")
_LIVE = {
    "description",
    "canIpForward",
    "deletionProtection",
    "labels",
    "labelFingerprint",
    "metadata",
    "tags",
}
_FIXED = ("name", "hostname", "confidentialInstanceConfig")
_PARTS = {
    "disks": ("source", "deviceName", "boot", "mode", "autoDelete"),
    "networkInterfaces": ("network", "subnetwork", "networkIP", "accessConfigs"),
}


def update(request: Request, instance: Json) -> Json:
    body = conform(request.body, shapes.INSTANCE)
    names.check_fingerprint(body.get("fingerprint"), instance["fingerprint"], "instance")
    _check_unchanged(body, instance)
    changes = settings.everything(body, names.path_of(instance["zone"]))
    needed = _needed(request, instance, instance | changes)
    allowed = _action(request, "mostDisruptiveAllowedAction", "REFRESH")
    if _ACTIONS.index(needed) > _ACTIONS.index(allowed):
        raise bad_request(f"The update needs the action {needed}, but the most disruptive allowed is {allowed}.")
    if needed == "RESTART":
        if instance["status"] != "RUNNING":
            raise bad_request(f"The update needs a restart, but the instance is {instance['status']}.")
        check_discard(request, instance)
    return changes


def needs_restart(request: Request, before: Json, after: Json) -> bool:
    return _needed(request, before, after) == "RESTART"


def _needed(request: Request, before: Json, after: Json) -> str:
    after = present(after)
    changed = {field for field in before.keys() | after.keys() if before.get(field) != after.get(field)}
    natural = "RESTART" if changed - _LIVE else "REFRESH" if changed else "NO_EFFECT"
    needed = max(natural, _action(request, "minimalAction", "NO_EFFECT"), key=_ACTIONS.index)
    return "REFRESH" if needed == "RESTART" and before["status"] == "TERMINATED" else needed


def _action(request: Request, parameter: str, default: str) -> str:
    action = request.query.get(parameter, default)
    if action not in _ACTIONS:
        raise invalid(parameter, action, f"Must be one of {', '.join(_ACTIONS)}.")
    return action


def _check_unchanged(body: Json, instance: Json) -> None:
    for field in _FIXED:
        if (body.get(field) or None) != instance.get(field):
            raise invalid(f"resource.{field}", body.get(field, ""), "This field cannot be changed.")
    for field, keys in _PARTS.items():
        sent, stored = (
            [[entry.get(key) or None for key in keys] for entry in source.get(field, [])] for source in (body, instance)
        )
        if sent != stored:
            raise invalid(f"resource.{field}", "", "Send these as they were read; they have their own methods.")
