"""How a reproduction departs from its paper's setting, found by comparing the two."""

from collections.abc import Iterable, Sequence

from fewsight.benchmark.published import PRETRAINING
from fewsight.benchmark.run import Protocol, Record
from fewsight.training.recipe import TrainingRecipe

PAPERS_TEST = Protocol(ways=5, episodes=1000)
STATED_ELSEWHERE = {"method", "options", "backbone", "seed", "transform", "ways"}
HEAD_KEYS = {"neutral_head", "head_rate_factor", "dropout"}  # without effect on IMAformer and Vanilla


def training_differences(pairs: Iterable[tuple[TrainingRecipe, TrainingRecipe]]) -> list[str]:
    """List the keys in which any run's recipe differs from the paper's. pairs: ours, and the paper's."""
    changes: dict[str, None] = {}
    for ours, papers in pairs:
        ignored = STATED_ELSEWHERE | (HEAD_KEYS if ours.method in ("imaformer", "vanilla") else set())
        here, there = (recipe.model_dump(exclude=ignored) for recipe in (ours, papers))
        there["episodes_per_step"] = 1
        there["shots"] = ours.shots if len(ours.shots) == 1 else "a model for each"
        changes |= dict.fromkeys(
            _change(key, here[key], there[key]) for key in here if here[key] != there[key]
        )
    return [f"Training, with the full recipe's values in brackets: {'; '.join(changes)}."] if changes else []


def protocol_differences(pairs: Iterable[tuple[Record, TrainingRecipe]]) -> list[str]:
    """List how any test differs from the paper's. pairs: our record, and the paper's recipe."""
    changes: dict[str, None] = {}
    for record, recipe in pairs:
        papers = {"episodes": PAPERS_TEST.episodes, "ways": PAPERS_TEST.ways}
        papers |= recipe.model_dump(include={"queries", "transform"})
        changes |= dict.fromkeys(
            _change(key, record[key], v) for key, v in papers.items() if record[key] != v
        )
    return [f"Testing, with the full recipe's values in brackets: {'; '.join(changes)}."] if changes else []


def backbone_differences(start: Record, recipe: TrainingRecipe, pretrainings: Sequence[str]) -> list[str]:
    """Compare the backbone that training starts from with the paper's.

    pretrainings: the kinds that the published figures have.
    """
    # The papers' ViT-S weights cannot be downloaded by name, so their recipes have DINO in its place.
    is_ibot = recipe.backbone == TrainingRecipe.load("train", "imaformer-vit-s", None, {}).backbone
    if not is_ibot and start["backbone"] == recipe.backbone:
        return []
    papers = "ViT-S/16, pretrained by iBOT on the training classes" if is_ibot else recipe.backbone
    kind = PRETRAINING[start["pretraining"]].lower()
    notes = [
        f"The backbone is {start['backbone']} ({start['architecture']}; {kind}). The paper's is {papers}."
    ]
    if set(pretrainings) - {start["pretraining"]}:
        notes.append("With different pretraining, our figures cannot be ranked against the published ones.")
    return notes


def _change(key: str, here: object, there: object) -> str:
    def shown(value: object) -> str:
        if isinstance(value, tuple):
            return ", ".join(map(str, value)) or "none"
        return "no limit" if value is None and key == "images_per_class" else str(value).lower()

    return f"{key} {shown(here)} ({shown(there)})"
