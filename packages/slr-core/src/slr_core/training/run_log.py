"""Per-epoch metrics, written as CSV and as TensorBoard events."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from slr_core.utils.atomic_write import write_file
from slr_core.utils.csv_output import format_csv

CSV_FILE_NAME, TENSORBOARD_DIRECTORY_NAME = "epochs.csv", "tensorboard"
METRIC_NAMES = ("loss", "learning_rate", "val_top1")
CSV_HEADER = format_csv([("network", "epoch", *METRIC_NAMES)])


@dataclass
class RunLog:
    """The metrics log in a run's directory, which is updated after each epoch.

    A resumed run replays its saved epochs, so the files are rewritten and hold each epoch once.
    """

    directory: Path
    _csv_text: str = CSV_HEADER

    def write_epoch(self, member_number: int, epoch: int, values: Mapping[str, float]) -> None:
        """Append one epoch's `values`. `member_number` and `epoch` count from 1."""
        cells = (f"{values[name]:.6g}" if name in values else "" for name in METRIC_NAMES)
        self._csv_text += format_csv([(str(member_number), str(epoch), *cells)])
        with suppress(PermissionError):  # on Windows, a spreadsheet program locks an open file
            write_file(self.directory / CSV_FILE_NAME, self._csv_text)
        if find_spec("tensorboard"):
            _write_event(
                self.directory / TENSORBOARD_DIRECTORY_NAME / f"network-{member_number}",
                epoch,
                values,
            )


def _write_event(directory: Path, epoch: int, values: Mapping[str, float]) -> None:
    """Write `values` at step `epoch` to the TensorBoard event file in `directory`.

    `SummaryWriter` is not used, because it puts the hostname in the file name.
    """
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.record_writer import RecordWriter

    scalars = [Summary.Value(tag=name, simple_value=value) for name, value in values.items()]
    event = Event(wall_time=time.time(), step=epoch, summary=Summary(value=scalars))
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "events.out.tfevents").open("wb" if epoch == 1 else "ab") as file:
        RecordWriter(file).write(event.SerializeToString())
