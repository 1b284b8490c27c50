"""Measure few-shot accuracy, and the speed of a model with many taught signs.

    python benchmarks/teaching.py NAME... --out DIRECTORY [--draws 4] [--test]

    folds    60 of WLASL100's signs, 20 at a time, evaluated on signers other than the examples'
    new      400 signs of WLASL2000 from one clip each, evaluated on their other clips
    include  INCLUDE-50 from one example each, taught to asl2000
    speed    5,000 taught signs

The first two use the model of holdout_base.py, which is trained into DIRECTORY if it is missing.
"""

import argparse
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median

import numpy as np

import holdout_base
import slr_core
from measure import load_wlasl100_keypoints, measure_seconds
from slr_core import Clip, Dataset, Recognizer
from slr_core.evaluation.metrics import Outcome
from slr_core.few_shot.examples import Example, build_recognizer_from_examples, embed_examples
from slr_core.inference.backend import Encoding
from slr_core.utils.results import drop_errors

type Results = defaultdict[str, list[bool]]


def sample_examples(
    clips: Sequence[Clip], signs: Sequence[str], shot_count: int, rng: random.Random
) -> Dataset:
    """Return up to `shot_count` random training clips of each of `signs`."""
    training_clips = [clip for clip in clips if clip.split == "train"]
    pools = ([clip for clip in training_clips if clip.label == sign] for sign in signs)
    return Dataset(
        tuple(clip for pool in pools for clip in rng.sample(pool, min(shot_count, len(pool))))
    )


def compute_outcomes(model: Recognizer, clips: Sequence[Clip]) -> list[Outcome]:
    return [
        Outcome.from_prediction(*pair, model)
        for pair in zip(clips, model.probabilities(clips), strict=True)
    ]


def exclude_example_signers(examples: Dataset, clips: Sequence[Clip]) -> list[Clip]:
    """Return the `clips` that share neither label and signer, nor content, with an example."""
    keys = {key for clip in examples.clips for key in ((clip.label, clip.signer), clip.digest)}
    return [clip for clip in clips if not keys & {(clip.label, clip.signer), clip.digest}]


def record_accuracy(results: Results, prefix: str, outcomes: Sequence[Outcome]) -> None:
    for k in (1, 5):
        results[f"{prefix}top-{k}"] += [
            outcome.rank is not None and outcome.rank <= k for outcome in outcomes
        ]


def measure_folds(results: Results) -> None:
    clips, rng = load_wlasl100_keypoints().clips, random.Random(0)
    base = holdout_base.load_or_train_base(arguments.out)
    for fold in holdout_base.FOLDS:
        signs = holdout_base.select_fold_signs(fold)
        queries = [clip for clip in clips if clip.label in signs and clip.split == split]
        for shot_count in (1, 3) * arguments.draws:
            prefix = f"{shot_count}-shot: "
            examples = sample_examples(clips, signs, shot_count, rng)
            model = slr_core.teach(examples, base)
            outcomes = compute_outcomes(model, exclude_example_signers(examples, queries))
            record_accuracy(results, prefix, outcomes)
            # Teach half of the signs, so that the others are unknown to the networks and the head.
            examples = sample_examples(clips, rng.sample(signs, len(signs) // 2), shot_count, rng)
            model = slr_core.teach(examples, base)
            for outcome in compute_outcomes(model, exclude_example_signers(examples, queries)):
                kind = "taught" if outcome.clip.label in examples.labels else "unknown"
                results[f"{prefix}rejection rate, {kind}"].append(not outcome.sure)
                if kind == "taught" and outcome.sure:
                    results[f"{prefix}top-1 when confident"].append(outcome.rank == 1)


def measure_held_out_signs(results: Results) -> None:
    base = holdout_base.load_or_train_base(arguments.out)
    for seed in range(arguments.draws):
        examples, queries = holdout_base.sample_one_shot_episode(seed)
        model = slr_core.teach(Dataset(tuple(examples)), base)
        record_accuracy(results, "", compute_outcomes(model, queries))


def measure_include50(results: Results) -> None:
    dataset, rng = holdout_base.load_npz_dataset("include50-keypoints"), random.Random(0)
    base = Recognizer.load(arguments.model)
    queries = [clip for clip in dataset.clips if clip.split == split]
    for _ in range(arguments.draws):
        model = slr_core.teach(sample_examples(dataset.clips, dataset.labels, 1, rng), base)
        record_accuracy(results, "", compute_outcomes(model, queries))


def measure_speed(_: Results) -> None:
    """Time a model of 250 real clips, each under 20 labels and with noise on its embeddings."""
    base, rng = Recognizer.load(arguments.model), np.random.default_rng(0)
    clips, queries = holdout_base.sample_one_shot_episode(0)

    def add_noise(encoding: Encoding) -> Encoding:
        noise = rng.standard_normal(encoding.views.shape, np.float32)
        return replace(encoding, views=encoding.views + noise)

    real_examples = list(drop_errors(embed_examples(base, clips[:250], 1)))
    examples = [
        Example(Clip(str(index), Path(), f"sign {index}"), [*map(add_noise, real.encodings)], None)
        for index, real in enumerate(real_examples * 20)
    ]
    with tempfile.TemporaryDirectory() as model_directory:
        build_recognizer_from_examples(base, examples).save(model_directory)
        model = Recognizer.load(model_directory)
    keypoints = holdout_base.read_keypoints(queries[0])
    added_examples = Dataset((replace(queries[0], split=None),))
    for name, function, rounds in (
        ("a prediction", lambda: model.predict(keypoints), 50),
        ("adding a sign", lambda: slr_core.teach(added_examples, model, add=True), 3),
    ):
        duration = median(measure_seconds(function, time.process_time) for _ in range(rounds))
        print(f"speed: {name}, {len(model.labels)} signs: {1000 * duration:.1f} ms of CPU time")


if __name__ == "__main__":
    benchmarks = {
        "folds": measure_folds,
        "new": measure_held_out_signs,
        "include": measure_include50,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--model", default="asl2000", help="the base model of include and speed")
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    split = "test" if arguments.test else "val"
    for name in arguments.names:
        results: Results = defaultdict(list)
        benchmarks[name](results)
        for metric, values in sorted(results.items()):
            print(f"{name}: {metric}: {fmean(values):.1%} of {len(values)}", flush=True)
