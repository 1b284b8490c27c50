"""Progress callbacks and message formatting. The library itself prints nothing."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

from slr_core.utils.grouping import group_by

logger = logging.getLogger("slr")


class Progress:
    """Callbacks that receive a job's messages and progress. Subclasses override any of them."""

    def note(self, text: str) -> None:
        """Report the message `text` to the user. By default, log it as a warning."""
        logger.warning(text)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        """Report that `done` of the `total` steps of `task` are complete."""

    def record(self, task: str, epoch: int, values: Mapping[str, float]) -> None:
        """Report the metric `values` of the completed training `epoch` of `task`.

        Args:
            task: The same name as in `advance`. It differs for each ensemble member and fold.
            epoch: Counted from 1. A resumed run first repeats the epochs that it had saved.
            values: `loss`, `learning_rate` and, if the epoch was validated, `val_top1`.
        """

    def track[T](self, task: str, items: Iterable[T], total: int) -> Iterator[T]:
        """Yield `items`, and call `advance` for `task` on each. `total` is the item count."""
        for completed_count, item in enumerate(items, 1):
            self.advance(task, completed_count, total)
            yield item


class _SilentProgress(Progress):
    def note(self, text: str) -> None:
        """Discard `text`, which another rank or call has already reported."""


LOGGING_PROGRESS, SILENT_PROGRESS = Progress(), _SilentProgress()


def quantity(number: int, singular: str, plural: str | None = None) -> str:
    """Format `number` with `singular` or `plural`, as in "1 clip" and "2,038 clips".

    Args:
        number: The count.
        singular: The phrase for a count of 1, such as "clip" or "file has".
        plural: The phrase for any other count. Defaults to `singular` with an s.
    """
    return f"{number:,} {singular if number == 1 else plural or f'{singular}s'}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    """Join the first `most` of `names` with commas, and append the count of the remainder."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def by_reason(reasons: Iterable[tuple[str, str]]) -> list[str]:
    """Return one line per distinct reason in `reasons`, with at most 5 of its clip names.

    Args:
        reasons: (clip name, reason) pairs.
    """
    lines = []
    for reason, pairs in group_by(reasons, lambda pair: pair[1]).items():
        names = first_few([name for name, _ in pairs])
        lines.append(
            f"{len(pairs)} clips ({names}): {reason}" if pairs[1:] else f"{names}: {reason}"
        )
    return lines
