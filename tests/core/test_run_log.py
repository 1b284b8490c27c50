import csv

import pytest

import slr_core
from helpers import make_quick_pose_recipe
from slr_core.training import run_log

RECIPE_OVERRIDES = {"train__members": 2, "train__epochs": 6}


class EpochRecorder(slr_core.Progress):
    def __init__(self, interrupt_at=None):
        self.records, self.interrupt_at = [], interrupt_at

    def record(self, task, epoch, values):
        self.records.append((task, epoch, values))
        if (task, epoch) == self.interrupt_at:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def resumed_run(pose_data, tmp_path_factory):
    out, recipe = tmp_path_factory.mktemp("logged"), make_quick_pose_recipe(**RECIPE_OVERRIDES)
    with pytest.raises(KeyboardInterrupt):
        slr_core.train(pose_data, recipe, out=out, progress=EpochRecorder(("Training 2 of 2", 4)))
    run = slr_core.train(
        pose_data, recipe, out=out, resume=True, progress=(recorder := EpochRecorder())
    )
    return run, recorder.records


def test_resumed_run_reports_and_logs_each_epoch_once(resumed_run):
    run, records = resumed_run
    epochs = [(network, epoch) for network in (1, 2) for epoch in range(1, 7)]
    assert [item[:2] for item in records] == [
        (f"Training {number} of 2", item) for number, item in epochs
    ]
    with (run.folder / "epochs.csv").open(encoding="utf-8-sig") as file:
        rows = [{key: float(row[key]) for key in row if row[key]} for row in csv.DictReader(file)]
    assert [(row.pop("network"), row.pop("epoch")) for row in rows] == epochs
    assert rows == [pytest.approx(values, rel=1e-5) for *_, values in records]

    last_member_values = [values for *_, values in records[6:]]
    history = run.recognizer.card.history
    assert [(item["loss"], item.get("val_top1")) for item in last_member_values] == [
        (item.loss, item.val_top1) for item in history
    ]
    # 48 clips make 6 steps an epoch. At the 18th of 36, the rate is 19 steps from zero.
    assert last_member_values[2]["learning_rate"] == pytest.approx(2e-3 * 19 / (0.9 * 36))


def test_tensorboard_events_match_reported_metrics(resumed_run):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run, records = resumed_run
    curves = events.EventAccumulator(str(run.folder / "tensorboard/network-2")).Reload()
    for name in ("loss", "learning_rate", "val_top1"):
        expected = {epoch: values[name] for _, epoch, values in records[6:] if name in values}
        assert [item.step for item in curves.Scalars(name)] == [*expected]
        assert [item.value for item in curves.Scalars(name)] == pytest.approx([*expected.values()])


def test_run_log_rewrites_missed_epochs_after_permission_error(tmp_path, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    log = run_log.RunLog(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(run_log, "write_file", raise_permission_error)
        log.write_epoch(1, 1, {"loss": 2})
    log.write_epoch(1, 2, {"loss": 1})
    assert (tmp_path / "epochs.csv").read_text().splitlines()[1:] == ["1,1,2,,", "1,2,1,,"]
