"""Measure duplicate detection: false positives, recall on augmented copies, and CPU time.

SLR_TEST_DATA=DATA python benchmarks/duplicates.py [keypoints] [videos] [cost]
"""

import base64
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from measure import get_data_directory, measure_seconds
from slr_core import Clip, Dataset, Recipe
from slr_core.clips.video_fingerprints import DECODED_SIDE, MAX_FPS, compute_video_identity
from slr_core.datasets.discovery import list_dataset
from slr_core.datasets.duplicates import group_duplicates, group_related, match_related
from slr_core.datasets.splits import split_datasets
from slr_core.datasets.synonyms import find_synonyms
from slr_core.media.identity import Identity
from slr_core.media.video import Video
from slr_core.recipes.factories import build_reader
from slr_core.utils.grouping import group_by
from slr_keypoints.skeleton import MIRROR_INDICES
from slr_pose import JOINTS, Keypoints

type Array = NDArray[Any]

READER = build_reader(Recipe.resolve("pose"))
KEYPOINT_SETS = (
    "lsa64-keypoints",
    "wlasl100-keypoints",
    "include50-keypoints",
    "lsa64-hands",
    "wlasl2000-keypoints/nslt_2000.json",
)
SAMPLE_COUNT = 200  # clips of each set that are copied or augmented
MAX_ANGLE, MAX_TRIM = 0.25, 0.1  # radians; fraction of the frames at each end


def list_clips(name: str) -> list[Clip]:
    return [
        clip
        for clip in list_dataset(get_data_directory() / name, READER.accepts).clips
        if clip.digest
    ]


def report_duplicates(name: str, clips: Sequence[Clip]) -> None:
    """Print the duplicates that fingerprints alone detect, and the resulting default split."""
    identities = [clip.identity for clip in clips]
    groups = group_by(range(len(clips)), group_duplicates(identities).__getitem__)
    pairs = [(clips[a], clips[b]) for group in groups.values() for a, b in combinations(group, 2)]
    other_pairs = [
        (first.id, second.id) for first, second in pairs if first.digest != second.digest
    ]
    file_counts = Counter(clip.digest for clip in clips).values()
    related = group_related(identities, [clip.label for clip in clips]).related
    split = split_datasets([Dataset(tuple(clips))])
    print(
        f"{name}: {len(clips)} clips; {len(pairs) - len(other_pairs)} of "
        f"{sum(count * (count - 1) // 2 for count in file_counts)} identical pairs found; "
        f"{len(other_pairs)} other pairs {other_pairs[:5]}; {len(find_synonyms(clips))} synonym "
        f"groups; largest related group {max(Counter(related).values())}; "
        f"{split.format_summary()}, {len(split.duplicates)} excluded",
        flush=True,
    )


def report_matches(name: str, clips: Sequence[Clip], variants: dict[int, Identity]) -> None:
    """Print how many `variants`, given by the index of their original, each level matches."""
    identities = [*(clip.identity for clip in clips), *variants.values()]
    labels = [clips[index].label for index in (*range(len(clips)), *variants)]
    relations = group_related(identities, labels)
    duplicate_count, related_count = (
        sum(groups[index] == groups[len(clips) + row] for row, index in enumerate(variants))
        for groups in (relations.duplicates, relations.related)
    )
    matches = match_related(identities[len(clips) :], identities[: len(clips)])
    matched_count = sum(index in rows for index, rows in zip(variants, matches, strict=True))
    print(
        f"  {name}, of {len(variants)}: {duplicate_count} duplicates, "
        f"{related_count} in the same split, {matched_count} matched against a model",
        flush=True,
    )


def retime_frames(frames: Array, random: np.random.Generator) -> Array:
    """Trim both ends, and stretch time by 0.8 to 1.25."""
    start, end = random.uniform(0, MAX_TRIM, 2) * len(frames)
    frame_count = round((len(frames) - start - end) * random.uniform(0.8, 1.25))
    return frames[np.linspace(start, len(frames) - 1 - end, frame_count).round().astype(int)]


def augment_points(points: Array, random: np.random.Generator) -> Array:
    angle = random.uniform(-MAX_ANGLE, MAX_ANGLE)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    points = points[..., :2] @ rotation * random.uniform(0.85, 1.15) + random.uniform(-0.1, 0.1, 2)
    if random.random() < 0.5:
        points = points[:, MIRROR_INDICES] * (-1, 1) + (1, 0)
    noisy: Array = points + random.normal(0, random.uniform(0.002, 0.006), points.shape)
    return noisy


def augment_frames(frames: Array, random: np.random.Generator) -> Array:
    angle, gain = np.degrees(random.uniform(-MAX_ANGLE, MAX_ANGLE)), random.uniform(0.8, 1)
    left, top, right, bottom = random.uniform(0, 0.08, 4) * DECODED_SIDE
    box = left, top, DECODED_SIDE - right, DECODED_SIDE - bottom
    images = map(Image.fromarray, frames[:, :, :: random.choice([-1, 1])])
    rotated = (image.rotate(angle, Image.Resampling.BILINEAR) for image in images)
    cropped = np.stack([np.asarray(image.resize(image.size, box=box)) for image in rotated])
    darkened: Array = (cropped * np.float32(gain)).astype(np.uint8)
    return darkened


def compute_points_identity(points: Array) -> Identity:
    return READER.compute_identity({"points": points, "joints": np.array(JOINTS)})


def compute_frames_identity(frames: Iterable[Array]) -> Identity:
    """Encode the frames as H.264 at 25 fps, and return that video's identity."""
    with tempfile.TemporaryDirectory() as directory:
        with av.open(path := Path(directory, "clip.mp4"), "w") as container:
            stream = container.add_stream("libx264", 25, {"crf": "23", "preset": "superfast"})
            stream.codec_context.thread_count = 1  # so that equal frames give equal files
            for index, frame in enumerate(frames):
                if index == 0:
                    stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            container.mux(stream.encode())
        return compute_video_identity(Clip.at(path))


def measure_keypoints() -> None:
    for name in KEYPOINT_SETS:
        random, clips, samples = np.random.default_rng(0), list_clips(name), {}
        for index, clip in enumerate(clips):
            arrays = READER.read(clip)
            clips[index] = replace(clip, identity=READER.compute_identity(arrays))
            if index % (len(clips) // SAMPLE_COUNT) == 0 and clips[index].identity != Identity():
                samples[index] = Keypoints.from_arrays(arrays).select(JOINTS)
        report_duplicates(name, clips)
        variants: dict[str, dict[int, Identity]] = {}
        for index, points in samples.items():
            for kind, variant in {
                "rounded, first frame dropped": points[1:].round(3) if len(points) > 1 else points,
                "augmented": augment_points(points, random),
                "augmented and retimed": augment_points(retime_frames(points, random), random),
            }.items():
                variants.setdefault(kind, {})[index] = compute_points_identity(variant)
        for kind, identities in variants.items():
            report_matches(kind, clips, identities)


def measure_videos() -> None:
    random, clips, downscaled_clips = np.random.default_rng(0), list_clips("wlasl100-videos"), []
    variants: dict[str, dict[int, Identity]] = {}
    for index, clip in enumerate(clips):
        clips[index] = replace(clip, identity=compute_video_identity(clip))
        video = Video.open(clip)
        frames = np.stack(list(video.pictures(video.sample(MAX_FPS)[0], DECODED_SIDE)))
        # A third of the height of a 16:9 frame.
        downscaled = np.full((len(frames), 192, 342, 3), 110, np.uint8)
        downscaled[:, 64:128, 139:203] = [np.asarray(Image.fromarray(f).reduce(2)) for f in frames]
        downscaled_clips.append(replace(clip, identity=compute_frames_identity(downscaled)))
        if index % (len(clips) // SAMPLE_COUNT) == 0:
            for kind, variant in {
                "re-encoded at half size, first frame dropped": frames[1:],
                "augmented": augment_frames(frames, random),
                "augmented and retimed": augment_frames(retime_frames(frames, random), random),
            }.items():
                variants.setdefault(kind, {})[index] = compute_frames_identity(variant)
    report_duplicates("wlasl100-videos", clips)
    for kind, identities in variants.items():
        report_matches(kind, clips, identities)
    report_duplicates("wlasl100-videos, downscaled", downscaled_clips)


def measure_cost() -> None:
    random = np.random.default_rng(0)

    def generate_fingerprints(count: int, byte_count: int) -> tuple[str, ...]:
        return tuple(base64.b64encode(random.bytes(byte_count)).decode() for _ in range(count))

    def time_grouping(clip_count: int) -> float:
        identities = [
            Identity(
                precise_fingerprints=generate_fingerprints(2, 32),
                invariant_fingerprints=generate_fingerprints(1, 128),
            )
            for _ in range(clip_count)
        ]
        labels = [str(index % 100) for index in range(clip_count)]
        return measure_seconds(lambda: group_related(identities, labels), time.process_time)

    for clip_count in (5_000, 50_000):
        print(f"Grouping {clip_count} clips: {time_grouping(clip_count):.2f} s of CPU time")


if __name__ == "__main__":
    measurements = {"keypoints": measure_keypoints, "videos": measure_videos, "cost": measure_cost}
    for measurement_name in sys.argv[1:] or measurements:
        measurements[measurement_name]()
