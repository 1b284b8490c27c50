"""Background worker that refits and reviews the taught model whenever the takes change."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, Lock, Thread

from slr_core import Classroom, Progress, Recognizer, Review, SlrError

# The take directory is polled, because other programs may also change it.
MIN_POLL_INTERVAL_SECONDS = 2
MAX_POLL_TIME_FRACTION = 0.02


@dataclass(frozen=True)
class FitResult:
    """The result of fitting one set of takes: a model, or the error that prevented it."""

    version: int = 0
    take_keys: frozenset[str] | None = None
    model: Recognizer | None = None
    error: SlrError | OSError | None = None
    notes: list[str] = field(default_factory=list)


class _CancelledError(Exception):
    """Raised from a progress callback to abort a task whose result is no longer needed."""


class _CancellableProgress(Progress):
    """A `Progress` that reports to `worker`, and aborts the task once `is_cancelled()` is true."""

    def __init__(self, worker: RefitWorker, is_cancelled: Callable[[], bool]) -> None:
        self.worker, self.is_cancelled = worker, is_cancelled
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if self.is_cancelled():
            raise _CancelledError
        self.worker.progress_text = f"{task}: {done} of {total}"


class RefitWorker:
    """A thread that keeps the taught model and its review up to date with `classroom`'s takes."""

    def __init__(self, classroom: Classroom) -> None:
        self.classroom = classroom
        self.fit_result = FitResult()
        self.latest_review: tuple[FitResult, Review] = self.fit_result, Review()
        """The most recent review, with the fit result that it applies to."""
        self.progress_text: str | None = None
        """A description of the running task, or None when idle."""
        self.directory_version = 0
        """Incremented when the unused files or the trash change, which needs no refit."""
        self._directory_state: object = None
        self._change_count, self._fitted_change_count, self._is_stopping = 1, 0, False
        self._fit_lock, self._wake_event = Lock(), Event()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Run the worker thread for the duration of the context."""
        (thread := Thread(target=self._run_loop, daemon=True)).start()
        try:
            yield
        finally:
            self._is_stopping = True
            self._wake_event.set()
            thread.join()

    def notify_change(self) -> None:
        """Mark the fit result as stale, and wake the worker thread."""
        self._change_count += 1
        self._wake_event.set()

    def wait_for_fit(self, *, rescan: bool = False) -> FitResult:
        """Return a fit result that includes every change reported to `notify_change`.

        With `rescan`, it also includes changes that other programs made to the directory.
        """
        with self._fit_lock:
            if (change_count := self._change_count) != self._fitted_change_count or rescan:
                self._refit_model()
                self._fitted_change_count = change_count
            return self.fit_result

    def _refit_model(self) -> None:
        take_keys, model, fit_error = None, None, None
        progress = _CancellableProgress(self, lambda: self._is_stopping)
        try:
            listing = self.classroom.list_contents()
            state = listing.problems, listing.read_only_reason, self.classroom.list_trash()
            self.directory_version += state != self._directory_state
            self._directory_state = state
            if (take_keys := frozenset(listing.takes_by_key)) == self.fit_result.take_keys:
                return
            model = self.classroom.teach(progress)
        except (SlrError, OSError) as error:
            fit_error = error
        version = self.fit_result.version + 1
        self.fit_result = FitResult(version, take_keys, model, fit_error, progress.notes)

    def _run_loop(self) -> None:
        poll_interval = 0.0
        while True:
            self._wake_event.wait(poll_interval)
            self._wake_event.clear()
            if self._is_stopping:
                return
            start_time, poll_interval = time.monotonic(), MIN_POLL_INTERVAL_SECONDS
            with suppress(_CancelledError):
                if (fit_result := self.wait_for_fit(rescan=True)) is self.latest_review[0]:
                    scan_seconds = time.monotonic() - start_time
                    poll_interval = max(poll_interval, scan_seconds / MAX_POLL_TIME_FRACTION)
                else:
                    self.latest_review = fit_result, self._review_takes()
            self.progress_text = None

    def _review_takes(self) -> Review:
        """Return a review of the takes. A new change cancels it, so that its refit starts early."""
        try:
            return self.classroom.review(_CancellableProgress(self, self._wake_event.is_set))
        except SlrError, OSError:  # `fit_result` has the error, or the takes changed concurrently
            return Review()
