"""HTTP routes for server status, prediction and the taught model."""

import base64
import shutil
from collections import Counter
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from slr_cli.web.auth import HasToken, require_token
from slr_cli.web.guards import FILE_BODY_SCHEMA, FileNameQuery, receive_upload
from slr_cli.web.media import encode_jpeg
from slr_cli.web.messages import remove_cli_hints
from slr_cli.web.state import ModelKey, StateDependency
from slr_cli.web.temporary_files import create_temporary_directory
from slr_core import Recognizer, Sign

DOWNLOAD_NAME = "your-signs"

router = APIRouter(prefix="/api")


class HeartbeatResponse(BaseModel):
    version: str
    doing: str | None


class ModelInfo(BaseModel):
    name: str
    language: str | None
    terms: list[str]


class StatusResponse(BaseModel):
    labels: dict[ModelKey, list[str]]
    models: dict[ModelKey, ModelInfo]
    terms: list[str]
    authorized: bool
    """Whether the request had the token. Without it, nothing about the takes is included."""
    folder: str | None
    takes: dict[str, int]


class PredictionResponse(BaseModel):
    signs: list[Sign]
    unsure: bool
    caution: str | None
    picture: str | None


class TeachResponse(BaseModel):
    labels: list[str]
    notes: list[str]


@router.get("/pulse")
def get_heartbeat(state: StateDependency, authorized: HasToken) -> HeartbeatResponse:
    """Return a liveness response. If `authorized`, `version` changes on each refit or review."""
    if not authorized:
        return HeartbeatResponse(version=state.instance_id, doing=None)
    worker = state.refit_worker
    versions = worker.fit_result.version, worker.latest_review[0].version, worker.directory_version
    version = ".".join(map(str, (state.instance_id, *versions)))
    return HeartbeatResponse(version=version, doing=worker.progress_text)


@router.get("/status")
def get_status(state: StateDependency, authorized: HasToken) -> StatusResponse:
    """Return each model's labels, language and terms of use, and the take count per sign."""
    models = {
        model_key: named_model
        for model_key, named_model in state.get_ready_models().items()
        if authorized or model_key != "taught"
    }
    return StatusResponse(
        labels={model_key: named_model.model.labels for model_key, named_model in models.items()},
        models={
            model_key: ModelInfo(
                name=named_model.name,
                language=named_model.model.card.language,
                terms=named_model.model.card.terms,
            )
            for model_key, named_model in models.items()
        },
        terms=models["served"].model.card.terms,
        authorized=authorized,
        folder=str(state.classroom.folder) if authorized else None,
        takes=Counter(take.label for take in state.classroom.takes()) if authorized else {},
    )


@router.post("/predict", openapi_extra=FILE_BODY_SCHEMA)
async def predict_upload(
    request: Request,
    state: StateDependency,
    name: FileNameQuery = "clip.mp4",
    model: ModelKey = "served",
    top: Annotated[int, Query(ge=1)] = 5,
    picture: bool = False,
) -> PredictionResponse:
    """Classify the file in the `request` body with `model`, and return the `top` signs."""
    if model == "taught":
        require_token(request)
    with state.job_limiter.acquire_slot():
        async with receive_upload(request, name) as path:
            return await run_in_threadpool(
                lambda: _predict_file(state.get_model(model), path, top, picture)
            )


@router.post("/teach", dependencies=[Depends(require_token)])
async def refit_model(state: StateDependency) -> TeachResponse:
    """Wait until the taught model includes every take that is now in the directory."""
    with state.job_limiter.acquire_slot():
        fit_result = await run_in_threadpool(state.refit_worker.wait_for_fit, rescan=True)
    if fit_result.error:
        raise fit_result.error.with_traceback(None)
    return TeachResponse(
        labels=fit_result.model.labels if fit_result.model else [], notes=fit_result.notes
    )


@router.get("/taught.zip", response_class=Response, dependencies=[Depends(require_token)])
async def download_model(state: StateDependency) -> Response:
    """Return the taught model's directory as a ZIP file. It omits signer names and paths."""
    with state.job_limiter.acquire_slot():
        content = await run_in_threadpool(lambda: _archive_model(state.get_model("taught")))
    headers = {"Content-Disposition": f'attachment; filename="{DOWNLOAD_NAME}.zip"'}
    return Response(content, headers=headers, media_type="application/zip")


def _predict_file(
    recognizer: Recognizer, path: Path, top: int, with_preview: bool
) -> PredictionResponse:
    if with_preview:
        prediction, preview_image = recognizer.illustrate(path, top)
        preview_url = (
            f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(preview_image)).decode()}"
        )
    else:
        prediction, preview_url = recognizer.predict(path, top), None
    warning = prediction.caution and remove_cli_hints(prediction.caution)
    return PredictionResponse(
        signs=prediction.signs, unsure=prediction.unsure, caution=warning, picture=preview_url
    )


def _archive_model(model: Recognizer) -> bytes:
    with create_temporary_directory() as directory:
        model.save(model_directory := directory / DOWNLOAD_NAME)
        return Path(
            shutil.make_archive(str(model_directory), "zip", directory, DOWNLOAD_NAME)
        ).read_bytes()
