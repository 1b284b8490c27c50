"""The output directory of a run, which holds its plan, its checkpoints and its model."""

import json
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self

from slr_core.errors import ModelError, OutputExistsError, option
from slr_core.inference.recognizer import Recognizer
from slr_core.model_store.storage import CONFIG_FILE_NAME, MODEL_FILES
from slr_core.utils.atomic_write import lock_directory, write_file
from slr_core.utils.distributed import DistributedContext

PLAN_FILE_NAME = "run.json"

Plan = dict[str, Any]


@dataclass(frozen=True)
class RunDirectory:
    """A directory that the current run may write to."""

    path: Path

    @classmethod
    def acquire_directory(
        cls, out: Path | None, name: str, plan: Plan, resources: ExitStack, *, resume: bool
    ) -> Self:
        """Lock `out`, or a default run directory, until `resources` is closed.

        Args:
            out: The directory. If None, the next free `runs/NAME-N` is used or, with `resume`, the
                last one that has this `plan`.
            name: NAME in that default.
            plan: What a resumed run must share with the stored one.
            resources: Releases the lock.
            resume: Whether a directory that holds a run with this `plan` is accepted.

        Raises:
            ModelError: The directory holds another run, or other files.
            OptionError: It is locked by another run, or is not writable.
        """
        paths = (Path("runs", name if index == 1 else f"{name}-{index}") for index in count(1))
        if out is None and resume:
            existing_runs = [cls(path) for path in takewhile(Path.exists, paths)]
            out = next(
                (run.path for run in reversed(existing_runs) if run._read_plan() == plan), None
            )
            if out is None:
                return cls.acquire_directory(None, name, plan, resources, resume=False)
        while out is None:
            with suppress(OutputExistsError, ModelError):
                if not (run := cls(next(paths))).is_occupied:
                    return cls.acquire_directory(run.path, name, plan, resources, resume=False)
        with ExitStack() as lock:
            lock.enter_context(lock_directory(out))
            if cls(out).is_occupied:
                cls(out)._check_resumable(plan, resume=resume)
            resources.push(lock.pop_all())
        return cls(out)

    @property
    def is_occupied(self) -> bool:
        return self.path.is_file() or any(self.path.glob("[!.]*"))

    def get_checkpoint_path(self, member_index: int) -> Path:
        return self.path / (f"checkpoint-{member_index + 1}" if member_index else "checkpoint")

    def write_plan(self, plan: Plan) -> Self:
        write_file(self.path / PLAN_FILE_NAME, json.dumps(plan, indent=1))
        return self

    def load_finished_model(self, distributed: DistributedContext) -> Recognizer | None:
        """Return the run's model, or None if the run has not finished.

        The main process broadcasts the files to the other ranks, which may be on other machines.
        """
        if not (files := distributed.run_on_main_and_broadcast(self._read_model_files)):
            return None
        with tempfile.TemporaryDirectory() as temporary_directory:
            for name, content in files.items():
                Path(temporary_directory, name).write_bytes(content)
            model = Recognizer.load(temporary_directory)
            # Load the leakage index now, before its directory is deleted.
            return replace(model, card=model.card.with_fields(index_source=model.card.index))

    def _read_model_files(self) -> dict[str, bytes]:
        if not (self.path / CONFIG_FILE_NAME).exists():
            return {}
        paths = (self.path / name for name in MODEL_FILES)
        return {path.name: path.read_bytes() for path in paths if path.exists()}

    def delete_temporary_files(self, member_count: int) -> None:
        """Delete the checkpoints of `member_count` members, and every `.*.part` file."""
        for path in (
            *map(self.get_checkpoint_path, range(member_count)),
            *self.path.glob(".*.part"),
        ):
            path.unlink(missing_ok=True)

    def _read_plan(self) -> Plan | None:
        try:
            return dict(json.loads((self.path / PLAN_FILE_NAME).read_bytes()))
        except OSError, ValueError, TypeError:
            return None

    def _check_resumable(self, plan: Plan, *, resume: bool) -> None:
        if not (resume and (old_plan := self._read_plan())):
            remedy = (
                f"It has no readable {PLAN_FILE_NAME}"
                if resume
                else f"Add {option('resume', True)} to continue its run"
            )
            raise ModelError(
                f"{self.path} already exists. {remedy}; or choose another {option('out')}."
            )
        for key, value in plan.items():
            if old_plan.get(key) != value:
                raise ModelError(
                    f"Cannot resume {self.path}: {key} was {old_plan.get(key)} and is now {value}. "
                    f"Repeat the first command exactly, or start with another {option('out')}."
                )
