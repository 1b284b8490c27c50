"""Measure the recall, false discovery rate and speed of `spot`.

python benchmarks/spotting.py [BENCHMARK]... [--model MODEL] [--test]

joined   Each signer's WLASL100 clips, normalised to one body and concatenated with linear
         transitions. A spot is correct if it has a clip's label and its midpoint lies in that
         clip. A second spot in the same clip is a false positive.
taught   The same, for 20 signs that --model is taught from three clips each.
talking  Spots per minute on people who do not sign. --test uses the second pair of speakers.
fluent   Trained on two signers' ELAN files, and evaluated on the third signer's.
hour     `spot` and two runs of `find` as commands, on an hour of concatenated clips.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

import slr_core
from measure import get_data_directory, load_wlasl100_keypoints
from slr_core import Clip, Recognizer
from slr_core.datasets.discovery import load_dataset
from slr_core.utils.grouping import group_by
from slr_keypoints.skeleton import HAND_SLICE, REST_HEIGHT, SHOULDERS
from slr_pose import JOINTS, Keypoints

FPS, TRANSITION_FRAMES = 25, 6
CHEST_HEIGHT = 0.6  # shoulder widths below the neck
TAUGHT_SIGN_COUNT = 20
FLUENT_SIGNERS = {"val": "ber-54", "test": "ber-36"}
PEAK_MEMORY_SCRIPT = (
    "import atexit, pathlib, re; status = pathlib.Path('/proc/self/status');"
    "atexit.register(lambda: print(re.search('VmHWM.*', status.read_text())[0]));"
    "import slr_cli.__main__"
)


def load_normalized_points(clip: Clip) -> np.ndarray:
    """Return the points of `clip`, centred on the neck and in units of shoulder width."""
    points = Keypoints(np.load(clip.path)).select(JOINTS)
    left, right = np.nanmedian(points[:, SHOULDERS], 0)
    normalized: np.ndarray = (points - (left + right) / 2) / np.linalg.norm((left - right)[:2])
    return normalized


def trim_rest_frames(points: np.ndarray) -> np.ndarray:
    """Trim `points` to the frames in which a hand is above the chest or near its peak height."""
    heights = np.nan_to_num(points[:, HAND_SLICE, 1], nan=REST_HEIGHT).min(1)
    raised_frames = np.flatnonzero(heights <= max(CHEST_HEIGHT, heights.min() + 0.3))
    return points[raised_frames[0] : raised_frames[-1] + 1]


def concatenate_clips(parts: Sequence[np.ndarray]) -> tuple[Keypoints, list[tuple[float, float]]]:
    """Return one recording of all `parts`, and each part's start and end in seconds."""
    frames: list[np.ndarray] = []
    spans = []
    for part in parts:
        if frames:
            frames += list(np.linspace(frames[-1], part[0], TRANSITION_FRAMES + 2)[1:-1])
        spans.append((len(frames) / FPS, (len(frames) + len(part)) / FPS))
        frames += list(part)
    return Keypoints(np.stack(frames) * 0.25 + (0.5, 0.4, 0), JOINTS, fps=FPS), spans


def evaluate_spotting(
    model: Recognizer, signers: Sequence[Sequence[Clip]], *, keep_rest: bool = True
) -> str:
    """Spot in each signer's concatenated clips, and return a summary of the metrics."""
    correct_count = spot_count = sign_count = 0
    duration, start = 0.0, time.perf_counter()
    for clips in signers:
        parts = [load_normalized_points(clip) for clip in clips]
        if not keep_rest:
            parts = [trim_rest_frames(part) for part in parts]
        sequence, spans = concatenate_clips(parts)
        spots = list(slr_core.spot(sequence, model))
        for clip, (clip_start, clip_end) in zip(clips, spans, strict=True):
            correct_count += any(
                spot.label == clip.label and clip_start <= (spot.start + spot.end) / 2 < clip_end
                for spot in spots
            )
        spot_count += len(spots)
        sign_count += len(clips)
        duration += spans[-1][1]
    return (
        f"recall {correct_count / sign_count:.1%} of {sign_count} signs; "
        f"false discovery rate {1 - correct_count / spot_count:.1%} of {spot_count} spots; "
        f"{duration / (time.perf_counter() - start):.0f}x real time"
    )


def group_by_signer(split: str, signs: Container[str] | None = None) -> list[list[Clip]]:
    clips = [clip for clip in load_wlasl100_keypoints().clips if clip.split == split]
    random.Random(0).shuffle(clips)
    clips = [clip for clip in clips if signs is None or clip.label in signs]
    return [group for group in group_by(clips, lambda clip: clip.signer).values() if len(group) > 1]


def measure_concatenated_clips(model: Recognizer, split: str) -> None:
    print("Whole clips:", evaluate_spotting(model, group_by_signer(split)))
    print(
        "With rest frames trimmed:",
        evaluate_spotting(model, group_by_signer(split), keep_rest=False),
    )


def measure_taught_signs(model: Recognizer, split: str) -> None:
    """Teach and spot groups of signs: unseen ones, if `model` lacks enough of WLASL100's."""
    clips_by_label = group_by(chain(*group_by_signer("train")), lambda clip: clip.label)
    unseen = sorted(set(clips_by_label) - set(model.labels))
    signs = unseen if len(unseen) >= TAUGHT_SIGN_COUNT else sorted(clips_by_label)
    for start in range(0, len(signs) - TAUGHT_SIGN_COUNT + 1, TAUGHT_SIGN_COUNT):
        taught_signs = signs[start : start + TAUGHT_SIGN_COUNT]
        examples = (
            replace(clip, file_options=(("input.fps", FPS),))
            for sign in taught_signs
            for clip in clips_by_label[sign][:3]
        )
        taught_model = slr_core.teach(slr_core.Dataset(tuple(examples)), model)
        kind = "unseen" if signs is unseen else "seen"
        print(
            f"{TAUGHT_SIGN_COUNT} {kind} signs taught:",
            evaluate_spotting(taught_model, group_by_signer(split, taught_signs)),
        )


def measure_non_signing(model: Recognizer, split: str) -> None:
    pair = sorted((get_data_directory() / "not-signing/talking").iterdir())[split == "test"]
    recordings = (np.load(path) for path in pair.iterdir())
    minutes = sum(len(arrays["points"]) / arrays["fps"] for arrays in recordings) / 60
    spots = slr_core.spot_all([pair], model).spots
    print(f"Talking: {len(spots) / minutes:.2f} spots per minute, over {minutes:.0f} minutes")


def measure_continuous_signing(_: Recognizer, split: str) -> None:
    corpus, tiers = get_data_directory() / "dgs-continuous", ("Lexem_Gebärde_?_A",)
    dataset = load_dataset(
        slr_core.DataSource(corpus, tiers=tiers), lambda path: path.suffix == ".npz"
    )
    training_clips = tuple(clip for clip in dataset.clips if clip.signer != FLUENT_SIGNERS[split])
    recordings = sorted(
        {clip.path for clip in dataset.clips} - {clip.path for clip in training_clips}
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        model = slr_core.train(
            replace(dataset, clips=training_clips), "pose", out=temporary_directory
        ).recognizer
    for threshold in (None, 0.3):
        result = slr_core.spot_all(
            recordings, model, threshold=threshold, truth=corpus, tiers=tiers
        )
        assert result.scores is not None
        print(
            f"Fluent, {len(model.labels)} signs, threshold {threshold}: {result.scores.to_json()}"
        )


def build_long_recording(duration: int) -> Keypoints:
    """Return up to `duration` seconds of WLASL100's clips_by_label clips, concatenated."""
    recording, _ = concatenate_clips(
        [load_normalized_points(clip) for clip in chain(*group_by_signer("train"))]
    )
    return Keypoints(recording.points[: duration * FPS], JOINTS, fps=FPS)


def measure_long_recording(model: Recognizer, split: str) -> None:
    query = group_by_signer("train")[0][0]
    with tempfile.TemporaryDirectory() as temporary_directory:
        build_long_recording(3600).save(path := Path(temporary_directory, "hour.npz"))
        model.save(model_directory := Path(temporary_directory, "model"))
        find_arguments = ["find", query.path, "--in", path]
        for name, command_arguments in (
            ("spot", ["spot", path, "--model", model_directory]),
            ("first find", find_arguments),
            ("second find", find_arguments),
        ):
            start = time.perf_counter()
            command = [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *map(str, command_arguments)]
            process = subprocess.run(
                command,
                capture_output=True,
                text=True,
                check=True,
                env=os.environ | {"SLR_CACHE": temporary_directory},
            )
            print(f"{name}: {time.perf_counter() - start:.1f} s, {process.stdout.splitlines()[-1]}")


if __name__ == "__main__":
    benchmarks = {
        "joined": measure_concatenated_clips,
        "taught": measure_taught_signs,
        "talking": measure_non_signing,
        "fluent": measure_continuous_signing,
        "hour": measure_long_recording,
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=["joined", "talking"])
    parser.add_argument("--model", default=slr_core.DEFAULT_MODEL)
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.benchmarks:
        benchmarks[name](Recognizer.load(arguments.model), "test" if arguments.test else "val")
