"""Plain calls to a Google REST API, for where its client library falls short or is too heavy to import."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from google.api_core.exceptions import from_http_response
from google.auth.transport.requests import AuthorizedSession
from requests.adapters import HTTPAdapter

from setpoint.kinds.connection import Connection
from setpoint.kinds.google_errors import Reply, Service
from setpoint.model.errors import CloudError, Fault
from setpoint.model.kind import CALL_TIMEOUT, Json

_THREADS = 32


class NotFound(CloudError):
    """Only the caller knows what a 404 means."""


def not_found(reply: Reply) -> NotFound | None:
    # A 404 with no reason comes from a gateway, and says nothing about the resource.
    return NotFound(Fault.PERMANENT, reply.message) if reply.status == 404 and reply.reasons else None


def tune(session: AuthorizedSession, origin: str) -> None:
    """For many calls from many threads to one origin."""
    if not session.is_mtls:
        session.mount(origin, HTTPAdapter(pool_maxsize=_THREADS))
    # Looking through the environment for proxies at every call takes a quarter of its time.
    settings = session.merge_environment_settings(origin, {}, None, None, None)
    session.proxies, session.verify, session.trust_env = settings["proxies"], settings["verify"], False


class Rest:
    """`root` is the path that every call starts with. The service's rules must include `not_found`."""

    def __init__(self, connection: Connection, service: Service, root: str) -> None:
        self._service = service
        self._root = f"{(connection.endpoint or f'https://{service.host}').rstrip('/')}/{root}"
        self._session = AuthorizedSession(connection.google_credentials())
        tune(self._session, self._root)

    def call(self, method: str, path: Sequence[str], body: Json | None = None, **query: object) -> Json:
        url = "/".join([self._root, *(quote(part, safe="") for part in path)])
        with self._service.errors():
            response = self._session.request(method, url, json=body, params=query, timeout=CALL_TIMEOUT)
            if not response.ok:
                raise from_http_response(response)
            return dict(response.json()) if response.content else {}

    def find(self, path: Sequence[str]) -> Json | None:
        try:
            return self.call("GET", path)
        except NotFound:
            return None

    def pages(self, path: Sequence[str], **query: object) -> Iterator[Json]:
        while True:
            yield (page := self.call("GET", path, None, **query))
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]
