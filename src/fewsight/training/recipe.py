"""Recipes: every setting of a training run, as TOML data."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from fewsight.encoder import DEFAULT_BACKBONE
from fewsight.episodes.data import SPLITS
from fewsight.errors import FewsightError, check_name
from fewsight.methods import METHODS, option_types

FractionBelowOne = Annotated[float, Field(ge=0, lt=1)]
Augmentation = Literal["resize", "crop", "resized-crop", "flip", "vertical-flip", "jitter", "erase"]


class Recipe(BaseModel):
    """What training and pretraining have in common."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    ways: Annotated[int, Field(ge=2)] = 5
    shots: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (1, 5)
    queries: PositiveInt = 15
    validation_episodes: Annotated[int, Field(ge=2)] = 600
    transform: Literal["whole", "crop"] = "whole"

    @classmethod
    def load(cls, kind: str, source: str, split: str | None, overrides: Mapping[str, Any]) -> Self:
        """Read a recipe, and apply its tables for this method and split, and then the overrides.

        kind: the folder of named recipes. source: one of their names, or a TOML file.
        """
        layers = _layers(kind, source)
        method = overrides.get("method") or cls._merged([layer for layer, _ in layers]).get("method")
        method = str(method or TrainingRecipe.model_fields["method"].default)
        tables = [
            table
            for layer, variants in layers
            for table in (layer, variants["for"].get(method, {}), variants["on"].get(split, {}))
        ]
        for _, variants in layers:  # a misspelling is refused even in a table that does not apply now
            cls._merged([*variants["for"].values(), *variants["on"].values()])
        settings = cls._merged([*tables, overrides])
        try:
            return cls(**settings)
        except ValidationError as error:
            problem = error.errors()[0]
            raise FewsightError(
                f"The setting {problem['loc'][0]} cannot be {problem['input']!r}. {problem['msg']}."
            ) from None

    @classmethod
    def _merged(cls, tables: list[Mapping[str, Any]]) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name, value in (item for table in tables for item in table.items()):
            if name not in cls.model_fields and any(name in option_types(method) for method in METHODS):
                raise FewsightError(
                    f"'{name}' is a method's option. In a recipe, write options = {{ {name} = ... }}."
                )
            check_name("recipe key", name, cls.model_fields)
            if name == "options" and isinstance(value, dict):
                value = settings.get(name, {}) | value
            if get_origin(cls.model_fields[name].annotation) is tuple and not isinstance(value, list | tuple):
                value = str(value).split(",")
            settings[name] = value
        return settings


class TrainingRecipe(Recipe):
    """The settings of `fewsight train`."""

    method: str = "imaformer"
    options: dict[str, Any] = {}
    backbone: str = DEFAULT_BACKBONE
    tune_blocks: NonNegativeInt | Literal["all"] = 1  # the last blocks; "all" is the whole backbone
    tune_cls: bool = False
    neutral_head: bool = False
    learn_temperature: bool = False  # FewTURE's
    vanilla_floor: bool = False  # keep no weights that validate below untrained Vanilla
    images_per_class: PositiveInt | None = None  # use only the first ones, to train and to validate

    episodes: PositiveInt = 600
    episodes_per_step: PositiveInt | None = None  # by default, one for each process
    validate_every: PositiveInt = 600  # episodes
    augmentation: tuple[Augmentation, ...] = ()
    dropout: bool = True
    drop_path: FractionBelowOne = 0
    label_smoothing: FractionBelowOne = 0  # the share of the target that goes to the wrong classes

    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 1e-5
    head_rate_factor: PositiveFloat = 100
    weight_decay: NonNegativeFloat = 0.01
    schedule: Literal["cosine", "halving"] = "cosine"
    schedule_episodes: PositiveInt | None = None  # a halving or half a cosine; by default the whole run
    final_rate_factor: FractionBelowOne = 0.1


class PretrainingRecipe(Recipe):
    """The settings of `fewsight pretrain`."""

    backbone: str | None = None  # to continue from; otherwise a new ViT of the shape below
    size: PositiveInt = 224
    patch: PositiveInt = 16
    width: PositiveInt = 384
    depth: Annotated[int, Field(ge=2)] = 12
    heads: PositiveInt = 6

    epochs: PositiveFloat = 1600
    batch: Annotated[int, Field(ge=2)] = 512  # over all processes
    validations: PositiveInt = 16
    global_scale: tuple[PositiveFloat, PositiveFloat] = (0.25, 1.0)
    local_scale: tuple[PositiveFloat, PositiveFloat] = (0.05, 0.25)
    local_views: NonNegativeInt = 10
    colour_change: Annotated[float, Field(ge=0, le=1)] = 1  # scales the chance of each change of colour

    head_width: PositiveInt = 2048
    bottleneck: PositiveInt = 256
    prototypes: PositiveInt = 8192
    teacher_temperature: tuple[PositiveFloat, PositiveFloat] = (0.04, 0.07)
    teacher_warmup_epochs: NonNegativeFloat = 30
    teacher_momentum: FractionBelowOne = 0.996

    learning_rate: PositiveFloat = 5e-4  # for a batch of 256
    final_learning_rate: NonNegativeFloat = 1e-6
    warmup_epochs: NonNegativeFloat = 10
    frozen_backbone_epochs: NonNegativeFloat = 0  # lets a new head settle before it steers trained weights
    weight_decay: tuple[NonNegativeFloat, NonNegativeFloat] = (0.04, 0.4)
    drop_path: FractionBelowOne = 0.1


def recipe_names(kind: str) -> list[str]:
    return sorted(
        entry.name.removesuffix(".toml") for entry in (files(__package__) / "recipes" / kind).iterdir()
    )


def _layers(kind: str, source: str) -> list[tuple[dict[str, Any], dict[str, dict[Any, Any]]]]:
    """Read a recipe and those that it extends, base first.

    Each gives its settings, and its tables by method and by benchmark.
    """
    if source.lower().endswith(".toml"):
        contents = Path(source).read_bytes()
    else:
        check_name("recipe", source, recipe_names(kind))
        contents = (files(__package__) / "recipes" / kind / f"{source}.toml").read_bytes()
    try:
        settings = tomllib.loads(contents.decode("utf-8-sig"))
    except ValueError as error:
        raise FewsightError(f"{source} is not TOML in UTF-8: {error}") from error

    variants = {key: settings.pop(key, {}) for key in ("for", "on")}
    for (key, tables), known in zip(variants.items(), (METHODS, SPLITS), strict=True):
        if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
            raise FewsightError(
                f"In {source}, '{key}' must hold tables, such as [{key}.{next(iter(known))}]."
            )
        for name in tables:
            check_name(f"name after '{key}'", name, known)
    if "extends" not in settings:
        return [(settings, variants)]
    check_name("recipe to extend", parent := str(settings.pop("extends")), recipe_names(kind))
    return [*_layers(kind, parent), (settings, variants)]
