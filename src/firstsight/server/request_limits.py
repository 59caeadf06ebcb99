"""Limits that apply before a request is read: its size, its pace, and how many are in hand."""

import asyncio
from collections.abc import Mapping

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOAD_BYTES = 64_000_000
OTHER_BYTES = 200_000
REQUESTS_IN_HAND = 32
UPLOAD_SECONDS = 120
_POLICY = "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"


class RequestLimits:
    def __init__(self, app: ASGIApp, upload_limits: Mapping[str, int]) -> None:
        self._app, self._upload_limits, self._in_hand = app, upload_limits, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.setdefault("Content-Security-Policy", _POLICY)
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        if scope["type"] != "http" or scope["method"] != "POST":
            return await self._app(scope, receive, send_with_policy)
        limit = self._upload_limits.get(scope["path"], OTHER_BYTES)
        too_large = f"The request is past the limit of {limit:,} bytes."
        if int(Headers(scope=scope).get("content-length", 0)) > limit:
            return await JSONResponse({"detail": too_large}, 413)(scope, receive, send)
        if self._in_hand >= REQUESTS_IN_HAND:
            busy = JSONResponse({"detail": "The server is busy."}, 429, {"Retry-After": "1"})
            return await busy(scope, receive, send)
        received = 0
        deadline = asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def receive_within_limits() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(
                    408, f"The upload took over {UPLOAD_SECONDS} seconds."
                ) from None
            received += len(message.get("body", b""))
            if received > limit:  # a chunked request declares no length
                raise HTTPException(413, too_large)
            return message

        self._in_hand += 1
        try:
            await self._app(scope, receive_within_limits, send_with_policy)
        finally:
            self._in_hand -= 1
