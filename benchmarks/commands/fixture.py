"""How to declare many of one kind, and how to see in the sandbox what became of them."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from email.utils import formatdate
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.cloud import Cloud
from benchmarks.common import Json

LABEL = "edition"


@dataclass(frozen=True)
class Live:
    edition: int
    """The number in a setting that an edit changes in place."""
    on: bool | None = None
    id: str | None = None
    """What a recreation changes, if the cloud has such a thing."""


@dataclass(frozen=True)
class Fixture:
    options: Callable[[int, int], Json]
    """Of the resource with this number, in this edition."""
    live: Callable[[Cloud, str], dict[str, Live]]
    """What a project holds, by name."""
    prepare: Callable[[Cloud, str, int], None] = lambda cloud, project, size: None
    """Makes what has to be there before the stack."""
    scope: Sequence[str] = ("--project", "{project}")
    """The options of `list` and `export`."""
    editions: int = 2
    """1 if it has no setting that changes in place."""


def name(number: int) -> str:
    return f"item-{number:04}"


def ask_cdp(cloud: Cloud, method: str, body: Json) -> Json:
    # A sandbox that was given no key takes any signature of the right form.
    parts = (json.dumps({"access_key_id": "bench", "auth_method": "ed25519v1"}).encode(), b"bench")
    headers = {
        "Content-Type": "application/json",
        "x-altus-auth": b".".join(map(base64.urlsafe_b64encode, parts)).decode(),
        "x-altus-date": formatdate(usegmt=True),
    }
    with _DIRECT.open(Request(f"{cloud.url}/api/v1/{method}", json.dumps(body).encode(), headers)) as reply:
        return dict(json.load(reply))


_DIRECT = build_opener(ProxyHandler({}))
