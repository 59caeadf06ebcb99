"""What both servers share: the socket, the static files, and errors as JSON."""

import json
import mimetypes
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from uvicorn.protocols.http.h11_impl import H11Protocol

from firstsight import __version__
from firstsight.errors import FirstsightError
from firstsight.server.request_limits import RequestLimits
from firstsight.utils.parallel import serial_blas

HEADER_SECONDS = 20
_STATIC = Path(__file__).with_name("static")
mimetypes.add_type("text/javascript", ".js")  # some Windows registries say text/plain


class Json(Response):
    """In ASCII, since a name from the disk need not be valid Unicode."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


class _Impatient(H11Protocol):
    """uvicorn times a connection only while it is silent. This times each header too."""

    _deadline: Any = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_header()

    def on_response_complete(self) -> None:
        self._await_header()
        super().on_response_complete()

    def _await_header(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(HEADER_SECONDS, self._close_if_still, self.cycle)

    def _close_if_still(self, last_request: object) -> None:
        if self.cycle is last_request:
            self.transport.close()


def new_app(upload_limits: Mapping[str, int]) -> FastAPI:
    # FastAPI's own documentation pages load scripts from elsewhere.
    app = FastAPI(title="firstsight", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(RequestLimits, upload_limits=upload_limits)
    app.add_exception_handler(FirstsightError, lambda _, error: Json({"detail": str(error)}, 422))
    app.add_exception_handler(RequestValidationError, _invalid_request)
    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


def static(name: str) -> Callable[[], Response]:
    return lambda: FileResponse(_STATIC / name)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise FirstsightError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. --port names another."
        ) from error


def run(app: FastAPI, listener: socket.socket) -> None:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms
    with serial_blas():  # or each answer's one small product leaves a core spinning
        uvicorn.Server(uvicorn.Config(app, http=_Impatient, log_level="warning")).run([listener])


def _invalid_request(_: Request, error: Any) -> Response:
    """Names the fault without echoing the input, which need not be valid JSON."""
    faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5]]
    return Json({"detail": "; ".join(faults)}, 422)
