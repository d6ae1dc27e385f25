"""A method and its backbone under training: which weights move, the loss of an episode, and the optimiser."""

import math
from collections.abc import Iterator
from itertools import islice

import torch
from timm.layers import DropPath
from timm.models import VisionTransformer
from torch import Tensor, nn

from fewsight.encoder import Backbone, Hardware
from fewsight.encoder.graph import Graph
from fewsight.encoder.vit import load_network
from fewsight.episodes.sampling import Episode
from fewsight.errors import FewsightError, warn
from fewsight.methods.registry import on_network
from fewsight.methods.token_method import TokenMethod
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import TrainingRecipe


class MetaLearner:
    """Trains a method on episodes of ready-made features, so only its head can change."""

    def __init__(self, recipe: TrainingRecipe, method: TokenMethod, hardware: Hardware) -> None:
        self.recipe, self.method, self.hardware = recipe, method, hardware
        self.tuned_blocks = _choose_weights(method.vit, recipe)
        set_drop_path(method.vit, recipe.drop_path)
        method.place(hardware)

    def add_head(self) -> None:
        """Give the method a head, unless the backbone brought one."""
        if not self.method.head_parameters():
            self.method.add_head(self.recipe.neutral_head)
            self.method.place(self.hardware)
        if self.recipe.learn_temperature:
            for parameter in self.method.head_parameters().values():
                parameter.requires_grad_(True)

    def tuned(self) -> dict[str, nn.Parameter]:
        """Return the parameters that training changes, by name."""
        return {name: value for name, value in self.method.named_parameters() if value.requires_grad}

    def steps(
        self,
        optimiser: torch.optim.Optimizer,
        episodes: Iterator[tuple[Tensor, Episode]],
        steps: range,
        group: ProcessGroup,
    ) -> Iterator[tuple[int, float, float]]:
        """Take the optimiser's steps, and yield each one's number, loss and learning rate.

        episodes: this process's share.
        """
        per_step = self.recipe.episodes_per_step or 1
        for step in steps:
            rate = self.set_learning_rate(optimiser, step * per_step)
            total = torch.zeros(1, device=self.hardware.device)
            for inputs, episode in islice(episodes, per_step // group.world_size):
                loss = self.loss(inputs, episode) / per_step
                loss.backward()
                total += loss.detach()
            (mean_loss,) = group.sum(total)
            if not math.isfinite(mean_loss):
                warn(
                    f"The loss became {mean_loss} at step {step + 1}, so training stops. Lower learning_rate."
                )
                return
            group.sum_gradients(self.tuned().values())
            optimiser.step()
            optimiser.zero_grad()
            yield step, mean_loss, rate

    def features(self, inputs: Tensor) -> Tensor:
        return inputs.float()

    def loss(self, inputs: Tensor, episode: Episode) -> Tensor:
        """Compute an episode's cross-entropy, averaged over the shot counts.

        inputs: the support images and then the queries.
        """
        device, ways = self.hardware.device, self.recipe.ways
        self.method.train(self.recipe.dropout)
        self.method.vit.train()
        labels, truth = (
            torch.as_tensor(a, device=device).long() for a in (episode.support_labels, episode.query_labels)
        )
        smoothing = min(
            1.0, self.recipe.label_smoothing * ways / (ways - 1)
        )  # torch gives the true class a share
        with self.hardware.autocast():
            features = self.features(inputs.to(device, non_blocking=True))
            support, queries = features.split([len(labels), len(truth)])
            logits = [
                self.method(support[: k * ways], labels[: k * ways], queries) for k in self.recipe.shots
            ]
        return nn.functional.cross_entropy(
            torch.cat(logits).float(), truth.repeat(len(logits)), label_smoothing=smoothing
        )

    def optimiser(self) -> torch.optim.Optimizer:
        recipe, head = self.recipe, self.method.head_parameters()
        param_groups = [
            {
                "params": [value for name, value in self.tuned().items() if (name in head) == is_head],
                "factor": factor,
            }
            for is_head, factor in ((False, 1), (True, recipe.head_rate_factor))
        ]
        if recipe.optimiser == "sgd":
            return torch.optim.SGD(
                param_groups, momentum=0.9, nesterov=True, weight_decay=recipe.weight_decay
            )
        kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
        return kind(param_groups, weight_decay=recipe.weight_decay, fused=True)

    def set_learning_rate(self, optimiser: torch.optim.Optimizer, episodes_done: int) -> float:
        """Apply the recipe's schedule, and return the backbone's rate."""
        recipe = self.recipe
        progress = episodes_done / (recipe.schedule_episodes or recipe.episodes)
        share = (
            0.5 ** int(progress)
            if recipe.schedule == "halving"
            else cosine(1, recipe.final_rate_factor, progress)
        )
        for weights in optimiser.param_groups:
            weights["lr"] = recipe.learning_rate * share * weights["factor"]
        return recipe.learning_rate * share


class BackboneLearner(MetaLearner):
    """Trains a method together with its backbone.

    Its inputs are pixels or, where the blocks before them are frozen, stored tokens.
    """

    def __init__(self, recipe: TrainingRecipe, backbone: Backbone, hardware: Hardware) -> None:
        self.network = load_network(backbone, backbone.provenance.size)
        method = on_network(recipe.method, recipe.options, backbone, self.network, in_episodes=True)
        super().__init__(recipe, method, hardware)
        # Tokens can be stored only if they are the same every time that an image is sampled.
        self.blocks_left = None
        if self.tuned_blocks is not None and not recipe.augmentation and not recipe.drop_path:
            self.blocks_left = max(self.tuned_blocks, self.method.readout.blocks_left or 0)
        self.graph = Graph(self.network, [self.method.readout], self.blocks_left).to(hardware.device)

    def features(self, inputs: Tensor) -> Tensor:
        return self.graph(inputs)[0]


def cosine(start: float, end: float, progress: float) -> float:
    """Go from start to end along half a cosine, as progress goes from 0 to 1."""
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def set_drop_path(vit: VisionTransformer, last_rate: float) -> None:
    """Turn on stochastic depth, at a rate that rises from zero at the first block."""
    for block, rate in zip(vit.blocks, torch.linspace(0, last_rate, len(vit.blocks)).tolist(), strict=True):
        block.drop_path1, block.drop_path2 = DropPath(rate), DropPath(rate)


def _choose_weights(vit: VisionTransformer, recipe: TrainingRecipe) -> int | None:
    """Freeze what the recipe does not tune.

    Returns how many last blocks are tuned, or None if anything before them is too.
    """
    vit.requires_grad_(recipe.tune_blocks == "all")
    if recipe.tune_blocks == "all":
        return None
    if recipe.tune_blocks > len(vit.blocks):
        raise FewsightError(
            f"The backbone has {len(vit.blocks)} blocks, so {recipe.tune_blocks} cannot be tuned."
        )
    for block in list(vit.blocks)[len(vit.blocks) - recipe.tune_blocks :]:
        block.requires_grad_(True)
    if recipe.tune_cls and vit.cls_token is not None:
        vit.cls_token.requires_grad_(True)
        return None
    return recipe.tune_blocks
