"""The page's server. It listens on loopback, and answers only its own page and whoever has its token."""

import mimetypes
import re
import secrets
import select
import socket
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.viewer.scene import Refusal, Scene
from relightlab.viewer.session import Session
from relightlab.viewer.shelves import File

MAX_UPLOAD_BYTES = 200_000_000
_MAX_SCENE_BYTES = 100_000
#: Any port, since a tunnel may change it. Another name could be one that a web site has pointed here.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which a browser does not run


class Viewer(ThreadedWSGIServer):
    """Serves a session at `url` once `serve_forever` is called. Port 0 takes a free one."""

    def __init__(self, session: Session, port: int = 0) -> None:
        self.token = secrets.token_hex(24)
        self.worker = ThreadPoolExecutor(1)
        app = _app(session, self.worker, self.token)
        try:
            with socket.create_server(("127.0.0.1", port)) as listener:  # werkzeug would exit on an error
                super().__init__("127.0.0.1", port, app, _Handler, fd=listener.fileno())
        except OSError as error:
            raise RelightError(
                f"Port {port} cannot be opened ({error.strerror}). Choose another --port."
            ) from error
        self.url = f"http://127.0.0.1:{self.port}/?token={self.token}"

    def __exit__(self, *error: object) -> None:
        self.server_close()
        self.worker.shutdown(wait=False, cancel_futures=True)


class _Handler(WSGIRequestHandler):
    disable_nagle_algorithm = True  # or each image would wait 40 ms behind its headers
    timeout = 60

    def log(self, type: str, message: str, *args: Any) -> None:
        """A drag makes dozens of requests a second."""


def _app(session: Session, worker: Executor, token: str) -> Flask:
    """All work on the session happens in the worker's one thread."""
    app = Flask(__name__, static_folder="page", static_url_path="")

    @app.before_request
    def authenticate() -> None:
        host = request.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host) or request.origin not in (None, f"http://{host}"):
            abort(403, "Only the viewer's own page may ask.")
        # No cookie holds the token: a browser would hand it to the servers on this machine's other ports.
        given = request.args.get("token") or request.headers.get("Authorization", "").removeprefix("token ")
        if request.endpoint != "static" and not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "The address is new at each start. Open the whole one that the viewer printed.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/session")
    def contents() -> dict[str, Any]:
        return session.contents() | {"most_bytes": MAX_UPLOAD_BYTES}

    @app.post("/draw")
    def draw() -> Response:
        scene, connection = Scene.parse(_body(_MAX_SCENE_BYTES)), request.environ["werkzeug.socket"]
        drawn = worker.submit(session.draw, scene, lambda: _is_closed(connection)).result()
        if not scene.moving:
            worker.submit(session.prepare_drafts, scene)
        return Response(drawn.content, mimetype=drawn.kind, headers={"Display-Gain": str(drawn.gain)})

    @app.post("/save")
    def save() -> Response:
        file = worker.submit(session.save, Scene.parse(_body(_MAX_SCENE_BYTES))).result()
        name = quote(file.name, errors="replace")
        return Response(file.content, mimetype="application/octet-stream", headers={"File-Name": name})

    @app.post("/<any(photos, maps, backdrops):shelf>")
    def upload(shelf: str) -> dict[str, Any]:
        file = File(request.args.get("name", "The file"), _body(MAX_UPLOAD_BYTES))
        return worker.submit(session.shelves.open, file, shelf).result()

    @app.delete("/<any(photos, maps, backdrops):shelf>/<int:key>")
    def remove(shelf: str, key: int) -> Response:
        worker.submit(session.remove, shelf, key).result()
        return Response(status=204)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    app.register_error_handler(Refusal, lambda error: _text(422, str(error)))
    app.register_error_handler(RelightError, _told_in_terminal)
    app.register_error_handler(CancelledError, lambda _: _text(503, "The viewer has stopped."))
    app.register_error_handler(500, lambda _: _text(500, "The viewer failed. The terminal has the details."))
    app.register_error_handler(HTTPException, lambda error: _text(error.code, error.description))
    return app


def _text(status: int, message: str) -> Response:
    return Response(message.encode(errors="replace"), status, mimetype="text/plain")


def _told_in_terminal(error: RelightError) -> Response:
    say(str(error))
    return _text(422, "This image cannot be made. The terminal has the details.")


def _is_closed(connection: socket.socket) -> bool:
    """Whether the page has called its request off. After the request, all that can be read is the end."""
    return bool(select.select([connection], [], [], 0)[0])


def _body(limit: int) -> bytes:
    if not request.content_length and request.headers.get("Content-Length") != "0":
        abort(411, "The request must state its length.")
    if (request.content_length or 0) > limit:
        abort(413, f"The limit is {limit:,} bytes. Send less.")
    return request.get_data()
