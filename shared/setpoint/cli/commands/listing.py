"""`setpoint list`: what exists in the cloud, whoever made it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from setpoint.cli.show import render
from setpoint.cli.show.output import Part, console, print_json, say
from setpoint.kinds.registry import Registry
from setpoint.model.errors import BadInput
from setpoint.model.kind import Json, Observed, Selector
from setpoint.model.options.values import suggestion
from setpoint.runtime.reading import patiently

_REGION = r"[a-z]+-[a-z]+[0-9]+"


def existing(registry: Registry, name: str, options: Mapping[str, str | None]) -> list[Json]:
    return [observed.outputs for observed in observations(registry, name, options)]


def observations(registry: Registry, name: str, options: Mapping[str, str | None]) -> list[Observed]:
    """Each resource in the scope that the options name. Without a location, those of every location."""
    if name not in registry.names():
        hint = suggestion(name, registry.names()) or f"; use one of {', '.join(registry.names())}"
        raise BadInput(f"unknown kind `{name}`{hint}")
    kind = registry.kind(name)
    if isinstance(kind, Selector):
        raise BadInput(f"a {name} is not a thing in the cloud; name {kind.selects}, or `plan` the selector")
    for option, given in options.items():
        flag = f"--{option.replace('_', '-')}"
        if (option in kind.scope_options) != (given is not None) and (option, given) != ("location", None):
            raise BadInput(f"{flag} {'is needed for' if given is None else 'does not apply to'} {name}")
        if given is not None and not re.fullmatch(r"[a-z0-9][a-z0-9.:-]*", given):
            raise BadInput(f"{flag} {given!r} is not a valid name: use lowercase letters, digits and hyphens")
    places = [options]
    region = options.get("location")
    if "location" in kind.scope_options and (region is None or re.fullmatch(_REGION, region)):
        locations = patiently(lambda: sorted(registry.api(name).locations(str(options["project"]))))
        within = (each for each in locations if region in (None, each, each.rpartition("-")[0]))
        places = [{**options, "location": location} for location in within]
    scopes = ("/".join(str(place[option]) for option in kind.scope_options) for place in places)
    listings = (patiently(partial(registry.api(name).read_all, scope)) for scope in scopes)
    return [kind.observe(found[key], {}) for found in listings for key in sorted(found)]


def narrowed(resources: list[Observed], filters: Mapping[str, str | None]) -> list[Observed]:
    def plain(value: object) -> str:
        return str(value).lower().rstrip(".")

    if not (filters["name"] or "").isascii():
        from setpoint.kinds.dns.names import absolute

        with suppress(ValueError):  # Then nothing has that name.
            filters = {**filters, "name": absolute(str(filters["name"]))}
    wanted = {output: plain(value) for output, value in filters.items() if value is not None}
    return [r for r in resources if all(plain(r.outputs.get(output)) == value for output, value in wanted.items())]


def show(registry: Registry, name: str, found: list[Observed], as_json: bool) -> None:
    resources = [observed.outputs for observed in found]
    if as_json:
        print_json({"kind": name, "resources": resources})
    elif resources:
        columns = registry.kind(name).columns
        header: list[Part] = [(column.upper(), "bold") for column in columns]
        console().print(render.table([header, *([render.value(r.get(c)) for c in columns] for r in resources)]))
    else:
        say(f"No {name} there.")
