"""A zipped model directory is accepted wherever a model is."""

import pickle
import random
import shutil
import struct
from pathlib import Path
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import pytest

from helpers import generate_take, run_slr, write_takes
from slr_core import ModelError, Recognizer
from slr_core.model_store.storage import MODEL_FILES, read_model

STORED_MODEL = Path(__file__).parent / "stored_models/format-3-pose"
FLAGS_OFFSET, FILE_SIZE_OFFSET = 8, 24  # in a central directory header


def write_archive(path, directory, prefixes=("",), extra_files=None, method=ZIP_DEFLATED):
    files = {
        prefix + name: (directory / name).read_bytes()
        for prefix in prefixes
        for name in MODEL_FILES
        if (directory / name).exists()
    }
    with ZipFile(path, "w", method) as archive:
        for name, content in (files | (extra_files or {})).items():
            archive.writestr(name, content)
    return path


def patch_first_header(path, offset, value):
    content = bytearray(path.read_bytes())
    (directory_offset,) = struct.unpack("<I", content[-6:-2])
    start = directory_offset + offset
    content[start : start + len(value)] = value
    path.write_bytes(content)


@pytest.mark.parametrize("prefix", ["", "./", "your-signs/", "signs\\", "../", "/absolute/"])
def test_archive_is_read_without_extracting(tmp_path, prefix):
    extra_files = {
        "__MACOSX/your-signs/._config.json": b"resource fork",
        f"{prefix}before-refit/config.json": b"{}",
    }
    path = write_archive(tmp_path / "model.zip", STORED_MODEL, [prefix], extra_files)
    actual, expected = (read_model(str(model)).config for model in (path, STORED_MODEL))
    assert actual == expected
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_archive_provides_graphs_and_lazy_index(asl100, tmp_path, monkeypatch):
    asl100.save(directory := tmp_path / "signs")
    shutil.make_archive(directory, "zip", tmp_path, "signs")
    monkeypatch.chdir(tmp_path)
    model, graphs = Recognizer.load("signs.zip"), read_model("signs.zip").read_graphs()
    assert graphs
    assert graphs == read_model("signs").read_graphs()
    monkeypatch.chdir(directory)
    assert model.predict(generate_take()) == Recognizer.load(directory).predict(generate_take())
    assert len(pickle.loads(pickle.dumps(model.card)).clips) == len(asl100.card.clips) > 0


@pytest.mark.slow
def test_commands_accept_archive(tmp_path):
    takes = write_takes(tmp_path / "takes", {"hi": ("wave", "flat"), "bye": ("circle", "point")})
    base = write_archive(tmp_path / "base.zip", STORED_MODEL)
    assert run_slr("teach", takes, "--from", base, "--out", tmp_path / "taught").exit_code == 0
    taught = write_archive(tmp_path / "taught.zip", tmp_path / "taught")
    assert "bye" in run_slr("predict", takes / "bye/1.npz", "--model", taught).stdout
    assert "no test clips" in run_slr("evaluate", taught, takes).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prefixes": [], "extra_files": {"clip.mp4": b""}}, "contains no model"),
        ({"prefixes": ["run/fold-1/", "run/fold-2/"]}, "contains 2 models"),
        ({"method": ZIP_BZIP2}, "other than Deflate"),
        ({"extra_files": {"model.safetensors": bytes(17 * 2**20)}}, "17 MB, over the limit of 16"),
    ],
)
def test_unusable_archive_is_refused(tmp_path, options, message):
    with pytest.raises(ModelError, match=message):
        Recognizer.load(write_archive(tmp_path / "model.zip", STORED_MODEL, **options))


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [
        (FLAGS_OFFSET, b"\x01", "is encrypted"),
        (FILE_SIZE_OFFSET, struct.pack("<I", 2**31), "expands to 2,048 MB"),
        (FILE_SIZE_OFFSET, struct.pack("<I", 10), "corrupt or incomplete"),
    ],
)
def test_member_header_is_checked(tmp_path, offset, value, message):
    patch_first_header(path := write_archive(tmp_path / "model.zip", STORED_MODEL), offset, value)
    with pytest.raises(ModelError, match=message):
        Recognizer.load(path)


def test_corrupt_archive_raises_model_error(tmp_path):
    content = (path := write_archive(tmp_path / "model.zip", STORED_MODEL)).read_bytes()
    for offset in random.Random(0).sample(range(100, len(content) - 500), 10):
        for corrupt in (content[:offset], content[:offset] + b"corrupt" + content[offset + 7 :]):
            path.write_bytes(corrupt)
            with pytest.raises(ModelError, match="corrupt or incomplete"):
                read_model(str(path))
