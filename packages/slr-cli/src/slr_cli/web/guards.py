"""Request guards: the same-origin check, the concurrency limit and the upload limits."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import HTTPException, Query, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slr_cli.web.temporary_files import create_temporary_directory

MAX_UPLOAD_BYTES = 256 * 2**20
UPLOAD_TIMEOUT_SECONDS = 60
LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
SECURITY_HEADERS = {
    # Cached previews would outlive deleted takes, and cached scripts would outlive upgrades.
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src blob:; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",  # an <img> on another site sends no Origin
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

FileNameQuery = Annotated[str, Query(description="The file name. Its extension gives the format.")]
FILE_BODY_SCHEMA = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}


@dataclass(frozen=True)
class SameOriginMiddleware:
    """ASGI middleware that rejects cross-origin requests and adds `SECURITY_HEADERS`.

    Any site can make a browser request a loopback address, directly or by DNS rebinding.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or _is_same_origin(Headers(scope=scope)):
            await self.app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            detail = "Cross-origin requests are refused. Open the page at http://127.0.0.1."
            await JSONResponse({"detail": detail}, 403)(scope, receive, send)


def _is_same_origin(headers: Headers) -> bool:
    host = headers.get("host", "")
    is_loopback = bool(LOOPBACK_HOST_PATTERN.fullmatch(host))
    return is_loopback and headers.get("origin") in (None, f"http://{host}")


@dataclass
class ConcurrencyLimiter:
    """A non-blocking semaphore. Not thread-safe: only the event loop may use it."""

    free_slot_count: int

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold a slot for the duration of the context, or raise a 503 error if none is free."""
        if not self.free_slot_count:
            raise HTTPException(503, "The server is busy. Try again.", {"Retry-After": "1"})
        self.free_slot_count -= 1
        try:
            yield
        finally:
            self.free_slot_count += 1


@asynccontextmanager
async def receive_upload(request: Request, name: str) -> AsyncIterator[Path]:
    """Write the `request` body to a temporary file with the suffix of `name`; yield its path."""
    size_error = HTTPException(413, "The file is over 256 MB. Cut it to one sign.")
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        raise size_error
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body: curl --data-binary @FILE")
    if not (suffix := re.search(r"\.[a-z0-9]{1,8}\Z", name.lower())):
        raise HTTPException(422, "The file name has no extension. Add one, as in clip.mp4.")
    with create_temporary_directory() as directory:
        path = directory / f"clip{suffix[0]}"
        try:
            async with asyncio.timeout(UPLOAD_TIMEOUT_SECONDS):
                with path.open("wb") as file:
                    async for chunk in request.stream():
                        if file.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                            raise size_error
                        file.write(chunk)
        except TimeoutError, ClientDisconnect:
            raise HTTPException(408, "The upload did not finish. Send it again.") from None
        if not path.stat().st_size:
            raise HTTPException(422, "The file is empty. Copy or record it again.")
        yield path
