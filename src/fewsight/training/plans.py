"""From what the user asked for to the recipes to train, all checked before any work."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.encoder import Hardware, find_backbone
from fewsight.errors import FewsightError, check_name
from fewsight.methods import check_options, option_types
from fewsight.methods.registry import is_trainable
from fewsight.training.learner import BackboneLearner
from fewsight.training.metrics import Metrics
from fewsight.training.recipe import TrainingRecipe, recipe_names
from fewsight.training.run import is_run


class Plan(NamedTuple):
    """One run to train: its recipe, its folder, and its value in a sweep."""

    recipe: TrainingRecipe
    folder: Path
    swept: dict[str, Any] | None

    def records(self, metrics: Metrics) -> list[dict[str, Any]]:
        """Return the validation accuracy of the weights kept, in the form of benchmark records."""
        about = {"method": self.recipe.method, "label": self.folder.name, "swept": self.swept}
        kept = zip(metrics.shots, metrics.kept, strict=True)
        return [about | {"shots": shots, "accuracy": mean, "ci95": ci95} for shots, (mean, ci95) in kept]


def plan_training(
    source: str | None,
    split: str | None,
    settings: Mapping[str, Any],
    sweep: tuple[str, Sequence[Any]] | None,
    folder: Path,
    hardware: Hardware,
) -> list[Plan]:
    """Resolve the recipe of each run to train: one, or one for each value of the sweep.

    settings: recipe keys and the method's options, which override the recipe `source`.
    """
    if sweep is None:
        return [Plan(_recipe(source, split, settings, hardware), folder, None)]
    name, values = sweep[0].replace("-", "_"), sweep[1]
    # Beside values such as 2+cls, a plain 2 must mean no CLS token, whatever the recipe says.
    base = {"tune_cls": False, **settings} if any(map(_blocks_with_cls, values)) else settings
    plans = [
        Plan(
            _recipe(source, split, {**base, name: value}, hardware),
            folder / re.sub(r"[^\w.+-]", "_", f"{name}-{value}"),
            {name: value},
        )
        for value in values
    ]
    if len({plan.folder for plan in plans}) < len(plans):
        raise FewsightError(f"Two values of {name} would share a folder. Sweep them separately.")
    if is_run(folder):
        raise FewsightError(f"{folder} is a training run. Give the sweep a folder of its own.")
    for plan in plans:  # what depends on the backbone, such as m, is refused now and not hours from now
        backbone = find_backbone(plan.recipe.backbone, allow_flawed=is_run(plan.folder))
        BackboneLearner(plan.recipe, backbone, Hardware("cpu", "float32", "torch"))
    return plans


def _recipe(
    source: str | None, split: str | None, settings: Mapping[str, Any], hardware: Hardware
) -> TrainingRecipe:
    settings = {name.replace("-", "_"): value for name, value in settings.items()}
    if blocks := _blocks_with_cls(settings.get("tune_blocks")):
        settings |= {"tune_blocks": blocks[1], "tune_cls": True}
    named = find_backbone(str(settings["backbone"]), allow_flawed=True) if "backbone" in settings else None
    if named and (origin := named.provenance).method:
        settings = {"method": origin.method, "transform": origin.transform} | settings  # go on with a run
    if source is None:
        method = settings.get("method", "imaformer")
        papers = method if method in recipe_names("train") else "imaformer-vit-s"
        source = papers if hardware.device.startswith("cuda") else "cpu"
    keys = {name: value for name, value in settings.items() if name in TrainingRecipe.model_fields}
    recipe = TrainingRecipe.load("train", source, split, keys)
    if not is_trainable(recipe.method):
        raise FewsightError(f"{recipe.method} is not meta-trained. Choose another --method, such as cpes.")
    for name in settings:
        check_name("setting", name, [*TrainingRecipe.model_fields, *option_types(recipe.method)])
    options = recipe.options | {name: value for name, value in settings.items() if name not in keys}
    check_options(recipe.method, options)
    return recipe.model_copy(update={"options": options})


def _blocks_with_cls(value: object) -> re.Match[str] | None:
    return re.fullmatch(r"(\d+)\+cls", str(value), re.IGNORECASE)
