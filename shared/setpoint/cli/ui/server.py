"""The page's HTTP server: GET only, on loopback only, and data only for whoever has the token."""

import re
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from importlib.resources import files
from pathlib import PurePath

from flask import Flask, Response, abort, jsonify, request
from flask.json.provider import DefaultJSONProvider
from werkzeug.serving import WSGIRequestHandler, make_server

from setpoint.cli.session import Session
from setpoint.cli.show.output import say
from setpoint.cli.ui import access
from setpoint.cli.ui.reader import EMBEDDED, HOSTED, Reader
from setpoint.cli.ui.views import Views
from setpoint.engine.engine import Engine
from setpoint.engine.ports import PortError
from setpoint.model.errors import BadInput
from setpoint.model.kind import Json, Kinds

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""Any other name may be a stranger's that resolves to loopback. Any port will do, for the sake of SSH tunnels."""
_NO_TOKEN = "This address lacks the right token. Open the one that `setpoint ui` printed."
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
"""The system's own table may call a script plain text, and browsers then refuse it."""
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def serve(session: Session, port: int) -> None:
    with until_interrupted(), status_page(session, port) as address:
        say("The status page is at ", (address, "bold cyan"), " until Ctrl-C.")
        threading.Event().wait()


def until_interrupted() -> suppress:
    """Ctrl-C and SIGTERM are the ordinary ways to end, so both clean up and neither is an error."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    return suppress(KeyboardInterrupt)


@contextmanager
def status_page(session: Session, port: int) -> Iterator[str]:
    """Serves the session's state in the background, and gives the page's address."""
    settings = session.settings

    @contextmanager
    def open_file() -> Iterator[Engine | None]:
        """Afresh for each read, so that a file that appears or is replaced is picked up."""
        path = settings.state_path
        try:
            # Opening an empty file would write the tables into it.
            empty = not path.stat().st_size
        except FileNotFoundError:
            empty = True
        except OSError as error:
            raise PortError(f"cannot use the state file {path}: {error.strerror}") from error
        with nullcontext() if empty else session.runtime() as runtime:
            yield runtime.engine if runtime else None

    with ExitStack() as held:
        if settings.hosted_project:
            engine = held.enter_context(session.runtime()).engine
            reader, source = Reader(lambda: nullcontext(engine), HOSTED), f"firestore://{settings.hosted_project}"
        else:
            reader, source = Reader(open_file, EMBEDDED), settings.state_path.name
        label = f"{source} · sandbox" if settings.endpoint else source
        token = access.own_token()
        origin = held.enter_context(serving(make_app(reader, session.registry, label, token), port))
        yield f"{origin}?token={token}"


def make_app(reader: Reader, kinds: Kinds, source: str, token: str) -> Flask:
    app, views = Flask(__name__, static_folder=None), Views(reader, kinds)
    app.json = _InOrder(app)
    app.before_request(lambda: _guard(token))
    app.after_request(_with_headers)
    assets = {each.name: each for each in files("setpoint.cli.ui").joinpath("static").iterdir()}

    def answer(view: Callable[[], Json]) -> tuple[Response, int]:
        body: Json
        try:
            body, status = {"view": view()}, 200
        except BadInput as error:
            body, status = {"missing": str(error)}, 404
        except PortError as error:
            body, status = {"error": str(error)}, 503
        poll = max(reader.pace.wait(len(body.get("view", {}).get("resources", ()))) / 2, reader.pace.busy_seconds)
        return jsonify(body | {"now": reader.clock(), "poll": poll, "source": source}), status

    @app.get("/api/stacks")
    def overview() -> tuple[Response, int]:
        return answer(views.overview)

    @app.get("/api/stack")
    def stack() -> tuple[Response, int]:
        return answer(lambda: views.stack(request.args["stack"]))

    @app.get("/api/resource")
    def resource() -> tuple[Response, int]:
        return answer(lambda: views.resource(request.args["stack"], request.args["key"]))

    @app.get("/")
    @app.get("/static/<name>")
    def asset(name: str = "index.html") -> Response:
        if name not in assets or PurePath(name).suffix not in _TYPES:
            abort(404)
        return Response(assets[name].read_bytes(), mimetype=_TYPES[PurePath(name).suffix])

    return app


@contextmanager
def serving(app: Flask, port: int) -> Iterator[str]:
    # Bound here, because werkzeug ends the process when a port is taken.
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
    with listener:
        server = make_server("127.0.0.1", port, app, threaded=True, request_handler=_Quiet, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.shutdown()


def _guard(token: str) -> Response | None:
    if not _OWN_HOST.fullmatch(request.headers.get("Host", "")):
        return Response("This page answers only as 127.0.0.1 or localhost.\n", 403, mimetype="text/plain")
    if request.method != "GET":
        return Response("This page is read-only.\n", 405, {"Allow": "GET"}, mimetype="text/plain")
    # Another site could not see the answer, but could run up reads.
    if request.path.startswith("/api/") and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        return Response("This is for the status page only.\n", 403, mimetype="text/plain")
    # The page's own files are the same for everyone. The token comes in a header, because a browser would send a
    # cookie to every port of 127.0.0.1, and so to other users' servers.
    if request.endpoint != "asset" and not access.is_presented(token, request.headers.get("Authorization", "")):
        refusal = jsonify(error=_NO_TOKEN)
        refusal.status_code, refusal.headers["WWW-Authenticate"] = 401, "Bearer"
        return refusal
    return None


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


class _InOrder(DefaultJSONProvider):
    sort_keys = False


class _Quiet(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """A line for each poll would bury everything else."""
