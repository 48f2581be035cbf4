"""The page's server. It listens on loopback, answers only its own page, and sends no file but that page's."""

import json
import re
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from relightlab.console import say
from relightlab.errors import RelightError
from relightlab.viewer.scene import Scene
from relightlab.viewer.studio import Studio

MOST_UPLOAD_BYTES = 200_000_000
_MOST_SCENE_BYTES = 10_000
_PAGE = {
    "/": ("index.html", "text/html"),
    "/viewer.css": ("viewer.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("viewer", "panel", "sphere")},
}
#: Any port, since a tunnel may change it. Another name could be one that a web site has pointed here.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Answer = tuple[bytes, str]


class Viewer(ThreadingHTTPServer):
    """Serves a studio at `url` once `serve_forever` is called. Port 0 takes a free one."""

    def __init__(self, studio: Studio, port: int = 0) -> None:
        self.studio = studio
        #: All work on the studio happens in this one thread.
        self.worker = ThreadPoolExecutor(1)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise RelightError(
                f"Port {port} cannot be opened ({error.strerror}). Choose another --port."
            ) from error
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def server_close(self) -> None:
        super().server_close()
        self.worker.shutdown(wait=False, cancel_futures=True)


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each picture would wait 40 ms behind its headers
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError, CancelledError):  # the page was closed, or the viewer is closing
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """A drag makes dozens of requests a second."""

    def do_GET(self) -> None:
        self._answer(self._get)

    def do_POST(self) -> None:
        self._answer(self._post)

    def _answer(self, act: Callable[[str, str], Answer]) -> None:
        status, host = HTTPStatus.OK, self.headers.get("Host", "")
        route, _, query = self.path.partition("?")
        try:
            if not _OWN_HOST.fullmatch(host) or self.headers.get("Origin") not in (None, f"http://{host}"):
                raise _Refusal(HTTPStatus.FORBIDDEN, f"Only the page at {self.server.url} may ask.")
            body, kind = act(route, query)
        except _Refusal as refusal:
            status, body, kind = refusal.status, str(refusal).encode(errors="replace"), "text/plain"
        self.send_response(status)
        charset = "; charset=utf-8" if kind.startswith("text/") else ""
        headers = _HEADERS | {"Content-Type": kind + charset, "Content-Length": str(len(body))}
        if status != HTTPStatus.OK:  # its body may be unread, and must not pass for the next request
            headers["Connection"] = "close"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _get(self, route: str, query: str) -> Answer:
        if route == "/session":
            return _json(self.server.studio.contents | {"most_bytes": MOST_UPLOAD_BYTES})
        if route not in _PAGE:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
        name, kind = _PAGE[route]
        return (files("relightlab.viewer") / "page" / name).read_bytes(), kind

    def _post(self, route: str, query: str) -> Answer:
        studio = self.server.studio
        if route == "/draw":
            scene = self._body(_MOST_SCENE_BYTES)
            return self._work(lambda: studio.draw(Scene.parse(scene)))
        if route not in ("/photos", "/maps"):
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
        name, content = parse_qs(query).get("name", ["the file"])[0], self._body(MOST_UPLOAD_BYTES)
        add = studio.add_photo if route == "/photos" else studio.add_map
        return self._work(lambda: _json(_open_upload(add, name, content)))

    def _body(self, most: int) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"[0-9]{1,18}", length):
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "The request must state its length.")
        if int(length) > most:
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The limit is {most:,} bytes. Send less.")
        return self.rfile.read(int(length))

    def _work(self, job: Callable[[], Answer]) -> Answer:
        done = self.server.worker.submit(job)
        if (error := done.exception()) is None:
            return done.result()
        if isinstance(error, RelightError):
            raise _Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        say("".join(traceback.format_exception(error)))
        raise _Refusal(
            HTTPStatus.INTERNAL_SERVER_ERROR, f"{type(error).__name__}. The terminal has the details."
        )


def _open_upload(add: Callable[[Path, str], dict[str, Any]], name: str, content: bytes) -> dict[str, Any]:
    """The decoders read files. Of the name, only a plain suffix reaches the disk."""
    suffix = re.search(r"\.[A-Za-z0-9]{1,5}\Z", name)
    with tempfile.TemporaryDirectory(prefix="relightlab-") as folder:
        path = Path(folder) / f"upload{suffix[0] if suffix else ''}"
        path.write_bytes(content)
        try:
            return add(path, name)
        except RelightError as error:
            raise RelightError(str(error).replace(str(path), name)) from error


def _json(value: object) -> Answer:
    return json.dumps(value).encode(), "application/json"
