"""A training job: fit each ensemble member, calibrate the model, and save it."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from slr_core.datasets.demo import ensure_demo_dataset
from slr_core.datasets.signers import Signer
from slr_core.datasets.source import DatasetLike
from slr_core.datasets.splits import SplitAssignment
from slr_core.datasets.synonyms import find_synonyms, report_synonyms
from slr_core.errors import PluginError
from slr_core.few_shot.negatives import NegativeSet
from slr_core.inference.member import EnsembleMember
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.inference.serialization import compute_weights_digest, write_recognizer
from slr_core.media.clip import SPLIT_NAMES
from slr_core.model_store.leakage_index import ClipRecord
from slr_core.model_store.metadata import EpochRecord, ModelMetadata
from slr_core.plugins.specs import resolve_code
from slr_core.progress import SILENT_PROGRESS, Progress
from slr_core.recipes.factories import build_reader
from slr_core.recipes.recipe import Recipe
from slr_core.torch_backend.devices import select_device
from slr_core.torch_backend.encoder import build_untrained_member
from slr_core.training.calibration import add_prototype_head
from slr_core.training.contract import find_contract_violation
from slr_core.training.data import SplitFunction, TrainingData, build_training_data
from slr_core.training.run_directory import Plan, RunDirectory
from slr_core.training.run_log import RunLog
from slr_core.training.sample_store import SampleStore
from slr_core.training.trainer import Trainer, derive_seed
from slr_core.training.transfer import check_tunable, match_tensors
from slr_core.training.validator import Validator
from slr_core.utils.distributed import DistributedContext, init_distributed


@dataclass(frozen=True)
class TrainingJob:
    """One training run, as one rank executes it."""

    data: TrainingData
    base: Recognizer | None
    seed: int
    device: torch.device
    distributed: DistributedContext
    progress: Progress
    negatives: NegativeSet | None = None
    task: str = "Training"

    def build_plan(self) -> Plan:
        """Return the settings and the data digest that a resumed run must match."""
        clips = [
            (clip.id, clip.label, clip.digest, split_name)
            for split in self.data.splits
            for split_name in SPLIT_NAMES
            for clip in split.clips_by_split[split_name]
        ]
        return {
            "architecture": self.data.planned_recipe.architecture.name,
            **self.data.planned_recipe.values(),
            "seed": self.seed,
            "from": self.base and compute_weights_digest(self.base.members),
            "processes": self.distributed.size,
            "data": hashlib.sha256(repr(clips).encode()).hexdigest()[:16],
        }

    def claim_directory(
        self, out: str | os.PathLike[str] | None, plan: Plan, *, resume: bool
    ) -> RunDirectory:
        """Lock the run directory `out`. With `resume`, it may hold a run with the same `plan`."""
        path, name = None if out is None else Path(out), self.data.planned_recipe.modality.name
        return self.distributed.run_on_main_and_broadcast(
            lambda: RunDirectory.acquire_directory(
                path, name, plan, self.data.resources, resume=resume
            )
        )

    def fit_model(
        self,
        directory: RunDirectory,
        split: SplitAssignment,
        training: SampleStore,
        validation: SampleStore,
        *,
        score_test: bool,
    ) -> Recognizer:
        """Train on `training`, select and calibrate on `validation`, and save to `directory`."""
        if finished := directory.load_finished_model(self.distributed):
            return finished
        validator, model, history = self._fit_members(directory, training, validation)
        metadata, metrics = self.data.metadata, {}
        if validation:
            self.progress.note("Calibrating on validation.")
            model, scores = validator.calibrate_model(model, validation)
            metrics["val"] = scores.summary()
        else:
            self.progress.note("No clips for validation: probabilities are not calibrated.")
            model = validator.fit_threshold_on_training(model, training)
        if score_test and (test := self.data.load_samples(split.clips_by_split["test"], "test")):
            metrics["test"] = validator.compute_scores(model, test, "test").summary()
        if self.negatives:
            metadata = self.negatives.score_held_out(model, metadata, self.progress)
        records = [
            ClipRecord.from_clip(clip, name)
            for name in SPLIT_NAMES
            for clip in split.clips_by_split[name]
        ]
        metadata = metadata.with_fields(metrics=metrics, history=history, clips=records)
        return self._save_model(directory, model, metadata)

    def refit_model(self, directory: RunDirectory, tested: Recognizer) -> Recognizer:
        """Train a new model on every clip, with the metrics and the calibration of `tested`."""
        if finished := directory.load_finished_model(self.distributed):
            return finished
        self.progress.note("Refitting on every clip.")
        samples = self.data.load_samples(self.data.clips, "refit")
        _, model, history = self._fit_members(directory, samples, None)
        members = map(_copy_calibration, model.members, tested.members, strict=True)
        model = replace(model, members=list(members))
        records = [ClipRecord.from_clip(clip, "train") for clip in self.data.clips]
        metadata = tested.card.with_fields(refit=True, history=history, clips=records)
        return self._save_model(directory, model, metadata)

    def _fit_members(
        self, directory: RunDirectory, training: SampleStore, validation: SampleStore | None
    ) -> tuple[Validator, Recognizer, list[EpochRecord]]:
        """Train each member on `training`, select on `validation`, and checkpoint in `directory`.

        Returns:
            A validator, the uncalibrated model, and the epoch history of its last member.
        """
        recipe, labels = self.data.recipe, sorted({clip.label for clip in training.clips})
        signers = {Signer(clip.signer, clip.origin) for clip in training.clips}
        if self.base:
            clips = [*training.clips, *(validation.clips if validation else ())]
            signers.update(self.base.card.index.find_training_signers(clips))
        validator = Validator(labels, signers, self.distributed)
        mirror_pairs = self.data.detect_mirror_pairs(training, labels)
        # Only a custom loss can use auxiliary targets, and it must then apply mixup itself.
        auxiliary_targets = (
            self.data.load_auxiliary_targets(training) if recipe.architecture.loss else None
        )
        members, member_count, log = [], recipe.train.members, RunLog(directory.path)
        for index in range(member_count):
            seed = derive_seed(self.seed, index, 0, 0) if index else self.seed
            member = replace(
                self._initialize_member(len(labels), index, seed),
                mirror_pairs=mirror_pairs,
                weight=1 / member_count,
                training={**recipe.train.model_dump(mode="json"), "seed": seed},
            )
            if index == 0:
                _check_network(member, training, len(labels))
                self.progress.note(f"{_format_network_size(member, training)}, on {self.device}.")
            member.network.to(self.device)
            task = f"{self.task} {index + 1} of {member_count}" if member_count > 1 else self.task
            trainer = Trainer(
                member, validator, training, validation, seed, self.distributed, self.progress, task
            )
            trainer.auxiliary_targets = auxiliary_targets
            if self.distributed.is_main_process:
                trainer.epoch_callback = partial(log.write_epoch, index + 1)
            history = trainer.fit(directory.get_checkpoint_path(index))
            validator.synchronize_member(member)
            members.append(add_prototype_head(member, training, labels))
        model = Recognizer(
            labels,
            members,
            synonyms=find_synonyms(training.clips),
            sign_seconds=self.data.estimate_sign_seconds(training),
        )
        report_synonyms(model.synonyms, self.progress)
        if self.negatives:
            model = self.negatives.add_to_model(model, self.progress)
        return validator, model, history

    def _initialize_member(self, label_count: int, member_index: int, seed: int) -> EnsembleMember:
        torch.manual_seed(derive_seed(seed))
        member = build_untrained_member(self.data.recipe, label_count, self.data.preprocessor)
        match = match_tensors(self.base, member.network, member_index) if self.base else None
        initializer = self.data.recipe.architecture.initialise
        if initializer and (match is None or match.unmatched_names):
            resolve_code(initializer)(member.network)
        if match:
            member.network.load_state_dict(member.network.state_dict() | match.tensors)
            if member_index == 0:
                self.progress.note(match.describe())
        return member

    def _save_model(
        self, directory: RunDirectory, model: Recognizer, metadata: ModelMetadata
    ) -> Recognizer:
        model = replace(model, card=metadata)
        if self.distributed.is_main_process:
            write_recognizer(model, directory.path, self.progress)
            directory.delete_temporary_files(len(model.members))
        return model


@contextmanager
def start_job(
    source: DatasetLike | list[DatasetLike] | None,
    split_function: SplitFunction,
    recipe: Recipe | str | None,
    start_from: Model | None,
    seed: int,
    device_name: str,
    progress: Progress,
) -> Iterator[TrainingJob]:
    """Yield a job that trains `recipe` on `source`, in a forked RNG state. See `train`."""
    base = None if start_from is None else Recognizer.of(start_from)
    if not isinstance(recipe, Recipe):
        recipe = Recipe.resolve(recipe, start_from=base.members[0].recipe if base else None)
    if base:
        check_tunable(base, recipe)
    with init_distributed() as distributed, ExitStack() as resources:
        listing_progress = progress = progress if distributed.is_main_process else SILENT_PROGRESS
        device = select_device(device_name, distributed)
        if device.type == "cuda":
            resources.enter_context(torch.cuda.device(device))
        resources.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        if source is None:
            listing_progress = SILENT_PROGRESS  # the generated data's layout is irrelevant
            source = ensure_demo_dataset(recipe.modality.name, build_reader(recipe))
            progress.note(f"No data given, so training on a small generated set: {source}")
        data = build_training_data(
            source,
            recipe,
            split_function,
            distributed=distributed,
            resources=resources,
            progress=progress,
            listing_progress=listing_progress,
            base_metadata=base.card if base else None,
        )
        yield TrainingJob(data, base, seed, device, distributed, progress)


def _copy_calibration(member: EnsembleMember, source: EnsembleMember) -> EnsembleMember:
    """Return `member` with the temperature and the rejection threshold of `source`."""
    if head := member.prototype_head:
        threshold = source.require_prototype_head().options.rejection_threshold
        head = head.with_rejection_threshold(threshold)
    return replace(member, temperature=source.temperature, prototype_head=head)


def _check_network(member: EnsembleMember, samples: SampleStore, label_count: int) -> None:
    if violation := find_contract_violation(
        member, member.preprocessor.transforms.views(samples.get_batch([0, 1]))[0], label_count
    ):
        raise PluginError(
            f"The architecture {member.recipe.architecture.name} cannot be trained: {violation}. "
            "`forward` must return (batch, labels). If the network has both `embed` and `head`, "
            "`embed` must compute everything before the head. Rename any other layer of that name."
        )


def _format_network_size(member: EnsembleMember, samples: SampleStore) -> str:
    with FlopCounterMode(display=False) as counter:
        member.network.eval()(member.preprocessor.transforms.views(samples.get_batch([0]))[0])
    parameter_count = sum(parameter.numel() for parameter in member.network.parameters())
    return (
        f"{member.recipe.architecture.name}: {parameter_count / 1e6:.2f}M parameters, "
        f"{counter.get_total_flops() / 1e9:.3g} GFLOPs a clip"
    )
