import numpy as np
import pytest

from helpers import generate_take, run_slr, write_takes
from slr_core import OptionError, embed


def test_embed_returns_unit_vectors_that_cluster_by_sign(asl100):
    one, repetition, other = vectors = asl100.embed(
        [generate_take(), generate_take(seed=2), generate_take("drop", "point")]
    )
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert one @ repetition > one @ other + 0.2
    assert asl100.embed(generate_take()) == pytest.approx(one, abs=1e-5)


def test_ensemble_on_preprocessed_batches_matches_the_recognizer(asl100):
    clips = [generate_take(), generate_take("drop", "point")]
    batch = np.stack([asl100.preprocessor.preprocess(clip.to_arrays()) for clip in clips])
    ensemble, batches = asl100.ensemble, [batch] * len(asl100.members)
    expected = np.stack(list(asl100.probabilities(clips)))
    assert ensemble.classify_batches(batches) == pytest.approx(expected, abs=1e-5)
    assert ensemble.embed_batches(batches) == pytest.approx(asl100.embed(clips), abs=1e-5)
    approximate = ensemble.keep_heaviest_member().embed_batches([batch], use_tta=False)
    assert (approximate * asl100.embed(clips)[:, : approximate.shape[1]]).sum(1).min() > 0.35


def test_embed_command_accepts_mixed_inputs_and_skips_invalid_clips(tmp_path, pose_run):
    write_takes(tmp_path / "set", {"hello": ("wave", "flat"), "rain": ("drop", "point")})
    generate_take(seed=2).save(tmp_path / "loose/a.npz")
    (tmp_path / "loose/b.npz").write_text("not keypoints")
    generate_take(seed=3).save(clip := tmp_path / "one.npz")
    command = "embed", tmp_path / "set", tmp_path / "loose", clip, "--model", pose_run.folder
    result = run_slr(*command, "--out", (out := tmp_path / "out.npz"))
    assert (result.exit_code, "No vector was written for b." in result.stderr) == (1, True)
    with np.load(out) as arrays:
        assert arrays["labels"].tolist() == ["hello", "rain", "a", ""]
        assert arrays["embeddings"][3] == pytest.approx(pose_run.recognizer.embed(clip), abs=1e-5)
    assert "already exists" in run_slr(*command, "--out", out).stderr


def test_embed_ids_are_distinct_and_relative(tmp_path, pose_run):
    signs = {"hello": ("wave", "flat"), "rain": ("drop", "point")}
    ana, ivo = (write_takes(tmp_path / signer, signs) for signer in ("ana", "ivo"))
    files = [ana / "hello/1.npz", ana / "rain/1.npz", ana / "rain/1.npz"]
    for data, expected_ids in (
        (files, ["hello/1.npz", "rain/1.npz", "rain/1.npz#2"]),
        ([ana, ivo], ["ana/hello/1", "ana/rain/1", "ivo/hello/1", "ivo/rain/1"]),
    ):
        assert [clip.id for clip in embed(data, pose_run.recognizer).clips] == expected_ids


def test_embed_never_overwrites_an_input(tmp_path, pose_run):
    generate_take().save(path := tmp_path / "hello/1.npz")
    content = path.read_bytes()
    for data in (path, tmp_path):
        with pytest.raises(OptionError, match="input of this command"):
            embed(data, pose_run.recognizer, out=path, overwrite=True)
    assert path.read_bytes() == content
