"""The options that declare an environment as it is."""

from setpoint.kinds.cdp.compare import reported
from setpoint.kinds.cdp.spec import EXCLUSIVE, misfit
from setpoint.model.kind import MARK_LABEL, Export, Json
from setpoint.model.manifest.references import dig


def export(environment: Json) -> Export:
    live = reported(environment)
    tags = {key: value for key, value in (dig(environment, "tags.userDefined") or {}).items() if key != MARK_LABEL}
    values = {"name": environment["environmentName"], "credential": environment.get("credentialName"), **live}
    options: Json = {
        option: sorted(value) if isinstance(value, list) else value
        for option, value in (values | {"tags": tags}).items()
        if value not in (None, "", [], {}) and not misfit(option, value, live["cloud"])
    }
    # CDP describes both of a pair, of which a file may give one.
    for one, other in EXCLUSIVE:
        if one in options and other in options:
            del options[other if one == "public_key_id" else one]
    # It is the image at creation, and CDP reports the present one.
    options.pop("freeipa.image_id", None)
    for option in [option for option in options if option.startswith("freeipa.")]:
        options.setdefault("freeipa", {})[option.removeprefix("freeipa.")] = options.pop(option)
    return Export(options, ["Left out: tunnel and zones, which CDP does not report"])
