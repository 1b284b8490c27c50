"""Reading and writing a model directory, which holds no pickle and no personal name."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from operator import truediv
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
from pydantic import ValidationError

from slr_core.errors import ModelError, OptionError, PluginError, format_validation_error, option
from slr_core.model_store import hub
from slr_core.model_store.archive import ModelPath, find_archived_model, get_file_size
from slr_core.model_store.config import FORMAT_VERSION, ModelConfig
from slr_core.model_store.graphs import (
    GRAPHS_FILE_NAME,
    MAX_GRAPHS_BYTES,
    Graphs,
    read_graphs,
    serialize_graphs,
)
from slr_core.model_store.index_file import (
    INDEX_FILE_NAME,
    MAX_INDEX_BYTES,
    IndexFile,
    encode_index,
)
from slr_core.model_store.metadata import ModelMetadata
from slr_core.model_store.migration import migrate_model
from slr_core.model_store.model_card import write_model_card
from slr_core.model_store.weights import (
    NETWORK_PREFIX,
    PROTOTYPE_PREFIX,
    Weights,
    parse_weights,
    serialize_weights,
)
from slr_core.plugins import registry
from slr_core.plugins.specs import ArchitectureSpec, ModalitySpec, ModelSpec
from slr_core.recipes.recipe import Recipe, flatten_sections
from slr_core.utils.atomic_write import check_writable, replacing

CONFIG_FILE_NAME, WEIGHTS_FILE_NAME = "config.json", "model.safetensors"
# Formats 1 to 3 have only the first two.
MODEL_FILES = (CONFIG_FILE_NAME, WEIGHTS_FILE_NAME, INDEX_FILE_NAME, GRAPHS_FILE_NAME)
FOLD_DIRECTORY_NAME = "fold-{}"  # of each model that `crossvalidate` writes, numbered from 1
MAX_CONFIG_BYTES = 256 * 2**20
MAX_ARCHIVED_SIZES = {
    CONFIG_FILE_NAME: MAX_CONFIG_BYTES,
    WEIGHTS_FILE_NAME: 4 * 2**30,
    INDEX_FILE_NAME: MAX_INDEX_BYTES,
    GRAPHS_FILE_NAME: MAX_GRAPHS_BYTES,
}
RESTORE_REMEDY = "Copy the model directory again from its source, or train again."


@dataclass(frozen=True)
class StoredModel:
    """The contents of a model directory, migrated to the current format."""

    directory: ModelPath
    config: ModelConfig
    weights: Weights

    def select_weights(self, prefix: str) -> Weights:
        """Return the arrays whose names start with `prefix`, with the prefix removed."""
        names = (name for name in self.weights if name.startswith(prefix))
        return {name.removeprefix(prefix): self.weights[name] for name in names}

    def resolve_recipe(self, index: int) -> Recipe:
        """Return member `index`'s recipe. Plugins supply the options that were added since.

        Raises:
            PluginError: A plugin that the member needs is not installed.
            ModelError: The plugin does not accept a stored option.
        """
        member = self.config.members[index]
        try:
            architecture = registry.find_spec_by_name(ArchitectureSpec, member.architecture)
            modality = registry.find_spec_by_name(ModalitySpec, architecture.modality)
            sections = {
                "input": {**modality.options.earlier_values, **member.input},
                "model": {**architecture.options.earlier_values, **member.model},
            }
            return Recipe.of(architecture, flatten_sections(sections))
        except PluginError as error:
            raise PluginError(
                f"{self.directory} needs a plugin that is not installed or not working. {error}"
            ) from None
        except OptionError as error:
            path = self.directory / CONFIG_FILE_NAME
            raise ModelError(
                f"{path} is damaged, or from a newer version of its plugin. {error}"
            ) from None

    def read_graphs(self) -> dict[str, Graphs]:
        """Return the model's ONNX graphs by key, or none if they are absent or unusable."""
        return read_graphs(self.directory / GRAPHS_FILE_NAME, self.config.graphs_sha256)

    def make_mismatch_error(self) -> ModelError:
        """Return the error for weights whose names or shapes differ from the config's."""
        path = self.directory / CONFIG_FILE_NAME
        return ModelError(f"{path} does not describe the weights beside it. {RESTORE_REMEDY}")


def check_no_model_exists(directory: Path) -> None:
    """Raise `ModelError` if saving a model in `directory` would overwrite a model or a run."""
    if directory.is_file() or any(
        (directory / name).exists() for name in (CONFIG_FILE_NAME, "run.json")
    ):
        raise ModelError(f"{directory} already holds a model or a run. Choose another directory.")
    if orphan_names := [
        name for name in (WEIGHTS_FILE_NAME, INDEX_FILE_NAME) if (directory / name).exists()
    ]:
        raise ModelError(
            f"{directory} holds a {' and a '.join(orphan_names)} with no {CONFIG_FILE_NAME}, "
            "so a save was cut off. Delete that, or choose another directory."
        )
    check_writable(directory)


def write_model(
    directory: Path,
    arrays: Weights,
    graphs: Mapping[str, Graphs],
    card: ModelMetadata,
    **fields: Any,
) -> None:
    """Write the weights `arrays`, `graphs` and the metadata `card` to `directory` atomically.

    `fields` are the remaining fields of the model's `ModelConfig`.
    """
    weights = serialize_weights(arrays)
    metadata = card.with_fields(index_source=card.index.anonymize())
    files = {INDEX_FILE_NAME: encode_index(metadata.index), WEIGHTS_FILE_NAME: weights}
    if graphs:
        files[GRAPHS_FILE_NAME] = serialize_graphs(graphs)
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    config = ModelConfig(
        format=FORMAT_VERSION,
        weights_sha256=digests[WEIGHTS_FILE_NAME],
        index_sha256=digests[INDEX_FILE_NAME],
        graphs_sha256=digests.get(GRAPHS_FILE_NAME),
        card=metadata,
        **fields,
    )
    # The config is renamed into position last, so a directory that has one is complete.
    with ExitStack() as renames:
        for name, content in {
            CONFIG_FILE_NAME: config.model_dump_json(indent=1).encode(),
            **files,
        }.items():
            file = renames.enter_context(replacing(directory / name))
            file.write(content)
            file.flush()
    write_model_card(directory, config)


def read_model(model: str) -> StoredModel:
    """Read `model`: a directory, a zip file, an installed model's name or an `hf://` URI."""
    hub_config = _download_model(model) / CONFIG_FILE_NAME if model.startswith(hub.SCHEME) else None
    directory = hub_config.parent if hub_config else _resolve_model_directory(Path(model))
    config, weights = _read_config_and_weights(directory)
    if config.index_sha256 is not None:
        resolve_path: Callable[[], ModelPath] = partial(
            truediv, directory.absolute(), INDEX_FILE_NAME
        )
        if hub_config:
            resolve_path = partial(
                hub.download_file, model, INDEX_FILE_NAME, sibling_path=hub_config
            )
        metadata = config.card.with_fields(
            index_source=IndexFile(resolve_path, config.index_sha256)
        )
        config = config.model_copy(update={"card": metadata})
    if config.graphs_sha256 and hub_config:
        with suppress(ModelError):  # the model then runs on torch
            hub.download_file(model, GRAPHS_FILE_NAME, sibling_path=hub_config)
    stored = StoredModel(directory, config, weights)
    if not _has_expected_weights(stored):
        raise stored.make_mismatch_error()
    return stored


def _has_expected_weights(stored: StoredModel) -> bool:
    """Return whether `stored` has the head arrays that its config declares, and no unused array.

    The shapes of the network weights are checked later, by the back end.
    """
    array_count = 0
    for index, member in enumerate(stored.config.members):
        head, arrays = member.prototype_head, stored.select_weights(PROTOTYPE_PREFIX.format(index))
        shapes = {name: array.shape for name, array in arrays.items()}
        if shapes != (head.sizes.get_shapes() if head else {}):
            return False
        if head and np.unique(arrays["label_indices"]).tolist() != [
            *range(len(stored.config.labels))
        ]:
            return False
        array_count += len(arrays) + len(stored.select_weights(NETWORK_PREFIX.format(index)))
    return array_count == len(stored.weights)


def _download_model(uri: str) -> Path:
    config = hub.download_file(uri, CONFIG_FILE_NAME)
    # Other toolkits use the same two file names, and their weights may be gigabytes.
    if b'"weights_sha256"' not in _read_config_bytes(config):
        raise ModelError(
            f"{uri} is not a model of slr: its {CONFIG_FILE_NAME} is from another toolkit."
        )
    return hub.download_file(uri, WEIGHTS_FILE_NAME, sibling_path=config).parent


def _resolve_model_directory(model: Path) -> ModelPath:
    if (model / CONFIG_FILE_NAME).is_file():
        return model
    installed_models = {spec.name: spec.folder for spec in registry.list_specs(ModelSpec)}
    if str(model) in installed_models:
        return installed_models[str(model)]
    if model.is_file() and (model.suffix.lower() == ".zip" or is_zipfile(model)):
        return find_archived_model(model, CONFIG_FILE_NAME, MAX_ARCHIVED_SIZES)
    if (first_fold := model / FOLD_DIRECTORY_NAME.format(1)).is_dir():
        raise ModelError(
            f"{model} holds a model for each fold. Give one of them, such as {first_fold}."
        )
    if (model / "run.json").is_file():
        raise ModelError(
            f"{model} is an unfinished run. Train again with {option('resume', True)}."
        )
    raise ModelError(
        f"{model} is not a model: it is not a directory with a {CONFIG_FILE_NAME}, a zip of one, "
        "or the name of an installed model "
        f"({', '.join(installed_models) or 'none is installed; packages/slr-asl100 has one'}). "
        "`slr train` creates a model directory, and hf://owner/name refers to one on the Hub."
    )


def _read_config_bytes(path: ModelPath) -> bytes:
    if get_file_size(path) > MAX_CONFIG_BYTES:
        raise ModelError(f"{path} is over the limit of 256 MB. {RESTORE_REMEDY}")
    return path.read_bytes()


def _read_config_and_weights(directory: ModelPath) -> tuple[ModelConfig, Weights]:
    path = directory / CONFIG_FILE_NAME
    try:
        fields = json.loads(_read_config_bytes(path))
        if fields["format"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has format {fields['format']}, newer than this slr's {FORMAT_VERSION}. "
                "Upgrade slr."
            )
        if fields["format"] == FORMAT_VERSION and fields["index_sha256"] is None:
            raise ValueError("index_sha256 is null")
        fields, weights = migrate_model(
            fields, _read_weights(directory / WEIGHTS_FILE_NAME, fields["weights_sha256"])
        )
        return ModelConfig.model_validate(fields), weights
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        cause = (
            format_validation_error(error) if isinstance(error, ValidationError) else repr(error)
        )
        raise ModelError(f"{path} is damaged ({cause}). {RESTORE_REMEDY}") from None


def _read_weights(path: ModelPath, sha256: str) -> Weights:
    content = path.read_bytes() if path.is_file() else b""
    if not content or hashlib.sha256(content).hexdigest() != sha256:
        raise ModelError(f"{path} is missing or damaged. {RESTORE_REMEDY}")
    try:
        return parse_weights(content)
    except ValueError as error:
        raise ModelError(f"{path} is damaged ({error}). {RESTORE_REMEDY}") from None
