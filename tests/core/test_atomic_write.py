"""Outputs are atomic and exclusive, keep permissions, and never replace an input."""

import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pympi
import pytest

import slr_core
from helpers import generate_take, make_quick_pose_recipe, run_slr
from slr_core import OptionError
from slr_core.training.run_directory import RunDirectory
from slr_core.utils.atomic_write import lock_directory, output_path, replacing, write_file


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "spot talk.npz --model model --truth talk.eaf --tier Gloss --out talk.eaf",
        "spot talk.npz --model model --truth . --tier Gloss --out {name}.eaf",
        "spot talk.npz --model model --add-to talk.eaf --out link.eaf",
        "embed talk.npz --model model --out talk.npz",
        "embed clips.csv --model model --out talk.npz",
        "evaluate model clips.csv --predictions clips.csv",
        "evaluate model . --predictions clips.csv",
        "export model --out model/config.onnx",
        "show frames --plugin pose --out frames/1.png",
    ],
)
@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
def test_command_refuses_to_replace_its_input(pose_run, tmp_path, monkeypatch, command, flags):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pose_run.folder, "model")
    generate_take().save("talk.npz")
    document = pympi.Elan.Eaf()
    document.add_tier("Gloss")
    document.add_annotation("Gloss", 0, 900, "flat-wave")
    document.to_file("talk.eaf")
    (tmp_path / "link.eaf").symlink_to("talk.eaf")
    (tmp_path / "clips.csv").write_text("path,label\ntalk.npz,flat-wave\n")
    write_file(tmp_path / "frames/1.png", "a frame")
    before = read_tree(tmp_path)

    result = run_slr(*command.split(), *flags)

    assert result.exit_code == 2
    assert read_tree(tmp_path) == before
    if flags:
        assert "an input of this command" in result.stderr
    elif "clips.csv --model" not in command:  # a manifest's clips are known only after listing
        assert "--overwrite" not in result.stderr


def test_write_keeps_permissions_and_symbolic_links(tmp_path):
    target, link = tmp_path / "private.csv", tmp_path / "link.csv"
    target.touch(0o600)
    link.symlink_to(target)
    write_file(link, "new")
    assert link.is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)


def test_replacing_keeps_a_file_that_appears_during_the_write(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(OptionError, match="already exists"), replacing(path, overwrite=False):
        path.write_text("concurrent")
    assert read_tree(tmp_path) == {path: b"concurrent"}


def test_write_lets_exactly_one_concurrent_writer_succeed(tmp_path):
    def try_write(content):
        with suppress(OptionError):
            write_file(tmp_path / "a.csv", content, overwrite=False)
            return content

    with ThreadPoolExecutor(8) as executor:
        written = [*filter(None, executor.map(try_write, "abcdefgh"))]
    assert written == [(tmp_path / "a.csv").read_text()]


@pytest.mark.parametrize(
    ("name", "message"), [("file/sub/a.csv", "Not a directory"), ("d.csv", "it is a directory")]
)
def test_output_path_rejects_an_unwritable_path(tmp_path, name, message):
    (tmp_path / "file").touch()
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(OptionError, match=message):
        output_path(tmp_path / name, ".csv", overwrite=True)


def test_lock_directory_leaves_nothing_behind(tmp_path):
    with lock_directory(tmp_path / "a/b"):
        assert (tmp_path / "a/b").is_dir()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("function_name", ["train", "crossvalidate", "prepare", "save"])
def test_writer_refuses_a_locked_directory(pose_run, tmp_path, function_name):
    def write_output():
        if function_name == "save":
            return pose_run.recognizer.save(tmp_path)
        return getattr(slr_core, function_name)(
            pose_run.data, make_quick_pose_recipe(), out=tmp_path
        )

    with lock_directory(tmp_path), pytest.raises(OptionError, match="Another command is writing"):
        write_output()
    assert list(tmp_path.iterdir()) == []


def test_concurrent_runs_claim_different_default_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as resources:
        runs = [
            RunDirectory.acquire_directory(None, "pose", {}, resources, resume=False)
            for _ in range(2)
        ]
    assert [run.path.name for run in runs] == ["pose", "pose-2"]
