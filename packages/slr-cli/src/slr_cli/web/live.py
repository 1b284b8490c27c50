"""The live view's WebSocket: it receives JPEG frames and sends tracking results and spots."""

import asyncio
import math
import time
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any, get_args

from fastapi import APIRouter, HTTPException, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool

from slr_cli.web.auth import MISSING_TOKEN_MESSAGE, has_token
from slr_cli.web.media import decode_jpeg
from slr_cli.web.messages import format_error
from slr_cli.web.state import ModelKey, ServerState, StateDependency
from slr_core import Live, Recognizer, SlrError

MAX_FRAME_BYTES = 2 * 2**20
SUBPROTOCOL = "slr"  # a client that offers the token as a subprotocol must offer this one too
IDLE_TIMEOUT_SECONDS = 120
MAX_FPS_MULTIPLIER = 1.25  # frames that arrive faster than this multiple of `max_fps` are delayed

router = APIRouter(prefix="/api")


class _LiveSession:
    """The `Live` recognizer of one WebSocket, updated after each refit. Its methods block."""

    def __init__(self, state: ServerState, model_key: ModelKey) -> None:
        self.state, self.model_key, self.model = state, model_key, state.get_model(model_key)
        self.live = Live(self.model)
        self.start_time, self.elapsed_seconds = time.monotonic(), -math.inf

    def select_model(self, model_key: ModelKey) -> None:
        self.model_key = model_key
        self._switch_model(self.state.get_model(model_key))

    def process_frame(self, jpeg: bytes | None) -> dict[str, Any]:
        if latest_model := self.state.get_ready_models().get(self.model_key):
            self._switch_model(latest_model.model)
        min_interval = 1 / (MAX_FPS_MULTIPLIER * self.live.max_fps)
        earliest_time = self.start_time + self.elapsed_seconds + min_interval
        time.sleep(max(0, earliest_time - time.monotonic()))
        self.elapsed_seconds = time.monotonic() - self.start_time
        moment, spots = self.live.see(self.elapsed_seconds, decode_jpeg(jpeg or b""))
        return {
            "seconds": self.elapsed_seconds,
            "max_fps": self.live.max_fps,
            "signing": moment.signing,
            "trouble": moment.trouble,
            "lines": moment.lines,
            "signs": [asdict(spot) for spot in spots],
        }

    def close(self) -> None:
        self.live.close()

    def _switch_model(self, model: Recognizer) -> None:
        if model is not self.model:
            self.live.use(model)
            self.model = model


@router.websocket("/live")
async def serve_live_view(
    socket: WebSocket, state: StateDependency, model: ModelKey = "served"
) -> None:
    await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect):
        try:
            with state.live_limiter.acquire_slot():
                await _process_messages(socket, state, model)
        except SlrError as error:
            await _close_with_error(socket, format_error(error), retry=False)
        except HTTPException:
            detail = "Two other pages are using the live view. Stop the camera in one of them."
            await _close_with_error(socket, detail, retry=True)
        except TimeoutError:
            await _close_with_error(socket, "No frame arrived for two minutes.", retry=True)


async def _process_messages(socket: WebSocket, state: ServerState, model_key: ModelKey) -> None:
    """Run the model `model_key` on each JPEG frame from `socket`, until it disconnects.

    The client sends a frame only after the previous response, so under load it drops frames instead
    of queueing them. A text message with a model key switches the model and gets no response.
    """
    _check_access(socket, model_key)
    with closing(await run_in_threadpool(_LiveSession, state, model_key)) as session:
        while True:
            message = await asyncio.wait_for(socket.receive(), IDLE_TIMEOUT_SECONDS)
            if "code" in message:  # only a disconnect message has a close code
                return
            if message.get("text") in get_args(ModelKey):
                _check_access(socket, message["text"])
                await run_in_threadpool(session.select_model, message["text"])
            else:
                await socket.send_json(
                    await run_in_threadpool(session.process_frame, message.get("bytes"))
                )


def _check_access(socket: WebSocket, model_key: ModelKey) -> None:
    if model_key == "taught" and not has_token(socket):
        raise SlrError(MISSING_TOKEN_MESSAGE)


async def _close_with_error(socket: WebSocket, detail: str, *, retry: bool) -> None:
    await socket.send_json({"detail": detail, "retry": retry})
    await socket.close()
