"""Worker processes for decoders and trackers, whose crashes and hangs Python cannot catch."""

import faulthandler
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import cache
from queue import LifoQueue
from typing import Any

import loky

from slr_core.errors import TransientClipError

DEFAULT_TIMEOUT_SECONDS = 300
IDLE_TIMEOUT_SECONDS = 120
MAX_WORKERS = 16
MAX_ATTEMPTS = 2  # a worker may be killed from outside, for example when memory is short
NO_RESTART_ENV = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # loky restarts a worker that grows 300 MB


class WorkerPool:
    """A thread-safe pool of one process per core, each started lazily and stopped when idle.

    Each process has a separate executor, so that a crash fails only the task that it was running.
    """

    def __init__(
        self, count: int | None = None, default_timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        local_rank_count = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self.count: int = count or min(MAX_WORKERS, max(1, loky.cpu_count() // local_rank_count))
        self.default_timeout = default_timeout
        self._idle_executors: LifoQueue[Any] = LifoQueue()
        for _ in range(self.count):
            self._idle_executors.put(None)

    def run_task[Result](
        self, function: Callable[..., Result], *args: object, timeout_multiplier: float = 1
    ) -> Result:
        """Run `function(*args)` in an idle worker process and return its result.

        Args:
            function: Must be picklable, as must `args` and the return value.
            args: Passed to `function`.
            timeout_multiplier: The timeout, as a multiple of `default_timeout`.

        Raises:
            TransientClipError: The worker crashed twice, or exceeded the timeout.
        """
        timeout = timeout_multiplier * self.default_timeout
        executor = self._idle_executors.get()
        try:
            for _ in range(MAX_ATTEMPTS):
                executor, start_time = (
                    executor or _start_executor(IDLE_TIMEOUT_SECONDS),
                    time.monotonic(),
                )
                try:
                    return _submit_and_wait(executor, timeout, function, *args)
                except BrokenExecutor:
                    executor = None
                if time.monotonic() - start_time >= timeout:
                    break
            raise _make_crash_error(timeout)
        finally:
            self._idle_executors.put(executor)

    def __reduce__(self) -> tuple[type, tuple[int, float]]:
        return WorkerPool, (self.count, self.default_timeout)  # a copy starts new processes


class RemoteObject:
    """A proxy for a stateful object in a dedicated process. Not thread-safe."""

    def __init__(self, instance: object) -> None:
        self._executor = _start_executor(None, NO_RESTART_ENV)
        self._executor.submit(_store_instance, instance)

    def call_method(self, method: str, *args: object) -> Any:
        try:
            return _submit_and_wait(
                self._executor, DEFAULT_TIMEOUT_SECONDS, _call_instance_method, method, *args
            )
        except BrokenExecutor:
            raise _make_crash_error(DEFAULT_TIMEOUT_SECONDS) from None

    def close(self) -> None:
        self._executor.shutdown(wait=False)


_remote_instances: list[object] = []  # one item, in the process of a `RemoteObject`


def _store_instance(instance: object) -> None:
    _remote_instances.append(instance)


def _call_instance_method(method: str, *args: object) -> Any:
    return getattr(_remote_instances[0], method)(*args)


def _start_executor(idle_timeout: float | None, env: Mapping[str, str] = {}) -> Any:
    return loky.ProcessPoolExecutor(
        1,
        timeout=idle_timeout,
        initializer=_set_up_worker,
        initargs=(_get_parent_pipe()[0],),
        env={"OPENBLAS_NUM_THREADS": "1", **env},
    )


def _submit_and_wait[Result](
    executor: Any, timeout: float, function: Callable[..., Result], *args: object
) -> Result:
    result: Result = executor.submit(_call_with_timeout, timeout, function, *args).result()
    return result


def _make_crash_error(timeout: float) -> TransientClipError:
    return TransientClipError(
        f"reading it crashed the decoder or took over {timeout:g} seconds. "
        "Convert it: ffmpeg -i FILE converted.mp4"
    )


@cache
def _get_parent_pipe() -> tuple[Any, Any]:
    """Return a pipe that carries no data. On every platform, it closes when this process exits."""
    return multiprocessing.Pipe(duplex=False)


def _set_up_worker(parent_pipe: Any) -> None:
    """Ignore SIGINT, discard stdout and stderr, and exit when `parent_pipe` closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(null_descriptor, descriptor)
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _exit_with_parent(parent_pipe: Any) -> None:
    """Exit when `parent_pipe` closes. An orphan process would block on sending its result."""
    with suppress(EOFError, OSError):
        parent_pipe.recv_bytes()
    os._exit(1)


def _call_with_timeout[Result](
    timeout: float, function: Callable[..., Result], *args: object
) -> Result:
    faulthandler.dump_traceback_later(timeout, exit=True)  # fires even while C code holds the GIL
    try:
        return function(*args)
    finally:
        faulthandler.cancel_dump_traceback_later()
