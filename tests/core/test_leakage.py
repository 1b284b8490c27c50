"""Clips are identified by content, and signers by their id within a data set."""

import base64
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import (
    encode_video,
    generate_take,
    have_same_weights,
    make_quick_pose_recipe,
    run_slr,
    write_takes,
)
from slr_core import Clip, DataError, Recognizer, evaluate
from slr_core.clips.fingerprints import fingerprint
from slr_core.datasets.duplicates import group_duplicates
from slr_core.datasets.joining import harmonize_datasets
from slr_core.datasets.signers import Signer, classify_signers
from slr_core.media.identity import Identity, Span
from slr_core.plugin_tools import Video
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.skeleton import MIRROR_INDICES
from slr_pose import JOINTS, Keypoints

SIGNS = {"hello": ("wave", "flat"), "rain": ("drop", "point"), "go": ("circle", "point")}
ONE_EPOCH = {"train__epochs": 1}


def get_scored_ids(model, data, **options):
    return sorted(outcome.clip.id for outcome in evaluate(model, data, **options).outcomes)


def find_duplicate_ids(directory):
    problems = slr_core.inspect(directory).problems
    return sorted(problem.clips for problem in problems if problem.kind == "identical")


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        lambda points: points.astype(np.float16),
        lambda points: points.round(2),
        lambda points: points[1:],
        lambda points: points[1:-1].round(3),
        lambda points: points[..., :2] * (640, 480),
        lambda points: points[:, MIRROR_INDICES] * (-1, 1, 1) + (1, 0, 0),
    ],
    ids=["half precision", "rounded", "trimmed", "trimmed and rounded", "pixels", "mirrored"],
)
def test_inspect_detects_only_transformed_keypoint_copy(tmp_path, transform):
    write_takes(tmp_path, SIGNS, seeds=range(12))
    Keypoints(transform(generate_take(*SIGNS["go"], seed=3).points), JOINTS).save(
        tmp_path / "go/copy.npz"
    )
    assert find_duplicate_ids(tmp_path) == [["go/3", "go/copy"]]


@pytest.mark.slow
def test_inspect_detects_only_reencoded_video_copies(video_data, tmp_path):
    data = shutil.copytree(video_data / "signer-0", tmp_path / "clips")
    video = Video.open(Clip.at(data / "wave/0.mp4"))
    frames = list(video.pictures(range(len(video.times)), 128))
    encode_video(data / "wave/0.MOV", frames[1:], codec="mpeg4")
    encode_video(data / "wave/small.webm", video.pictures(range(len(frames)), 96), codec="libvpx")
    assert find_duplicate_ids(data) == [["wave/0", "wave/0#2", "wave/small"]]


def test_legacy_fingerprint_is_stable():
    path = np.arange(60).reshape(20, 3) % 7 * 0.4
    assert fingerprint([path]) == "ScX09r5EX5DcDzzZUfkOhQUgFcKzR2xDXQ/KXMvHCT8="


@pytest.mark.slow
@given(st.integers(0, 2**32 - 1))
def test_group_duplicates_respects_hamming_threshold(seed):
    random = np.random.default_rng(seed)
    bits = random.random((200, 256)) < 0.5
    bits[1] = bits[0] ^ (random.permutation(256) < 30)
    bits[3] = bits[2] ^ (random.permutation(256) < 57)
    texts = (base64.b64encode(np.packbits(row).tobytes()).decode() for row in bits)
    groups = group_duplicates([Identity(fingerprints=(text,)) for text in texts])
    assert (groups[0] == groups[1], len(set(groups))) == (True, 199)


def test_group_duplicates_merges_overlapping_ranges():
    times = [(0, 2), (1.95, 4), (3, 5), (9, None), (20, 21)]
    ranges = [Identity(spans=(Span("talk", *pair),)) for pair in times]
    first, second, third, tail, inside, other = group_duplicates(
        [*ranges, Identity(spans=(Span("other", 0, 2),))]
    )
    assert (second, tail) == (third, inside)
    assert len({first, second, tail, other}) == 4
    assert len(set(group_duplicates([*ranges, Identity(("talk",))]))) == 1


@pytest.mark.slow
def test_duplicate_files_do_not_change_weights_or_test_split(tmp_path):
    for directory in ("once", "twice"):
        write_takes(tmp_path / directory, SIGNS, seeds=range(8))
    for path in list((tmp_path / "twice").rglob("*.npz")):
        Keypoints.from_arrays(np.load(path)).save(copy := path.with_stem(f"{path.stem} copy"))
        np.savez_compressed(copy, **dict(np.load(copy)))
    runs = [
        slr_core.train(
            tmp_path / name, make_quick_pose_recipe(**ONE_EPOCH), out=tmp_path / f"run-{name}"
        )
        for name in ("once", "twice")
    ]
    assert have_same_weights(runs[0].folder, runs[1].folder)
    assert get_scored_ids(runs[0].folder, runs[0].data) == get_scored_ids(
        runs[1].folder, runs[1].data
    )


@pytest.mark.slow
def test_renamed_copies_keep_split_and_signer_familiarity(pose_run, tmp_path):
    for index, path in enumerate(sorted(pose_run.data.rglob("*.npz"))):
        (copy := tmp_path / path.parent.relative_to(pose_run.data).as_posix().upper()).mkdir(
            parents=True, exist_ok=True
        )
        np.save(
            copy / f"x{index}.npy", Keypoints.from_arrays(np.load(path)).select(MEDIAPIPE).round(3)
        )
    scores = evaluate(pose_run.recognizer, tmp_path)
    assert (len(scores.outcomes), scores.signers) == (12, "new")
    assert evaluate(pose_run.recognizer, tmp_path, split="train").signers == "shared"


def test_matching_clip_id_alone_does_not_exclude_clip(pose_run, tmp_path):
    taught = slr_core.teach(write_takes(tmp_path / "ana", SIGNS), pose_run.recognizer)
    for label, sign in SIGNS.items():
        generate_take(*sign, seed=2).save(tmp_path / "ivo" / label / "1.npz")
    assert get_scored_ids(taught, tmp_path / "ivo") == ["go/1", "hello/1", "rain/1"]


def test_moved_prepared_files_keep_source_identity(pose_run, tmp_path):
    """Extracted features may have different fingerprints from their source, such as a video."""
    clips = write_takes(tmp_path / "clips", SIGNS)
    taught = slr_core.teach(clips, pose_run.recognizer)
    slr_core.prepare(clips, "pose", out=tmp_path / "points")
    for index, path in enumerate(sorted((tmp_path / "points").rglob("*.npz"))):
        (moved := tmp_path / "moved" / path.parent.name).mkdir(parents=True)
        np.savez(
            moved / "a.npz", **{**np.load(path), "points": generate_take(seed=50 + index).points}
        )
    with pytest.raises(DataError, match="no test clips"):
        evaluate(taught, tmp_path / "moved")


@pytest.mark.slow
def test_shifted_ranges_keep_their_split(tmp_path):
    takes = [generate_take(*sign, seed=seed) for seed in range(7) for sign in SIGNS.values()]
    Keypoints(np.concatenate([keypoints.points for keypoints in takes]), JOINTS, fps=25).save(
        tmp_path / "talk.npz"
    )
    ends = np.cumsum([0, *map(len, takes)]) / 25
    for name, shift in (("a", 0), ("b", 0.001), ("c", 0.1)):
        rows = (
            f"talk.npz,{[*SIGNS][index % 3]},{ends[index] + shift},{ends[index + 1]}"
            for index in range(21)
        )
        (tmp_path / f"{name}.csv").write_text("\n".join(["path,label,start,end", *rows]))
    run = slr_core.train(
        tmp_path / "a.csv", make_quick_pose_recipe(**ONE_EPOCH), out=tmp_path / "run"
    )
    assert [len(get_scored_ids(run.recognizer, tmp_path / f"{name}.csv")) for name in "abc"] == [
        3,
        3,
        3,
    ]


@pytest.mark.parametrize(
    ("signer", "expected"),
    [
        (Signer("2", "WLASL"), "shared"),
        (Signer("3", "WLASL"), "new"),
        (Signer("2", "./mine"), "new"),
        (Signer("2", "LSA64"), "new"),
        (Signer("Ana", "./other"), "shared"),
        (Signer("p7", "./mine"), "shared"),
        (Signer("p7", "./other"), "unknown"),
        (Signer(None, "./mine"), "unknown"),
    ],
)
def test_classify_signers_scopes_ids_by_dataset(signer, expected):
    training_signers = [Signer("2", "WLASL"), Signer("ana", "./mine"), Signer("p7", "./mine")]
    assert classify_signers([signer], training_signers) == {signer: expected}


def test_legacy_model_matches_clips_by_id(tmp_path):
    stored = Recognizer.load(Path(__file__).parent / "stored_models/format-2-fused")
    for split_name in ("train", "test"):
        name = next(record.id for record in stored.card.clips if record.part == split_name)
        generate_take(seed=len(split_name)).save(tmp_path / f"{name}.npz")
    pattern = slr_core.DataSource(tmp_path, pattern="{signer}/{sign}/*")
    assert get_scored_ids(stored, pattern) == [name]


def test_legacy_id_match_strips_only_join_prefix(tmp_path):
    stored = Recognizer.load(Path(__file__).parent / "stored_models/format-2-fused")
    name = next(record.id for record in stored.card.clips if record.part == "train")
    clips = [Clip(f"2027/{name}", tmp_path, digest="new"), Clip(name, tmp_path, digest="new")]
    assert stored.card.find_splits(clips) == [None, "train"]
    joined = harmonize_datasets([slr_core.Dataset((clip,)) for clip in clips], ["a", "b"])
    assert stored.card.find_splits([dataset.clips[0] for dataset in joined]) == [None, "train"]


@pytest.mark.slow
def test_joined_datasets_share_labels_and_holdout_but_not_ids_or_options(tmp_path):
    write_takes(tmp_path / "a/train", SIGNS, seeds=range(3))
    write_takes(tmp_path / "a/val", SIGNS, seeds=[3])
    write_takes(tmp_path / "a/test", SIGNS, seeds=[4])
    for split_name, seeds in (("train", (4, 5)), ("val", (6,)), ("test", (7,))):
        for seed in seeds:
            (directory := tmp_path / "b" / split_name / "Hello").mkdir(parents=True, exist_ok=True)
            np.save(
                directory / f"{seed}.npy", generate_take(seed=seed).select(MEDIAPIPE) / (2, 1, 2)
            )
    datasets = tmp_path / "a", tmp_path / "b"
    result = run_slr(
        "train",
        *datasets,
        "--plugin=pose",
        "--epochs=1",
        f"--set={datasets[1]}:input.aspect=2",
        "--out",
        tmp_path / "run",
    )
    assert "Left out 1 copy of another clip: b/train/Hello/4." in result.stderr
    model = Recognizer.load(tmp_path / "run")
    assert (model.labels, model.members[0].recipe.input.aspect) == (sorted(SIGNS), 1)
    (outcome,) = evaluate(model, datasets[1]).outcomes
    assert outcome.probability == pytest.approx(
        model.predict(generate_take(seed=7)).probability, abs=1e-4
    )


def test_public_clip_id_matches_regardless_of_content(pose_run, tmp_path):
    def build_dataset(directory, seed, public_name):
        clips = (
            Clip(path.parent.name, path, path.parent.name)
            for path in write_takes(tmp_path / directory, SIGNS, [seed]).rglob("*.npz")
        )
        return slr_core.Dataset(tuple(clips), public_name=public_name)

    taught = slr_core.teach(build_dataset("a", 1, "Public"), pose_run.recognizer)
    assert evaluate(taught, build_dataset("b", 2, "Public"), split="all").already_seen == 3
    assert evaluate(taught, build_dataset("b", 2, "Other"), split="all").already_seen == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lsa64-hands", "lsa64-videos"])
def test_real_takes_by_one_signer_are_not_duplicates(real_data, name):
    problems = slr_core.inspect(real_data / name).problems
    assert not [problem for problem in problems if problem.message.startswith("Copies")]


@pytest.mark.slow
@pytest.mark.parametrize("position_noise", [0, 0.005, 0.02])
def test_inspect_distinguishes_static_takes_from_copies(tmp_path, position_noise):
    random = np.random.default_rng(0)
    for shape, index in product(("flat", "point"), range(30)):
        hand = generate_take("wave", shape, index).select(JOINTS[-21:])[15]
        position = 0.5 + random.normal(0, position_noise, 3)
        points = hand - hand[0] + position + random.normal(0, 0.001, (20, 21, 3))
        Keypoints(points).save(tmp_path / shape / f"{index}.npz")
    Keypoints(points[1:].round(3)).save(tmp_path / "point/copy.npz")
    assert find_duplicate_ids(tmp_path) == [["point/29", "point/copy"]]


def test_prepare_preserves_split_settings(tmp_path):
    paths = write_takes(tmp_path / "clips", SIGNS).rglob("*.npz")
    clips = tuple(Clip(path.parent.name, path, path.parent.name) for path in paths)
    slr_core.prepare(slr_core.Dataset(clips, held_out=0.2, min_clips=5), "pose", out=tmp_path / "a")
    copy = slr_core.inspect(tmp_path / "a").dataset
    assert (copy.held_out, copy.min_clips) == (0.2, 5)


def augment_keypoints(path, seed):
    """Return the clip at `path`, rotated by 0.12 radians and with noise."""
    points = Keypoints.from_arrays(np.load(path)).points.copy()
    cosine, sine = np.cos(0.12), np.sin(0.12)
    points[..., :2] = (points[..., :2] - 0.5) @ np.array([[cosine, sine], [-sine, cosine]]) + 0.5
    return Keypoints(points + np.random.default_rng(seed).normal(0, 0.004, points.shape), JOINTS)


@pytest.mark.slow
def test_evaluate_excludes_augmented_training_clips(pose_run, tmp_path):
    data = shutil.copytree(pose_run.data, tmp_path / "data")
    records = pose_run.recognizer.card.clips
    for seed, record in enumerate([record for record in records if record.part == "train"][:6]):
        augment_keypoints(data / f"{record.id}.npz", seed).save(data / f"{record.id}-copy.npz")
    assert get_scored_ids(pose_run.folder, data) == sorted(
        item.id for item in records if item.part == "test"
    )
    caveats = " ".join(evaluate(pose_run.folder, data).caveats())
    assert "Left out 6: the model trained or validated on" in caveats


def test_evaluate_keeps_recorded_test_clip_similar_to_training_clip(pose_run, tmp_path):
    write_takes(tmp_path / "data/train", SIGNS, seeds=[80])
    augment_keypoints(tmp_path / "data/train/go/80.npz", 0).save(tmp_path / "data/test/go/1.npz")
    slr_core.teach(tmp_path / "data", pose_run.folder, out=tmp_path / "model")
    assert get_scored_ids(tmp_path / "model", tmp_path / "data") == ["test/go/1"]
