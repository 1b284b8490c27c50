"""The state that a running server's requests share."""

import asyncio
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends
from fastapi.requests import HTTPConnection

from slr_cli.web.guards import ConcurrencyLimiter
from slr_cli.web.refit_worker import RefitWorker
from slr_core import Classroom, ModelError, Recognizer

ModelKey = Literal["served", "dictionary", "taught"]
MAX_LIVE_SESSIONS = 2


@dataclass(frozen=True)
class NamedModel:
    """A model with its display name."""

    name: str
    model: Recognizer


class ServerState:
    """The models, takes and concurrency limits of one server."""

    def __init__(
        self,
        served: NamedModel,
        dictionary: NamedModel | None,
        base: Recognizer,
        take_directory: Path,
    ) -> None:
        self.instance_id = uuid.uuid4().hex[:8]
        """Lets the page detect a restart, after which the models may differ."""
        self._static_models: dict[ModelKey, NamedModel] = {"served": served}
        if dictionary:
            self._static_models["dictionary"] = dictionary
        self.classroom = Classroom(take_directory, base)
        self.refit_worker = RefitWorker(self.classroom)
        self.job_limiter = ConcurrencyLimiter(2 * served.model.loader.workers.count)
        self.live_limiter = ConcurrencyLimiter(MAX_LIVE_SESSIONS)
        self.preview_lock = asyncio.Lock()

    def get_ready_models(self) -> dict[ModelKey, NamedModel]:
        """Return the models that are available without waiting for a refit."""
        model = self.refit_worker.fit_result.model
        return self._static_models | ({"taught": NamedModel("Your signs", model)} if model else {})

    def get_model(self, model_key: ModelKey) -> Recognizer:
        """Return the model for `model_key`. "taught" blocks on a refit, so call it in a thread."""
        if model_key != "taught":
            return self._static_models.get(model_key, self._static_models["served"]).model
        fit_result = self.refit_worker.wait_for_fit()
        if fit_result.model:
            return fit_result.model
        if fit_result.take_keys:
            raise ModelError("None of the takes can be used. Record some more.")
        raise ModelError("No signs are taught yet. Record a take first.")


def _get_state(connection: HTTPConnection) -> ServerState:
    state: ServerState = connection.app.state.slr
    return state


StateDependency = Annotated[ServerState, Depends(_get_state)]
