"""Keeps other web sites from using a server on this machine through the user's browser."""

import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Any port, since one may be forwarded. A site that points its own name here still sends that name.
_LOOPBACK = re.compile(r"(127(\.\d+){3}|localhost|\[::1\])(:\d+)?")


class OwnPageOnly:
    """With `allows_other_sites`, only the name by which the server is asked for is checked."""

    def __init__(self, app: ASGIApp, allows_other_sites: bool = False) -> None:
        self._app = app
        self._is_allowed = _names_this_machine if allows_other_sites else _is_own

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not self._is_allowed(Headers(scope=scope), scope["path"]):
            refusal = JSONResponse(
                {"detail": "Only this machine may ask it, by 127.0.0.1 or localhost."}, 403
            )
            return await refusal(scope, receive, send)
        await self._app(scope, receive, send)


def _names_this_machine(headers: Headers, path: str) -> bool:
    return bool(_LOOPBACK.fullmatch(headers.get("host", "").lower()))


def _is_own(headers: Headers, path: str) -> bool:
    """Another site may link to the page, and do no more. It sends no Origin for an image."""
    own = f"http://{headers.get('host')}"
    return (
        _names_this_machine(headers, path)
        and headers.get("origin", own) == own
        and (path == "/" or headers.get("sec-fetch-site", "none") in ("same-origin", "none"))
    )
