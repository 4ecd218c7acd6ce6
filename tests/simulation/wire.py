"""Carries the SDKs' requests to the sandbox inside this process, so that a call is quick and can be interfered with."""

import json
from contextlib import contextmanager, nullcontext
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlencode

import requests

from setpoint.engine.scope import step
from setpoint.kinds.cdp import api as cdp_api
from setpoint.kinds.cdp import rehearsal as cdp_rehearsal
from setpoint.kinds.compute import lookups
from setpoint.kinds.compute.regular import users
from setpoint.kinds.connection import Connection
from setpoint.kinds.dns import recent
from setpoint.kinds.gke import rehearsal as gke_rehearsal
from setpoint.kinds.registry import Registry

ORIGIN = "http://127.0.0.1:9"
"""Nothing is ever sent there."""
_REGULAR = [f"gce_{noun}" for noun in ("network", "subnetwork", "firewall", "address", "disk", "router")]


@cache
def registry():
    return Registry(Connection(ORIGIN))


@contextmanager
def wired(rig):
    """The SDK clients are slow to build and are kept. What the adapters cache is not."""
    compute, clock = registry().api("gce_instance"), SimpleNamespace(time=rig.clock, monotonic=rig.clock)
    for api in (compute, *(registry().api(kind) for kind in _REGULAR)):
        api._lookups, api._users = lookups.Lookups(api._clients), users.Users(api._clients)
        # Instances that would each have their own lock share one thread here.
        api._lookups._lock = api._users._lock = nullcontext()

    for kind in ("dns_managed_zone", "dns_record_set"):
        registry().api(kind)._recent = recent.Recent()
    for kind in ("gke_cluster", "cdp_environment"):
        registry().api(kind)._rehearsal._found.clear()
    registry().api("gce_instance_group")._templates._known.clear()
    hubs = registry().api("cdp_datahub")
    hubs._owned.clear()
    vars(hubs).pop("_caller", None)

    def exchange(method, url, headers, data):
        data = data.encode() if isinstance(data, str) else data or b""
        lower = {name.lower(): value.decode() if isinstance(value, bytes) else value for name, value in headers.items()}
        response = requests.Response()
        response.status_code, response._content = rig.carry(method.upper(), "/" + url.split("/", 3)[3], lower, data)
        response.request, response.encoding = SimpleNamespace(method=method, url=url), "utf-8"
        return response

    def request(session, method, url, params=None, data=None, headers=None, **options):
        body = options.get("json")
        query = urlencode(params or {}, doseq=True)
        return exchange(
            method, f"{url}?{query}" if query else url, headers or {}, data if body is None else json.dumps(body)
        )

    def send(session, prepared, **options):
        return exchange(prepared.method, prepared.url, prepared.headers, prepared.body)

    with (
        patch.object(step, "SLICE", getattr(rig, "slice", step.SLICE)),
        patch.object(compute, "names_per_call", getattr(rig, "names_per_call", compute.names_per_call)),
        patch.object(lookups, "time", clock),
        patch.object(users, "time", clock),
        patch.object(cdp_api, "time", clock),
        patch.object(recent, "time", clock),
        patch.object(gke_rehearsal, "time", clock),
        patch.object(cdp_rehearsal, "time", clock),
        patch.object(requests.Session, "request", request),
        patch.object(requests.Session, "send", send),
    ):
        yield
