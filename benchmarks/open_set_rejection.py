"""Measure a model's false-accept rate on clips that show none of its signs.

    python benchmarks/open_set_rejection.py [--trained MODEL...] [--bases MODEL...] [--test]

A trained model is evaluated on WLASL100's signs. A base model is taught 1, 10 and 400 of the signs
that holdout_base.py excludes, from one clip each. Acceptance rates are printed at two thresholds:
the fitted one, and the one that accepts 90% of the correct predictions. Without --test, it uses the
tuning data: the validation split, one pair of speakers and half of the everyday videos.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from holdout_base import (
    load_npz_dataset,
    load_wlasl2000,
    read_keypoints,
    sample_one_shot_episode,
    select_held_out_signs,
)
from measure import get_data_directory, load_wlasl100_keypoints
from slr_core import Clip, ClipError, Recognizer
from slr_core.few_shot.examples import (
    build_recognizer_from_examples,
    compute_augmentation_count,
    embed_examples,
)
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Encoding
from slr_core.utils.results import drop_errors
from slr_keypoints.skeleton import HAND_ROOTS, HAND_SLICE, REST_HEIGHT, SHOULDERS, WRISTS
from slr_pose import JOINTS, Keypoints

WINDOW_FRAMES = 30  # two seconds of the talking recordings
MAX_IMPOSTOR_COUNT = 600
RNG = np.random.default_rng(0)


@dataclass
class EncodedClips:
    """A base model's encodings of some clips, which many heads can score with no forward pass."""

    encodings: list[Encoding]
    is_usable: Array
    """(clips,). An unusable clip gets probabilities of 0, so it counts as rejected."""

    @classmethod
    def from_clips(cls, base: Recognizer, clips: Sequence[object]) -> EncodedClips:
        def encode_batches(batches: list[Array]) -> Iterator[tuple[Encoding, ...]]:
            return zip(*base.ensemble.encode_batches(batches), strict=True)

        results = list(base.run_inference(clips, encode_batches))
        rows = [result.value for result in drop_errors(results)]
        is_usable = np.array([not isinstance(result, ClipError) for result in results], bool)
        return cls([Encoding.concatenate(column) for column in zip(*rows, strict=True)], is_usable)

    def compute_probabilities(self, model: Recognizer) -> Array:
        """Return (clips, labels) probabilities under a `model` that has the base's networks."""
        probabilities = np.zeros((len(self.is_usable), len(model.labels)), np.float32)
        if self.encodings:
            output = model.ensemble.score_encodings(self.encodings)
            probabilities[self.is_usable] = model.ensemble.compute_probabilities(output)
        return probabilities


def compute_shoulder_width(points: Array) -> float:
    return float(np.nanmedian(np.abs(np.diff(points[:, SHOULDERS, 0]))))


def extract_talking_windows(use_test_split: bool) -> Iterator[Keypoints]:
    """Yield the windows of the talking recordings in which a hand is raised in most frames."""
    directory = sorted((get_data_directory() / "not-signing/talking").iterdir())[use_test_split]
    for recording in (read_keypoints(Clip.at(path)) for path in sorted(directory.iterdir())):
        points = recording.select(JOINTS)
        rest_y = np.nanmedian(points[:, SHOULDERS, 1])
        rest_y += REST_HEIGHT * compute_shoulder_width(points) * recording.aspect
        for start in range(0, len(points) - WINDOW_FRAMES + 1, WINDOW_FRAMES):
            window = points[start : start + WINDOW_FRAMES]
            if (window[:, HAND_SLICE, 1] < rest_y).any(1).mean() > 0.5:
                yield Keypoints(window, JOINTS, size=recording.size)


@cache
def load_real_negatives(use_test_split: bool) -> dict[str, list[object]]:
    """Return recorded clips that show none of the model's signs, by kind."""
    directories = sorted((get_data_directory() / "not-signing/everyday").iterdir())[
        use_test_split::2
    ]
    split, clips = "test" if use_test_split else "val", load_wlasl2000().clips
    # asl100 has WLASL300's words as signs or as negatives, so they would bias the result.
    wlasl300 = load_npz_dataset("wlasl2000-keypoints/nslt_300.json")
    seen_labels = {*wlasl300.labels, *select_held_out_signs()}
    seen_digests = {clip.digest for clip in clips if clip.label in seen_labels}
    impostors = [clip for clip in clips if clip.split == split and clip.digest not in seen_digests]
    return {
        "talking": [*extract_talking_windows(use_test_split)],
        "everyday": [path for directory in directories for path in sorted(directory.iterdir())],
        "impostors": [*random.Random(0).sample(impostors, min(len(impostors), MAX_IMPOSTOR_COUNT))],
    }


def synthesize_negatives(clips: Sequence[Clip]) -> dict[str, list[object]]:
    """Return a corrupted version of each of `clips`, for each kind of corruption."""
    negatives: defaultdict[str, list[object]] = defaultdict(list)
    for keypoints in map(read_keypoints, clips):
        points = keypoints.select(JOINTS)
        hand_frames = np.flatnonzero(np.isfinite(points[:, HAND_ROOTS, 0]).any(1))
        width, displaced, noise = compute_shoulder_width(points), points.copy(), points.copy()
        displaced[:, [*WRISTS, *range(len(JOINTS))[HAND_SLICE]], 0] += width
        noise[:, HAND_SLICE] = np.nanmean(points[:, SHOULDERS], (0, 1)) + width * (
            RNG.uniform(-1, 1, (len(points), 1, 3)) + RNG.normal(0, 0.1, (len(points), 42, 3))
        )
        frozen = points[[hand_frames[len(hand_frames) // 2]] * WINDOW_FRAMES]
        corruptions: dict[str, Array] = {
            "frozen": frozen + RNG.normal(0, 0.005 * width, frozen.shape),
            "noise": noise,
            "reversed": points[::-1],
            "displaced": displaced,
        }
        for kind, corrupted in corruptions.items():
            negatives[kind].append(Keypoints(corrupted, JOINTS, size=keypoints.size))
    return dict(negatives)


def compute_confidence_by_kind(
    model: Recognizer,
    queries: EncodedClips,
    targets: Sequence[str],
    negatives: dict[str, EncodedClips],
    synthetic_mask: Array,
) -> dict[str, Array]:
    """Return the confidences of correct predictions, incorrect ones and each kind of negative.

    Args:
        model: The model to evaluate.
        queries: Clips of signs. Those whose label `model` lacks are ignored.
        targets: The label of each query.
        negatives: The real and the synthetic negatives, by kind.
        synthetic_mask: Selects the synthetic negatives that derive from the model's signs.
    """
    ensemble, labels = model.ensemble, set(model.labels)
    probabilities = queries.compute_probabilities(model)
    rows = [index for index, label in enumerate(targets) if label in labels]
    top_signs = [ensemble.rank_signs(probabilities[row], 1).signs[0] for row in rows]
    pairs = zip(rows, top_signs, strict=True)
    is_correct = np.array([targets[row] in (top.label, *top.synonyms) for row, top in pairs], bool)
    confidence = ensemble.compute_confidence(probabilities[rows])
    confidences = {"correct": confidence[is_correct], "incorrect": confidence[~is_correct]}
    for kind, encoded in negatives.items():
        confidences[kind] = ensemble.compute_confidence(encoded.compute_probabilities(model))
        if kind not in load_real_negatives(arguments.test):
            confidences[kind] = confidences[kind][synthetic_mask]
    return confidences


def print_acceptance_rates(name: str, episodes: Sequence[dict[str, Array]]) -> None:
    pooled = {kind: np.concatenate([episode[kind] for episode in episodes]) for kind in episodes[0]}
    pooled = {kind: values for kind, values in pooled.items() if len(values)}
    counts = (f"{kind} {len(values)}" for kind, values in pooled.items())
    print(f"{name}. Clips: {', '.join(counts)}")
    for title, threshold in (("fitted", 0.5), ("90%", np.quantile(pooled["correct"], 0.1))):
        rates = (f"{kind} {(values >= threshold).mean():.1%}" for kind, values in pooled.items())
        print(f"  {title}: {', '.join(rates)}", flush=True)


def encode_negatives(base: Recognizer, source_clips: Sequence[Clip]) -> dict[str, EncodedClips]:
    """Encode the real negatives, and synthetic ones that derive from `source_clips`."""
    negatives = load_real_negatives(arguments.test) | synthesize_negatives(source_clips)
    return {kind: EncodedClips.from_clips(base, clips) for kind, clips in negatives.items()}


def evaluate_trained_model(name: str) -> None:
    model, split = Recognizer.load(name), "test" if arguments.test else "val"
    clips = [clip for clip in load_wlasl100_keypoints().clips if clip.split == split]
    clips = [clip for clip in clips if clip.label in model.labels]
    queries, targets = EncodedClips.from_clips(model, clips), [clip.label for clip in clips]
    confidences = compute_confidence_by_kind(
        model, queries, targets, encode_negatives(model, clips), np.ones(len(clips), bool)
    )
    print_acceptance_rates(name, [confidences])


def evaluate_base_model(name: str) -> None:
    base = Recognizer.load(name)
    clips, query_clips = sample_one_shot_episode(seed=arguments.test)
    examples = list(
        drop_errors(embed_examples(base, clips, compute_augmentation_count(len(clips))))
    )
    source_clips = list({clip.label: clip for clip in query_clips}.values())
    queries = EncodedClips.from_clips(base, query_clips)
    targets, negatives = [clip.label for clip in query_clips], encode_negatives(base, source_clips)
    for sign_count in (1, 10, 400):
        episodes = []
        for start in range(0, min(len(examples), 100 * sign_count), sign_count):
            model = build_recognizer_from_examples(base, examples[start : start + sign_count])
            mask = np.array([clip.label in model.labels for clip in source_clips])
            episodes.append(compute_confidence_by_kind(model, queries, targets, negatives, mask))
        print_acceptance_rates(f"{sign_count} taught from {name}", episodes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--trained", nargs="*", default=["asl100"])
    parser.add_argument("--bases", nargs="*", default=[])
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    for model_name in arguments.trained:
        evaluate_trained_model(model_name)
    for model_name in arguments.bases:
        evaluate_base_model(model_name)
