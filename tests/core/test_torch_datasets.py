import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import slr_core
from helpers import generate_take
from slr_core import torch_datasets
from slr_core.training import sample_store

EXAMPLE = Path(__file__).parents[2] / "examples/own_loop.py"


@pytest.fixture(scope="module")
def datasets(pose_data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sample_store, "MAX_BYTES_IN_MEMORY", 0)
        return torch_datasets(pose_data, "pose")


def test_torch_datasets_match_the_splits_and_inputs_of_train(datasets, pose_run):
    model = pose_run.recognizer
    assignments = [
        (clip.id, split_name) for split_name, item in datasets.items() for clip in item.clips
    ]
    assert assignments == [(clip.id, clip.part) for clip in model.card.clips]
    inputs, targets = next(iter(DataLoader(datasets["test"], batch_size=12)))
    assert inputs.shape[1:] == datasets["test"].input_shape == (16, 55, 4)
    assert [model.labels[index] for index in targets] == [
        clip.label for clip in datasets["test"].clips
    ]
    assert torch.equal(model.members[0].network(inputs).argmax(1), targets)


def test_only_training_items_are_augmented_and_depend_on_the_seed(datasets):
    def get_last_input(split_name, seed):
        torch.manual_seed(seed)
        return datasets[split_name][-1][0]

    assert torch.equal(get_last_input("train", 0), get_last_input("train", 0))
    assert not torch.equal(get_last_input("train", 0), get_last_input("train", 1))
    assert torch.equal(get_last_input("val", 0), get_last_input("val", 1))
    assert len(list(datasets["val"])) == 12


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process")
@pytest.mark.parametrize(("context", "workers"), [("fork", 2), ("spawn", 1)])
def test_data_loader_workers_return_identical_items(datasets, context, workers):
    loader = DataLoader(datasets["val"], 2, num_workers=workers, multiprocessing_context=context)
    inputs = torch.cat([batch for batch, _ in loader])
    assert torch.equal(inputs, torch.stack([item for item, _ in datasets["val"]]))


def test_torch_dataset_pickles_without_its_samples(datasets):
    train = datasets["train"]
    sample_bytes = len(train) * train[0][0].nbytes
    assert len(pickle.dumps(train)) < sample_bytes / 5


def test_torch_datasets_append_test_only_labels_and_list_failures(pose_data, tmp_path):
    shutil.copytree(pose_data / "signer-0", tmp_path / "train")
    generate_take(seed=9).save(tmp_path / "test/absent/a.npz")
    np.savez(tmp_path / "test/absent/b.npz", np.full((9, 75, 3), np.nan))
    test = torch_datasets(tmp_path, "pose")["test"]
    assert (len(test), test[0][1], test.labels[6:]) == (1, 6, ["absent"])
    assert [type(error) for _, error in test.failures] == [slr_core.NoSignError]


def test_torch_datasets_support_video(video_data):
    recipe = slr_core.Recipe.resolve("video", overrides={"input.size": 32, "input.frames": 8})
    train = torch_datasets(video_data / "signer-0", recipe)["train"]
    assert next(iter(DataLoader(train, 2)))[0].shape == (2, *train.input_shape)


@pytest.mark.slow
def test_custom_loop_example_reaches_80_percent_accuracy(pose_data):
    assert runpy.run_path(str(EXAMPLE))["main"](pose_data, epochs=25)["test"] > 0.8
