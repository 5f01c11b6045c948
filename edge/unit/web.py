"""A small HTTP server for local pages.

Other web sites cannot read or change a page through the user's browser. With a token, neither can other
people on the network.
"""

import hmac
import json
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import parse_qsl, urlsplit

from edge.errors import TreeScoutError

MOST_CONNECTIONS = 32  # a browser opens six; past this they are dropped, so that threads cannot pile up
SILENCE_S = 10  # a phone that has left the Wi-Fi gives up its connection after this
MOST_BODY_BYTES = 1_000_000
COOKIE = "treescout_token"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
# Not from `mimetypes`, which on Windows takes them from the registry, where they are often wrong.
_TEXT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TOKEN_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<body style="margin: 0; font: 600 1.5rem/1.3 system-ui, sans-serif">
<h1 style="margin: 0; padding: .75rem; background: #b80000; color: #fff">{title}</h1>
<p style="margin: .75rem">End the address with <b style="white-space: nowrap">/?token=</b> and the token.
Capitals count. A unit's token is under [status] in its unit.toml.
"""


@dataclass(frozen=True)
class Request:
    query: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Response:
    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK
    headers: Mapping[str, str] = field(default_factory=dict)


Endpoint: TypeAlias = Callable[[Request], Response]
"""Answers one route, in the request's own thread. A TreeScoutError becomes status 400, with its message."""


def as_json(value: object) -> Response:
    return Response(json.dumps(value, separators=(",", ":"), allow_nan=False).encode(), "application/json")


def as_text(text: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(text.encode(), "text/plain; charset=utf-8", status)


def static(path: Path) -> Endpoint:
    """An endpoint that serves an HTML, CSS or JavaScript file."""
    response = Response(path.read_bytes(), f"{_TEXT_TYPES[path.suffix]}; charset=utf-8")
    return lambda _: response


def local_url(host: str, port: int) -> str:
    """Where this machine reaches a server that is bound to `host`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@contextmanager
def serving(
    routes: Mapping[str, Endpoint], host: str = "127.0.0.1", port: int = 0, token: str | None = None
) -> Iterator[str]:
    """Serves routes such as "GET /trees" in a thread, and yields the address. Port 0 picks a free one."""
    try:
        server = _Server(routes, host, port, token)
    except OSError as error:
        raise TreeScoutError(f"cannot serve a page on {host} port {port}: {error.strerror}") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="page", daemon=True).start()
        try:
            yield local_url(host, server.server_address[1])
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    """http.server's own server looks up its host name, which stalls where there is no network."""

    allow_reuse_address = sys.platform != "win32"  # there it would let two servers share the port
    daemon_threads = True
    request_queue_size = MOST_CONNECTIONS

    def __init__(self, routes: Mapping[str, Endpoint], host: str, port: int, token: str | None) -> None:
        self.routes, self.token = routes, token
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._free_connections = threading.Semaphore(MOST_CONNECTIONS)
        super().__init__((host, port), _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._free_connections.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError, TimeoutError):
                super().finish_request(request, client_address)
        finally:
            self._free_connections.release()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = SILENCE_S

    def _answer(self) -> None:
        path, _, query_text = self.path.partition("?")
        query = dict(parse_qsl(query_text))
        response = self._refusal(query) or self._dispatch(path, query)
        self.send_response_only(response.status)
        headers = {**HEADERS, "Content-Type": response.content_type, "Content-Length": len(response.body)}
        headers |= response.headers
        if self._is_token(query.get("token", "")):
            headers["Set-Cookie"] = f"{COOKIE}={self.server.token}; HttpOnly; SameSite=Strict; Path=/"
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def _refusal(self, query: Mapping[str, str]) -> Response | None:
        host = self.headers.get("Host", "")
        if self.server.token is None:
            if not _is_loopback(host):  # DNS rebinding: another site has pointed its name at this machine
                return as_text("This page opens only as localhost.", HTTPStatus.FORBIDDEN)
        elif not any(map(self._is_token, self._offered_tokens(query))):
            tried = "token" in query or f"{COOKIE}=" in self.headers.get("Cookie", "")
            page = _TOKEN_PAGE.format(title="Wrong token" if tried else "This page needs its token")
            return Response(page.encode(), "text/html; charset=utf-8", HTTPStatus.UNAUTHORIZED)
        if self.command != "GET" and self.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return as_text("Requests from other sites are refused.", HTTPStatus.FORBIDDEN)
        return None

    def _offered_tokens(self, query: Mapping[str, str]) -> list[str]:
        cookies = [cookie.strip() for cookie in self.headers.get("Cookie", "").split(";")]
        return [
            query.get("token", ""),
            self.headers.get("Authorization", "").removeprefix("Bearer "),
            *(cookie.removeprefix(f"{COOKIE}=") for cookie in cookies),
        ]

    def _is_token(self, offered: str) -> bool:
        token = self.server.token
        return token is not None and hmac.compare_digest(offered.encode(), token.encode())

    def _dispatch(self, path: str, query: Mapping[str, str]) -> Response:
        route = self.server.routes.get(f"{self.command} {path}")
        if route is None:
            status = HTTPStatus.NOT_FOUND if self.command == "GET" else HTTPStatus.METHOD_NOT_ALLOWED
            return as_text(status.phrase, status)
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or float(length) > MOST_BODY_BYTES:
            return as_text(f"Send at most {MOST_BODY_BYTES:,} bytes.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        try:
            return route(Request(query, self.rfile.read(int(length))))
        except TreeScoutError as error:
            return as_text(str(error), HTTPStatus.BAD_REQUEST)

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged, because a request's address can hold the token."""


def _is_loopback(host_header: str) -> bool:
    try:
        name = urlsplit(f"//{host_header}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
