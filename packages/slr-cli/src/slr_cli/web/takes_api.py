"""HTTP routes that add, list, play, remove, restore and rename takes."""

import re
from collections import defaultdict
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from slr_cli.web.auth import require_token
from slr_cli.web.guards import FILE_BODY_SCHEMA, FileNameQuery, receive_upload
from slr_cli.web.media import encode_jpeg, encode_mp4
from slr_cli.web.messages import remove_cli_hints
from slr_cli.web.state import StateDependency
from slr_core import Clip, Review, Tally

router = APIRouter(prefix="/api", dependencies=[Depends(require_token)])


class TakeInfo(BaseModel):
    key: str
    file: str
    signer: str | None
    looks_like: str | None
    problem: str | None
    warning: str | None


class RecordedSign(BaseModel):
    label: str
    takes: list[TakeInfo]
    score: Tally
    needs_takes: bool


class DirectoryProblem(BaseModel):
    message: str
    files: list[str]


class TakesResponse(BaseModel):
    signs: list[RecordedSign]
    new_take: Tally
    new_signer: Tally
    reviewed: bool
    """Whether the scores and warnings were computed from exactly these takes."""
    problems: list[DirectoryProblem]
    """The files that are not takes, grouped by reason."""
    read_only_reason: str | None


class RemovedTake(BaseModel):
    sign: str
    signer: str | None
    file: str


class Removal(BaseModel):
    change: str
    removed_at: datetime
    takes: list[RemovedTake]


class TrashResponse(BaseModel):
    removals: list[Removal]


class NamesResponse(BaseModel):
    sign: str
    signer: str | None


class SavedTakeResponse(BaseModel):
    file: str


class ChangeResponse(BaseModel):
    change: str


def _get_take(state: StateDependency, key: str) -> Clip:
    if take := state.classroom.takes_by_key().get(key):
        return take
    raise HTTPException(404, "That take is no longer in the directory.")


TakeDependency = Annotated[Clip, Depends(_get_take)]


@router.get("/takes")
def list_takes(state: StateDependency) -> TakesResponse:
    """List each sign's takes, the leave-one-out scores and the directory's problems."""
    listing, (fit_result, review) = (
        state.classroom.list_contents(),
        state.refit_worker.latest_review,
    )
    takes = listing.takes_by_key
    signs = defaultdict(list)
    for key, take in sorted(takes.items(), key=lambda pair: _get_natural_sort_key(pair[1].id)):
        signs[take.label].append(_describe_take(key, take, review))
    labels_needing_takes = set(review.needs_takes)
    return TakesResponse(
        signs=[
            RecordedSign(
                label=label,
                takes=signs[label],
                score=review.signs.get(label, Tally()),
                needs_takes=label in labels_needing_takes,
            )
            for label in sorted(signs, key=_get_natural_sort_key)
        ],
        new_take=review.new_take,
        new_signer=review.new_signer,
        reviewed=fit_result.take_keys == takes.keys(),
        problems=[
            DirectoryProblem(message=problem.message, files=problem.clips)
            for problem in listing.problems
        ],
        read_only_reason=listing.read_only_reason,
    )


@router.get("/names")
def check_names(state: StateDependency, sign: str, signer: str | None = None) -> NamesResponse:
    """Return the normalized `sign` and `signer` names, or respond with 422 if invalid."""
    sign, signer = state.classroom.names(sign, signer)
    return NamesResponse(sign=sign, signer=signer)


@router.post("/takes", status_code=201, openapi_extra=FILE_BODY_SCHEMA)
async def add_take(
    *,
    request: Request,
    state: StateDependency,
    sign: str,
    signer: str | None = None,
    name: FileNameQuery = "clip.mp4",
    seconds: Annotated[float | None, Query(gt=0, description="Refuse a shorter video.")] = None,
) -> SavedTakeResponse:
    """Store the request body as a new take of `sign`."""
    with state.job_limiter.acquire_slot():
        async with receive_upload(request, name) as path:
            file = await run_in_threadpool(state.classroom.add, sign, path, signer, seconds=seconds)
    state.refit_worker.notify_change()
    return SavedTakeResponse(file=str(file))


@router.get("/takes/{key}/picture", response_class=Response)
async def get_take_preview(state: StateDependency, take: TakeDependency) -> Response:
    """Return the middle frame of `take`, with a skeleton overlay, as a JPEG."""
    async with state.preview_lock:
        frames, _ = await run_in_threadpool(state.classroom.play, take)
    return Response(encode_jpeg(frames[len(frames) // 2]), media_type="image/jpeg")


@router.get("/takes/{key}/video", response_class=Response)
async def get_take_video(state: StateDependency, take: TakeDependency) -> Response:
    """Return `take`, with a skeleton overlay, as an MP4 video."""
    with state.job_limiter.acquire_slot():
        content = await run_in_threadpool(lambda: encode_mp4(*state.classroom.play(take)))
    return Response(content, media_type="video/mp4")


@router.delete("/takes/{key}")
def remove_take(state: StateDependency, take: TakeDependency) -> ChangeResponse:
    """Move `take` to the trash, and return the change ID."""
    return _report_change(state, state.classroom.remove([take]))


@router.delete("/signs")
def remove_sign(state: StateDependency, sign: str) -> ChangeResponse:
    """Move all takes of `sign` to the trash, and return the change ID."""
    return _report_change(state, state.classroom.remove(state.classroom.takes_of(sign)))


@router.patch("/signs")
def rename_sign(state: StateDependency, sign: str, to: str) -> ChangeResponse:
    """Rename `sign` to `to`. If that sign exists, the two are merged."""
    return _report_change(state, state.classroom.rename(sign, to))


@router.post("/undo")
def undo_change(state: StateDependency, change: str) -> ChangeResponse:
    """Revert the removal or rename whose ID is `change`."""
    state.classroom.undo(change)
    return _report_change(state, change)


@router.get("/trash")
def list_trash(state: StateDependency) -> TrashResponse:
    """List the removals that `undo` can restore, newest first."""
    return TrashResponse(
        removals=[
            Removal(
                change=entry.change,
                removed_at=entry.removed_at,
                takes=[
                    RemovedTake(sign=take.label, signer=take.signer, file=take.path.name)
                    for take in entry.takes
                ],
            )
            for entry in state.classroom.list_trash()
        ]
    )


@router.delete("/trash")
def empty_trash(state: StateDependency) -> TrashResponse:
    """Permanently delete the removed takes."""
    state.classroom.empty_trash()
    state.refit_worker.notify_change()
    return list_trash(state)


def _report_change(state: StateDependency, change: str) -> ChangeResponse:
    state.refit_worker.notify_change()
    return ChangeResponse(change=change)


def _describe_take(key: str, take: Clip, review: Review) -> TakeInfo:
    problem, warning = review.unusable.get(take.path), review.warnings.get(take.path)
    return TakeInfo(
        key=key,
        file=take.id.rpartition("/")[2] + take.path.suffix,
        signer=take.signer,
        looks_like=review.look_alikes.get(take.path),
        problem=problem and remove_cli_hints(problem),
        warning=warning and remove_cli_hints(warning),
    )


def _get_natural_sort_key(name: str) -> str:
    """Return a natural sort key for `name`, so that "take-2" sorts before "take-10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold())
