"""Terminal output: results go to stdout; progress, notes and errors go to stderr."""

import json
import os
import re
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

import slr_core
from slr_core import Progress
from slr_core.plugin_tools import by_reason, respell

if TYPE_CHECKING:
    import rich.progress

LOG_INTERVAL_SECONDS = 15
MIN_SECONDS_FOR_ESTIMATE = 5  # of a task's progress before its remaining time is estimated
MAX_PRINTED_CONFUSIONS = 5
# Only parameters whose flag has a different name.
FLAG_BY_PARAMETER = {"start_from": "--from", "columns": "--column", "tiers": "--tier"}
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

# Markup is disabled because labels and file names are user-supplied text.
stdout_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def is_main_process() -> bool:
    """Return whether this process prints results. Under torchrun, only rank 0 does."""
    return os.environ.get("RANK", "0") == "0"


def print_result(text: str) -> None:
    stdout_console.print(_sanitize_text(text))


def print_note(text: str) -> None:
    stderr_console.print(_sanitize_text(text))


def print_error(text: str) -> None:
    stderr_console.print(Text("Error: ", "bold red") + _sanitize_text(text))


def print_json(value: object) -> None:
    stdout_console.file.write(format_options_as_flags(json.dumps(value, indent=2)) + "\n")


def print_table(column_names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table  # deferred, to shorten start-up

    table = Table(
        *(Column(text, overflow="fold") for text in column_names), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(_sanitize_text(str(cell)) for cell in row))
    stdout_console.print(table, soft_wrap=False)


def print_scores(summary: Mapping[str, Any]) -> None:
    """Print the top-k accuracies, 95% confidence intervals and warnings in `summary`."""
    rows = [
        (
            f"top-{k}",
            f"{summary[f'top{k}']:.1%}",
            "{:.1%} to {:.1%}".format(*summary[f"top{k}_interval"]),
        )
        for k in (1, 5, 10)
        if k == 1 or k < summary["signs"]
    ]
    rows.append(("mean per sign", f"{summary['mean_per_class']:.1%}", ""))
    print_table((summary["split"], "accuracy", "95% interval"), rows)
    synonym_accuracies = [summary[f"top{k}_with_synonyms"] for k in (1, 5)]
    if synonym_accuracies != [summary["top1"], summary["top5"]]:
        print_result(
            "With synonyms merged: top-1 {:.1%}, top-5 {:.1%}.".format(*synonym_accuracies)
        )
    print_result(f"Sure answers: {summary['sure']}, with {summary['sure_and_right']} right.")
    print_result(" ".join(summary["caveats"]))


def print_confusions(scores: slr_core.Scores) -> None:
    """Print the most frequent confusions in `scores`, and the clips with no prediction."""
    if scores.confusions:
        print_result("")
        print_table(
            ("most confused", "predicted as", "clips"), scores.confusions[:MAX_PRINTED_CONFUSIONS]
        )
    failures = ((outcome.clip.id, outcome.reason) for outcome in scores.listed if outcome.reason)
    for line in by_reason(failures):
        print_note(line)


def print_saved_path(path: Path, terms: Iterable[str]) -> None:
    """Print the output `path`, and the `terms` of use that the output inherits."""
    print_result(f"Saved to {path}")
    for text in terms:
        print_note(f"It inherits these terms from its data or its base model. {text}")


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a `Progress` that draws a bar on a terminal, or else logs a line periodically."""
    if not stderr_console.is_terminal:
        yield _LogProgress()
        return
    import rich.progress  # deferred, to shorten start-up

    with rich.progress.Progress(
        "{task.description}",
        rich.progress.BarColumn(20),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        "{task.fields[detail]}",
        console=stderr_console,
        transient=True,
        refresh_per_second=4,
    ) as bar:
        yield _BarProgress(bar)


class _BarProgress(Progress):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self.bar = bar
        self.task_id = bar.add_task("Starting", total=None, detail="")

    def note(self, text: str) -> None:
        print_note(text)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if task != self.bar.tasks[0].description:
            self.bar.reset(self.task_id, description=task, completed=done, detail=detail)
        self.bar.update(self.task_id, completed=done, total=total, detail=detail)


class _LogProgress(Progress):
    def __init__(self) -> None:
        self.task, self.initial_count = "", 0
        self.start_time = self.last_log_time = time.monotonic()

    def note(self, text: str) -> None:
        print_note(text)

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        now = time.monotonic()
        if task != self.task or done < self.initial_count:
            self.task, self.initial_count, self.start_time = task, done, now
        elif (
            now - self.last_log_time > LOG_INTERVAL_SECONDS
            and now - self.start_time > MIN_SECONDS_FOR_ESTIMATE
            and done > self.initial_count
        ):
            self.last_log_time = now
            remaining_seconds = round(
                (now - self.start_time) / (done - self.initial_count) * (total - done)
            )
            minutes, seconds = divmod(remaining_seconds, 60)
            print_note(f"{task}: {done / total:.0%}, {minutes}:{seconds:02} left. {detail}".strip())


def _sanitize_text(text: str) -> Text:
    return Text(CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", format_options_as_flags(text)))


def format_options_as_flags(message: str) -> str:
    """Return the library's `message` with each option name formatted as a command-line flag."""
    return respell(message, _format_flag)


def _format_flag(name: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "." in name:
        return f"--set {name}" if value is ... else f"--set {shlex.quote(f'{name}={text}')}"
    flag = FLAG_BY_PARAMETER.get(name, f"--{name.replace('_', '-')}")
    return flag if value is ... or value is True else f"{flag} {shlex.quote(text)}"
