"""Train a base model without the signs that the few-shot benchmarks teach it.

    python benchmarks/holdout_base.py --out DIRECTORY

Two networks of the dictionary preset are trained on asl2000's data, with 400 signs of WLASL2000
and three folds of 20 signs of WLASL100 held out. The model is written to DIRECTORY/base.
"""

import argparse
import random
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path

import slr_core
from measure import get_data_directory, load_wlasl100_keypoints
from slr_core import Clip, Dataset, Recipe, Recognizer
from slr_core.datasets.discovery import load_dataset
from slr_core.utils.grouping import group_by
from slr_keypoints.options import PoseOptions
from slr_keypoints.reader import PoseReader
from slr_pose import Keypoints

HELD_OUT_SIGN_COUNT, FOLD_SIZE = 400, 20
FOLDS = range(3)


@cache
def load_npz_dataset(name: str) -> Dataset:
    """Load the .npz keypoint dataset `name`, without the clips whose files are missing."""
    dataset = load_dataset(get_data_directory() / name, lambda path: path.suffix == ".npz")
    return replace(dataset, clips=tuple(clip for clip in dataset.clips if clip.digest))


def read_keypoints(clip: Clip) -> Keypoints:
    return Keypoints.from_arrays(PoseReader(PoseOptions()).read(clip))


def load_wlasl2000() -> Dataset:
    return load_npz_dataset("wlasl2000-keypoints/nslt_2000.json")


def select_held_out_signs() -> list[str]:
    """Return a fixed random sample of the WLASL2000 signs that are not in WLASL100."""
    candidates = sorted(set(load_wlasl2000().labels) - set(load_wlasl100_keypoints().labels))
    return random.Random(0).sample(candidates, HELD_OUT_SIGN_COUNT)


def sample_one_shot_episode(seed: int) -> tuple[list[Clip], list[Clip]]:
    """Return one example of each held-out sign, and the queries: their non-duplicate clips."""
    clips_by_label = group_by(load_wlasl2000().clips, lambda clip: clip.label)
    signs, rng = select_held_out_signs(), random.Random(seed)
    examples = [replace(rng.choice(clips_by_label[sign]), split=None) for sign in signs]
    example_digests = {clip.digest for clip in examples}
    candidates = (clip for sign in signs for clip in clips_by_label[sign])
    return examples, [clip for clip in candidates if clip.digest not in example_digests]


def select_fold_signs(fold: int) -> list[str]:
    labels = load_wlasl100_keypoints().labels
    return random.Random(0).sample(labels, len(labels))[FOLD_SIZE * fold :][:FOLD_SIZE]


def exclude_signs(signs: Collection[str]) -> list[Dataset]:
    """Return asl2000's datasets without `signs`, nor their duplicates under other labels."""
    datasets = [load_wlasl2000(), load_wlasl100_keypoints()]
    excluded = (clip for dataset in datasets for clip in dataset.clips if clip.label in signs)
    keys = {key for clip in excluded for key in (clip.id, clip.digest)}
    return [
        replace(
            dataset,
            clips=tuple(clip for clip in dataset.clips if not keys & {clip.id, clip.digest}),
        )
        for dataset in datasets
    ]


@cache
def load_or_train_base(output_directory: Path) -> Recognizer:
    """Return the model in `output_directory`/base, training it first if it does not exist."""
    if ((model_directory := output_directory / "base") / "config.json").exists():
        return Recognizer.load(model_directory)
    recipe = Recipe.resolve("pose", preset="dictionary", overrides={"train.members": 2})
    fold_signs = (sign for fold in FOLDS for sign in select_fold_signs(fold))
    datasets = exclude_signs({*select_held_out_signs(), *fold_signs})
    return slr_core.train([*datasets], recipe, out=model_directory, resume=True).recognizer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    print(load_or_train_base(parser.parse_args().out).card.metrics["val"])
