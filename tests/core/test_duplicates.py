"""Dropping a clip needs near certainty, while a split also keeps augmented copies together."""

import base64
from itertools import product

import numpy as np
import pytest
from PIL import Image

from helpers import encode_video, generate_take
from slr_core import Clip, Dataset
from slr_core.clips.hamming import MAX_EXHAUSTIVE_COUNT, find_near_pairs
from slr_core.clips.video_fingerprints import compute_video_identity
from slr_core.datasets.duplicates import group_duplicates, group_related, match_related
from slr_core.datasets.splits import split_datasets, split_into_folds
from slr_core.datasets.synonyms import find_synonyms
from slr_core.few_shot.negatives import _split_negatives
from slr_core.media.identity import Identity
from slr_keypoints.fingerprints import compute_legacy_fingerprints
from slr_keypoints.identity import compute_identity
from slr_keypoints.skeleton import BODY_SLICE, MIRROR_INDICES
from slr_pose import JOINTS, Keypoints
from slr_video.readers import demo as video_demo

PATHS = ("wave", "drop", "circle")


def compute_points_identity(points):
    return compute_identity(Keypoints(points, JOINTS, checked=True).to_arrays())


def augment_points(points, random, trim_count=2):
    points = points[trim_count : len(points) - trim_count, :, :2]
    frame_count = round(len(points) * random.uniform(0.8, 1.25))
    points = points[np.linspace(0, len(points) - 1, frame_count).round().astype(int)]
    angle = random.uniform(-0.3, 0.3)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    points = points @ rotation * random.uniform(0.8, 1.2) + random.uniform(-0.1, 0.1, 2)
    if random.random() < 0.5:
        points = points[:, MIRROR_INDICES] * (-1, 1) + (1, 0)
    return points + random.normal(0, random.uniform(0.002, 0.006), points.shape)


def build_clips(tmp_path, copy_count, choose_split=lambda take_index, copy_index: None):
    """Return eight takes of each sign, with ids `label/take/copy`. Copy 0 is the original."""
    random, clips = np.random.default_rng(0), []
    for label, take_index, copy_index in product(PATHS, range(8), range(copy_count + 1)):
        points = generate_take(label, seed=take_index).points
        identity = compute_points_identity(augment_points(points, random) if copy_index else points)
        name, split = f"{label}/{take_index}/{copy_index}", choose_split(take_index, copy_index)
        clips.append(Clip(name, tmp_path, label, split=split, digest=name, identity=identity))
    return clips


def get_originals(clips):
    return {clip.id.rpartition("/")[0] for clip in clips}


def encode_bits(bits):
    return base64.b64encode(np.packbits(bits).tobytes()).decode()


def render_video(label, seed):
    return list(video_demo.generate_take(label, 0, video_demo.random.Random(seed)))


@pytest.mark.parametrize("scale", [1, 1 / 3, 1 / 10])
def test_group_duplicates_finds_keypoint_copy_at_any_scale(scale):
    takes = [
        generate_take(path, seed=seed).points * scale + 0.3 for path in PATHS for seed in range(10)
    ]
    groups = group_duplicates(
        [compute_points_identity(points) for points in [*takes, takes[4][1:]]]
    )
    assert (groups[-1], len(set(groups))) == (groups[4], 30)


@pytest.mark.slow
def test_group_duplicates_matches_only_reencoded_video_of_small_signer(tmp_path):
    clips = []
    for label, seed in product(video_demo.PATHS, range(2)):
        padding = (128, 128), (256, 256), (0, 0)
        frames = [np.pad(frame, padding, "edge") for frame in render_video(label, seed)]
        path = encode_video(tmp_path / f"{label}{seed}.mp4", frames)
        identity = compute_video_identity(Clip.at(path))
        clips.append(Clip(path.stem, path, label, identity=identity))
    copy = compute_video_identity(
        Clip.at(encode_video(tmp_path / "copy.avi", frames, codec="mpeg4"))
    )
    groups = group_duplicates([*(clip.identity for clip in clips), copy])
    assert (groups[-1], len(set(groups))) == (groups[-2], 8)
    assert find_synonyms(clips) == []


@pytest.mark.slow
def test_augmented_video_is_related_but_not_duplicate(tmp_path):
    videos = [render_video(label, 0) for label in video_demo.PATHS]
    images = (Image.fromarray(frame[:, ::-1]) for frame in videos[0][1:])
    videos.append([np.asarray(image.rotate(10, Image.Resampling.BILINEAR)) for image in images])
    *stored, query = (
        compute_video_identity(Clip.at(encode_video(tmp_path / f"{index}.mp4", frames)))
        for index, frames in enumerate(videos)
    )
    assert match_related([query], stored) == [[0]]
    assert len(set(group_duplicates([*stored, query]))) == 5


def test_split_keeps_all_augmented_copies_together(tmp_path):
    dataset = Dataset(tuple(build_clips(tmp_path, copy_count=3)))
    for split in (split_datasets([dataset]), *split_into_folds(dataset, 3)):
        train, val, test = (
            get_originals(split.clips_by_split[part]) for part in ("train", "val", "test")
        )
        assert (len(train) + len(val) + len(test), split.duplicates) == (24, [])
        assert train
        assert test


def test_official_split_drops_augmented_test_copies_from_train(tmp_path):
    def choose_split(take_index, copy_index):
        return {(0, 0): "test", (1, 0): "val"}.get((take_index, copy_index), "train")

    split = split_datasets([Dataset(tuple(build_clips(tmp_path, 3, choose_split)))])
    assert [clip.id for clip in split.clips_by_split["test"]] == [f"{label}/0/0" for label in PATHS]
    assert get_originals(split.clips_by_split["train"]).isdisjoint(
        get_originals(split.clips_by_split["test"])
    )


def test_official_split_keeps_similar_takes(tmp_path):
    bits = np.random.default_rng(0).random(1024) < 0.5
    identities = [
        Identity(invariant_fingerprints=(encode_bits(bits ^ (np.arange(1024) < flip_count)),))
        for flip_count in (0, 250)
    ]
    clips = (
        Clip(split, tmp_path, "a", split=split, digest=split, identity=identity)
        for split, identity in zip(("train", "test"), identities, strict=True)
    )
    assert split_datasets([Dataset(tuple(clips))]).duplicates == []
    assert match_related(identities[1:] * 2, identities[:1], strict_indices=[1]) == [[0], []]


def test_restrict_by_base_model_moves_augmented_copies_together(tmp_path):
    split = split_datasets([Dataset(tuple(build_clips(tmp_path, copy_count=2)))])
    base_training_clip = split.clips_by_split["test"][0]
    restricted = split.restrict_by_base_model(
        lambda clips: ["train" if clip is base_training_clip else None for clip in clips]
    )
    assert get_originals([base_training_clip]).isdisjoint(
        get_originals(restricted.clips_by_split["test"])
    )


def test_negative_split_keeps_augmented_copies_together(tmp_path):
    stored_negatives, held_out = _split_negatives(build_clips(tmp_path, copy_count=2))
    assert held_out
    assert get_originals(stored_negatives).isdisjoint(get_originals(held_out))


def test_match_related_finds_augmented_hands_only_clip():
    takes = [generate_take(path).points.copy() for path in PATHS]
    for points in takes:
        points[:, BODY_SLICE] = np.nan
    query = compute_points_identity(
        augment_points(takes[2], np.random.default_rng(0), trim_count=0)
    )
    assert match_related([query], [compute_points_identity(points) for points in takes]) == [[2]]


def test_group_related_does_not_chain_similar_takes():
    random = np.random.default_rng(0)
    steps = [random.permutation(1024) < 250 for _ in range(60)]
    chain = np.logical_xor.accumulate(steps)
    identities = [Identity(invariant_fingerprints=(encode_bits(bits),)) for bits in chain]
    groups = group_related(identities, ["a"] * 60).related
    assert 1 < max(map(groups.count, groups)) <= 10


def test_match_related_accepts_legacy_fingerprints():
    stored = [
        Identity(fingerprints=compute_legacy_fingerprints(generate_take(path).to_arrays()))
        for path in PATHS
    ]
    assert match_related(
        [compute_points_identity(generate_take("drop").points.round(3))], stored
    ) == [[1]]


def test_find_near_pairs_works_above_exhaustive_limit():
    random = np.random.default_rng(0)
    bits = random.random((MAX_EXHAUSTIVE_COUNT + 100, 256)) < 0.5
    bits[1] = bits[0] ^ (random.permutation(256) < 40)
    bits[3] = bits[2] ^ (random.permutation(256) < 49)
    assert find_near_pairs([encode_bits(row) for row in bits], 48) == {(40, 0, 1)}
