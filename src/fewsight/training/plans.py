"""From what the user asked for to the recipes to train, all checked before any work."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.encoder import Hardware, find_backbone
from fewsight.encoder.checkpoints import read_checkpoint
from fewsight.errors import FewsightError, check_name
from fewsight.methods import check_options, option_types
from fewsight.methods.registry import is_trainable, trained_options
from fewsight.training.learner import BackboneLearner
from fewsight.training.metrics import Metrics
from fewsight.training.recipe import TrainingRecipe, recipe_names
from fewsight.training.run import is_run, read_run_settings

DEFAULT_RECIPE = "default"
SETTINGS_OF_A_DEFAULT_RUN = {"method", "backbone", "transform", "seed", "ways", "shots", "queries"}


class Plan(NamedTuple):
    """One run to train: its recipe, its folder, and its value in a sweep."""

    recipe: TrainingRecipe
    recipe_name: str
    folder: Path
    swept: dict[str, Any] | None

    def check(self) -> None:
        """Refuse now, and not hours from now, what the backbone does not allow, such as too large an m."""
        backbone = find_backbone(self.recipe.backbone, allow_flawed=is_run(self.folder))
        BackboneLearner(self.recipe, backbone, Hardware("cpu", "float32", "torch"))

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
) -> list[Plan]:
    """Resolve the recipe of each run to train: one, or one for each value of the sweep.

    settings: recipe keys and the method's options, which override the recipe `source`.
    """
    if sweep is None:
        return [_plan(source, split, settings, folder, None)]
    name, values = sweep[0].replace("-", "_"), sweep[1]
    # Beside values such as 2+cls, a plain 2 must mean no CLS token, whatever the recipe says.
    base = {"tune_cls": False, **settings} if any(map(_blocks_with_cls, values)) else settings
    plans = [
        _plan(source, split, base, folder / re.sub(r"[^\w.+-]", "_", f"{name}-{value}"), {name: value})
        for value in values
    ]
    if len({plan.folder for plan in plans}) < len(plans):
        raise FewsightError(f"Two values of {name} would share a folder. Sweep them separately.")
    if is_run(folder):
        raise FewsightError(f"{folder} is a training run. Give the sweep a folder of its own.")
    for plan in plans:
        plan.check()
    return plans


def _plan(
    source: str | None,
    split: str | None,
    settings: Mapping[str, Any],
    folder: Path,
    swept: dict[str, Any] | None,
) -> Plan:
    settings = {name.replace("-", "_"): value for name, value in {**settings, **(swept or {})}.items()}
    if blocks := _blocks_with_cls(settings.get("tune_blocks")):
        settings |= {"tune_blocks": blocks[1], "tune_cls": True}
    # Someone who chooses how to train wants to see the result, even one that Vanilla beats.
    is_experiment = bool(swept or settings.keys() - SETTINGS_OF_A_DEFAULT_RUN)
    named = find_backbone(str(settings["backbone"]), allow_flawed=True) if "backbone" in settings else None
    if named and (origin := named.provenance).method:
        settings = {"method": origin.method, "transform": origin.transform} | settings  # go on with a run
    default_source, stored_form = _first_release_defaults(folder) or (DEFAULT_RECIPE, {})
    source = source or default_source
    if source == DEFAULT_RECIPE and is_experiment:
        settings.setdefault("vanilla_floor", False)
    keys: dict[str, Any] = {
        name: value for name, value in settings.items() if name in TrainingRecipe.model_fields
    }
    recipe = TrainingRecipe.load("train", source, split, keys)
    if not is_trainable(recipe.method):
        raise FewsightError(f"{recipe.method} is not meta-trained. Choose another --method, such as cpes.")
    for name in settings:
        check_name("setting", name, [*TrainingRecipe.model_fields, *option_types(recipe.method)])
    options = (stored_form if recipe.method == "imaformer" else {}) | recipe.options
    if source == DEFAULT_RECIPE and named and named.is_local:  # weights keep the form they were trained in
        head = read_checkpoint(named.weights, named.files.head).head
        options = {**options, **trained_options(recipe.method, named, head), **keys.get("options", {})}
    options = options | {name: value for name, value in settings.items() if name not in keys}
    check_options(recipe.method, options)
    return Plan(recipe.model_copy(update={"options": options}), Path(source).name, folder, swept)


def _first_release_defaults(folder: Path) -> tuple[str, dict[str, Any]] | None:
    """Give the default recipe and the options of a run that fewsight 0.1 began, which it has to keep."""
    stored = read_run_settings(folder) if is_run(folder) else {}
    if "method" not in stored or "recipe" in (made_with := stored.get("made_with", {})):
        return None
    papers = stored["method"] if stored["method"] in recipe_names("train") else "imaformer-vit-s"
    form = {name: value for name, value in stored["options"].items() if name in ("block", "pool")}
    return papers if made_with.get("device", "").startswith("cuda") else "cpu", form


def _blocks_with_cls(value: object) -> re.Match[str] | None:
    return re.fullmatch(r"(\d+)\+cls", str(value), re.IGNORECASE)
