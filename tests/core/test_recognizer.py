import contextlib
import io
import json
import logging
import os
import pickle
import random
import shutil
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import corrupt_bytes, generate_take, predict_probabilities
from slr_core import ModelError, Recognizer
from slr_keypoints.orders import MEDIAPIPE


@pytest.fixture
def model_directory(pose_run, tmp_path):
    return shutil.copytree(pose_run.folder, tmp_path / "model")


def test_predict_agrees_across_files_arrays_and_threads(pose_run, tmp_path):
    recognizer, clips = (
        Recognizer.load(pose_run.folder),
        [generate_take(seed=seed) for seed in range(12)],
    )
    expected = [predict_probabilities(pose_run.recognizer, clip) for clip in clips]
    with ThreadPoolExecutor(6) as threads:
        assert np.allclose(
            list(threads.map(predict_probabilities, [recognizer] * 12, clips)), expected, atol=1e-5
        )
    clips[0].save(tmp_path / "clip.npz")
    assert np.allclose(predict_probabilities(recognizer, str(tmp_path / "clip.npz")), expected[0])
    assert 0.9 < expected[0].sum() < 1  # the remainder belongs to the unknown class


def test_predict_changes_no_global_state(video_run, video_data, empty_cache):
    def get_global_state():
        return (
            torch.get_rng_state().tolist(),
            random.getstate(),
            np.random.get_state()[1].tolist(),
            (torch.get_num_threads(), torch.is_grad_enabled(), dict(os.environ)),
            (list(warnings.filters), list(logging.root.handlers), empty_cache.folder.exists()),
        )

    before = get_global_state()
    assert (
        Recognizer.load(video_run.folder).predict(video_data / "signer-0/wave/0.mp4").label
        == "wave"
    )
    assert get_global_state() == before


def test_predict_each_yields_typed_errors_that_name_the_clip(pose_run, tmp_path):
    clips = [tmp_path / "gone.npy", generate_take(), np.full((5, 75, 3), np.nan), {"a": 1}]
    missing, good, empty, unsupported = pose_run.recognizer.predict_each(clips)
    assert str(missing).startswith(f"{tmp_path / 'gone.npy'}: the file is missing")
    assert good.label == "flat-wave"
    assert type(pickle.loads(pickle.dumps(empty))) is slr_core.NoSignError
    assert "not a dict" in unsupported.reason
    with pytest.raises(slr_core.ClipError, match=r"gone\.npy"):
        pose_run.recognizer.predict(clips)


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        ('"format": 4', '"format": 5, "more": 1', ModelError, "newer .* Upgrade slr"),
        ('"gcn-bert"', '"os:system"', slr_core.PluginError, "needs a plugin .* 'os:system'"),
        ('"width": 32', '"width": 8192', ModelError, "does not describe the weights"),
        ('"width": 32', '"width": 99999999', ModelError, "model.width"),
        ('"labels": [', '"labels": ["extra",', ModelError, "does not describe the weights"),
        ('"labels"', '"tables"', ModelError, "config.json is damaged"),
    ],
)
def test_load_explains_an_invalid_config(model_directory, old, new, error, message):
    config = model_directory / "config.json"
    config.write_text(config.read_text().replace(old, new))
    with pytest.raises(error, match=message):
        Recognizer.load(model_directory)


def test_load_detects_a_corrupt_weights_byte(model_directory):
    content = bytearray((model_directory / "model.safetensors").read_bytes())
    content[-9] ^= 1
    (model_directory / "model.safetensors").write_bytes(content)
    with pytest.raises(ModelError, match=r"model\.safetensors is missing or damaged"):
        Recognizer.load(model_directory)


@given(st.data())
def test_load_raises_only_slr_errors_for_a_corrupt_config(pose_run, model_directory, data):
    fields = json.loads((pose_run.folder / "config.json").read_text()) | {"card": {}}
    (model_directory / "config.json").write_bytes(
        data.draw(corrupt_bytes(json.dumps(fields).encode()))
    )
    with contextlib.suppress(slr_core.SlrError):
        assert Recognizer.load(model_directory).predict(generate_take()).probability > 0


def test_save_round_trips_and_never_overwrites(pose_run, tmp_path):
    Recognizer.load(pose_run.folder).save(tmp_path)
    for name in ("config.json", "model.safetensors"):
        assert (tmp_path / name).read_bytes() == (pose_run.folder / name).read_bytes()
    with pytest.raises(ModelError, match="already holds"):
        pose_run.recognizer.save(tmp_path)


def test_load_accepts_only_overrides_that_describe_files(pose_run):
    assert (
        Recognizer.load(pose_run.folder, overrides={"input.aspect": 2})
        .members[0]
        .recipe.input.aspect
        == 2
    )
    with pytest.raises(slr_core.OptionError, match=r"These can: input\.aspect, .*input\.order"):
        Recognizer.load(pose_run.folder, overrides={"input.frames": 8})


def test_predict_accepts_bytes_and_file_objects(asl100, tmp_path, monkeypatch):
    generate_take().save(npz_path := tmp_path / "a.npz")
    np.save(npy_path := tmp_path / "a.npy", generate_take().select(MEDIAPIPE))
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    for path in (npz_path, npy_path):
        expected, content = asl100.predict(path), path.read_bytes()
        with path.open("rb") as file:
            for upload in (content, bytearray(content), io.BytesIO(content), file):
                assert asl100.predict(upload) == expected
    assert not list(temporary_directory.iterdir())


@pytest.mark.slow
def test_predict_accepts_a_video_as_bytes_or_as_frames(real_data, asl100):
    path = real_data / "wlasl100-videos/videos/69241.mp4"
    assert asl100.predict(path.read_bytes()) == asl100.predict(path)
    with av.open(path) as video:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    assert asl100.predict(frames).label == "book"


def test_predict_names_an_invalid_upload_without_its_temporary_path(asl100, tmp_path):
    (path := tmp_path / "notes.txt").write_text("not a clip")
    with path.open("rb") as file:
        unnamed, named = asl100.predict_each([b"not a clip", file])
    assert (unnamed.clip, named.clip) == ("", str(path))
    assert "not a readable video" in unnamed.reason
    with path.open() as file, pytest.raises(slr_core.OptionError, match="mode 'rb'"):
        asl100.predict(file)
