"""Helpers for streams in which a `ClipError` takes the position of a failed clip's result."""

from collections.abc import Callable, Iterable, Iterator

from slr_core.errors import ClipError


def map_results[T, U](
    function: Callable[[T], U], results: Iterable[T | ClipError]
) -> Iterator[U | ClipError]:
    """Apply `function` to each of `results`, and yield each `ClipError` unchanged."""
    return (result if isinstance(result, ClipError) else function(result) for result in results)


def drop_errors[T](results: Iterable[T | ClipError]) -> Iterator[T]:
    """Yield the items of `results` that are not a `ClipError`."""
    return (result for result in results if not isinstance(result, ClipError))


def unwrap_result[T](result: T | ClipError) -> T:
    """Return `result`, or raise it if it is a `ClipError`."""
    if isinstance(result, ClipError):
        raise result
    return result


def partition_results[Key, T](
    keys: Iterable[Key], results: Iterable[T | ClipError]
) -> tuple[list[tuple[Key, T]], list[tuple[Key, ClipError]]]:
    """Pair `keys` with `results`, and return the lists (successes, `ClipError` failures)."""
    successes, failures = [], []
    for key, result in zip(keys, results, strict=True):
        if isinstance(result, ClipError):
            failures.append((key, result))
        else:
            successes.append((key, result))
    return successes, failures
