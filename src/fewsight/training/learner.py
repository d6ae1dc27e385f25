"""A method and its backbone under training: which weights move, the loss of an episode, and the optimiser."""

import math

import torch
from timm.layers import DropPath
from timm.models import VisionTransformer
from torch import Tensor, nn

from fewsight.encoder import Backbone, Hardware
from fewsight.encoder.graph import Graph
from fewsight.encoder.vit import load_network
from fewsight.episodes.sampling import Episode
from fewsight.errors import FewsightError
from fewsight.methods.registry import on_network
from fewsight.training.recipe import TrainingRecipe


class Learner:
    def __init__(self, recipe: TrainingRecipe, backbone: Backbone, hardware: Hardware) -> None:
        self.recipe, self.hardware = recipe, hardware
        self.network = load_network(backbone, backbone.provenance.size)
        self.method = on_network(recipe.method, recipe.options, backbone, self.network)
        vit = self.network.vit
        # How many last blocks move, or None if anything before them does too.
        self.tuned_blocks = _choose_weights(vit, recipe)
        set_drop_path(vit, recipe.drop_path)

        # Tokens can be stored only if they are the same every time that an image is drawn.
        self.blocks_left = None
        if self.tuned_blocks is not None and not recipe.augmentation and not recipe.drop_path:
            self.blocks_left = max(self.tuned_blocks, self.method.readout.blocks_left or 0)
        self.graph = Graph(self.network, [self.method.readout], self.blocks_left).to(hardware.device)
        self.method.place(hardware)

    def add_head(self) -> None:
        """Unless the backbone brought one."""
        if not self.method.head_parameters():
            self.method.add_head(self.recipe.neutral_head)
            self.method.place(self.hardware)
        if self.recipe.learn_temperature:
            for parameter in self.method.head_parameters().values():
                parameter.requires_grad_(True)

    def tuned(self) -> dict[str, nn.Parameter]:
        return {name: value for name, value in self.method.named_parameters() if value.requires_grad}

    def loss(self, inputs: Tensor, episode: Episode) -> Tensor:
        """inputs: the support images and then the queries. With several shot counts, the mean over them."""
        device, ways = self.hardware.device, self.recipe.ways
        self.method.train(self.recipe.dropout)
        self.network.vit.train()
        labels, truth = (
            torch.as_tensor(a, device=device).long() for a in (episode.support_labels, episode.query_labels)
        )
        smoothing = min(
            1.0, self.recipe.label_smoothing * ways / (ways - 1)
        )  # torch gives the true class a share
        with self.hardware.autocast():
            (features,) = self.graph(inputs.to(device, non_blocking=True))
            support, queries = features.split([len(labels), len(truth)])
            logits = [
                self.method(support[: k * ways], labels[: k * ways], queries) for k in self.recipe.shots
            ]
        return nn.functional.cross_entropy(
            torch.cat(logits).float(), truth.repeat(len(logits)), label_smoothing=smoothing
        )

    def optimiser(self) -> torch.optim.Optimizer:
        recipe, head = self.recipe, self.method.head_parameters()
        groups = [
            {
                "params": [value for name, value in self.tuned().items() if (name in head) == is_head],
                "factor": factor,
            }
            for is_head, factor in ((False, 1), (True, recipe.head_rate_factor))
        ]
        if recipe.optimiser == "sgd":
            return torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=recipe.weight_decay)
        kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
        return kind(groups, weight_decay=recipe.weight_decay, fused=True)

    def set_learning_rate(self, optimiser: torch.optim.Optimizer, episodes_done: int) -> float:
        recipe = self.recipe
        progress = episodes_done / (recipe.schedule_episodes or recipe.episodes)
        share = (
            0.5 ** int(progress)
            if recipe.schedule == "halving"
            else cosine(1, recipe.final_rate_factor, progress)
        )
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * share * group["factor"]
        return recipe.learning_rate * share


def cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def set_drop_path(vit: VisionTransformer, last_rate: float) -> None:
    """Stochastic depth, rising from zero at the first block."""
    for block, rate in zip(vit.blocks, torch.linspace(0, last_rate, len(vit.blocks)).tolist(), strict=True):
        block.drop_path1, block.drop_path2 = DropPath(rate), DropPath(rate)


def _choose_weights(vit: VisionTransformer, recipe: TrainingRecipe) -> int | None:
    """Autograd then keeps no graph of the frozen blocks, unless the CLS token's gradient must cross them."""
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
