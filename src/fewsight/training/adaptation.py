"""Train a method's head on a classifier's own examples, with the backbone frozen."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewsight.episodes.sampling import Episode, EpisodeShape, Sampler
from fewsight.methods.dense import DenseScorer
from fewsight.methods.token_method import TokenMethod
from fewsight.progress import track
from fewsight.training.learner import MetaLearner
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import TrainingRecipe


def adapted(
    name: str, neutral: Any, classes: list[list[np.ndarray]], head: Mapping[str, np.ndarray]
) -> TokenMethod:
    """Copy the method, and give it this head or, if there is none, one trained on the classes' features."""
    shared = {id(part): part for part in neutral.vit.modules()}
    method: TokenMethod = copy.deepcopy(neutral, shared)
    if head:
        method.load_state_dict({key: torch.tensor(value) for key, value in head.items()}, strict=False)
    elif method.head_parameters():
        _train(name, method, {str(label): each for label, each in enumerate(classes) if len(each) > 1})
    return method.eval()


def _train(name: str, method: TokenMethod, usable: dict[str, list[np.ndarray]]) -> None:
    if len(usable) < 2:
        return
    recipe = TrainingRecipe.load("adapt", "examples", None, {"method": name})
    smallest = min(map(len, usable.values()))
    queries = min(recipe.queries, smallest // 2)
    shape = EpisodeShape(min(recipe.ways, len(usable)), min(recipe.shots[0], smallest - queries), queries)
    sampler, pool = Sampler(usable, shape, recipe.seed), [rows for each in usable.values() for rows in each]

    def episodes() -> Iterator[tuple[Tensor, Episode]]:
        for episode in map(sampler.episode, range(recipe.episodes)):
            yield torch.from_numpy(np.stack([pool[number] for number in episode.numbers])), episode

    recipe = recipe.model_copy(update={"ways": shape.ways, "shots": (shape.shots,)})
    for part in method.modules():
        if isinstance(part, DenseScorer):  # millions of tiny weights, which a few examples only disturb
            part.fc1.weight.requires_grad_(False)
    learner = MetaLearner(recipe, method, method.hardware)
    with torch.enable_grad():
        steps = learner.steps(
            learner.optimiser(), episodes(), range(recipe.episodes), ProcessGroup(method.hardware)
        )
        for _ in track(steps, f"Adapting {name} to the examples", recipe.episodes):
            pass
