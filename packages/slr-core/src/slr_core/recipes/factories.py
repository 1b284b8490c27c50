"""Factories for the reader and the transforms of a recipe's modality."""

from typing import Any

from slr_core.plugins.reader import Reader
from slr_core.plugins.specs import resolve_code
from slr_core.plugins.transforms import Transforms
from slr_core.recipes.recipe import Recipe


def build_reader(recipe: Recipe) -> Reader[Any]:
    reader: Reader[Any] = resolve_code(recipe.modality.reader)(recipe.input)
    return reader


def build_transforms(recipe: Recipe) -> Transforms[Any]:
    transforms: Transforms[Any] = resolve_code(recipe.modality.transforms)(recipe.input)
    return transforms
