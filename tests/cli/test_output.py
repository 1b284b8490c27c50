"""Tests of help text, progress lines and stderr output."""

import re
import subprocess
import sys
import time

import pytest

from helpers import generate_take, run_slr
from slr_cli import terminal
from slr_cli.app import COMMAND_FUNCTIONS


@pytest.mark.parametrize("arguments", [(), *zip(COMMAND_FUNCTIONS)], ids=str)
def test_help_shows_flags_without_a_value_and_arguments_once(arguments):
    text = run_slr(*arguments, "--help").stdout
    assert re.search(r"--help +Show", text)
    assert not re.search(r"<bool>|\[\[|\.\.\.[]}]\.\.\.", text)


@pytest.mark.slow
def test_successful_command_writes_nothing_to_stderr(pose_run, tmp_path):
    generate_take().save(clip := tmp_path / "a.npz")
    command = [sys.executable, "-m", "slr_cli", "predict", clip, "--model", pose_run.folder]
    result = subprocess.run([*command, "--json"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_progress_line_waits_for_enough_samples_to_estimate(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with terminal.show_progress() as progress:
        # The task starts after 20 seconds. Its first batch of 3 clips arrives at once.
        for seconds, done_count in ((20, 1), (20.001, 2), (20.002, 3), (30, 11)):
            clock[0] = seconds
            progress.advance("Reading", done_count, 100)
    assert capsys.readouterr().err == "Reading: 11%, 1:29 left.\n"
