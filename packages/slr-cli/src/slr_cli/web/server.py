"""Construction of the FastAPI application, and its uvicorn server on the loopback address."""

import mimetypes
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import cast

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from slr_cli.web import api, live, takes_api
from slr_cli.web.guards import SameOriginMiddleware
from slr_cli.web.messages import format_error
from slr_cli.web.state import NamedModel, ServerState
from slr_cli.web.temporary_files import delete_abandoned_directories
from slr_core import ClipError, Recognizer, SlrError

LOOPBACK_ADDRESS = "127.0.0.1"
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def create_app(
    model: Recognizer,
    take_directory: Path,
    *,
    token: str,
    name: str = "Model",
    dictionary: NamedModel | None = None,
    base: Recognizer | None = None,
) -> FastAPI:
    """Create the FastAPI application that serves the web page and the API for `model`.

    Args:
        model: The recognition model, whose key in the API is `served`.
        take_directory: The directory that stores takes.
        token: Required by every route that uses the takes or the model taught from them.
        name: The display name of `model`.
        dictionary: The model for looking up signs. Defaults to `model`.
        base: The base model that embeds the takes. Defaults to `model`.
    """

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        delete_abandoned_directories()
        app.state.slr = state = ServerState(
            NamedModel(name, model), dictionary, base or model, take_directory
        )
        with closing(state.classroom), state.refit_worker.run_in_background():
            yield

    # The Windows registry may map any of these extensions to text/plain.
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    # FastAPI's own documentation pages would load scripts from other hosts.
    app = FastAPI(title="slr", lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.token = token
    app.add_middleware(SameOriginMiddleware)
    app.add_exception_handler(SlrError, _handle_error)
    app.add_exception_handler(OSError, _handle_error)
    app.add_exception_handler(RequestValidationError, _handle_error)
    app.include_router(api.router)
    app.include_router(takes_api.router)
    app.include_router(live.router)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def create_listener(port: int) -> socket.socket:
    """Return a socket that listens on `port` of the loopback address. 0 selects a free port."""
    try:
        return socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise SlrError(f"Port {port} is in use or not permitted. Choose another --port.") from error


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Serve `app` on `listener` until the process is interrupted."""
    config = uvicorn.Config(app, log_level="warning", ws_max_size=live.MAX_FRAME_BYTES)
    server = uvicorn.Server(config)
    # Closing the terminal stops the server as Ctrl-C does, unless nohup ignores the signal.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, server.handle_exit)
    server.run([listener])


def _handle_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, OSError):
        detail = f"{error}. Check the directory's permissions and the free space."
        return JSONResponse({"detail": detail}, 507)
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{issue['loc'][-1]}: {issue['msg']}." for issue in error.errors())
    elif isinstance(error, ClipError):
        detail = f"Cannot use the clip: {format_error(error)}"
    else:
        detail = format_error(cast(SlrError, error))
    return JSONResponse({"detail": detail}, 422)
