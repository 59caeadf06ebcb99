"""Keeps other web sites from using a server on this machine through the user's browser."""

import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Any port, since one may be forwarded. A site that points its own name here still sends that name.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


class OwnPageOnly:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not _is_own(Headers(scope=scope), scope["path"]):
            refusal = JSONResponse({"detail": "Only this server's own page may ask it."}, 403)
            return await refusal(scope, receive, send)
        await self._app(scope, receive, send)


def _is_own(headers: Headers, path: str) -> bool:
    """Another site may link to the page, and do no more. It sends no Origin for an image."""
    own = f"http://{headers.get('host')}"
    return (
        bool(_LOOPBACK.fullmatch(headers.get("host", "")))
        and headers.get("origin", own) == own
        and (path == "/" or headers.get("sec-fetch-site", "none") in ("same-origin", "none"))
    )
