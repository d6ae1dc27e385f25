"""iBOT (Zhou et al., 2022) on lightly's parts: a student matches its own moving average on masked views."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from lightly.loss import DINOLoss, IBOTPatchLoss
from lightly.models.modules import DINOProjectionHead, MaskedVisionTransformerTIMM
from lightly.models.utils import random_block_mask, update_momentum
from lightly.transforms import IBOTTransform
from torch import Tensor, nn

from fewsight.encoder.architecture import empty_vit
from fewsight.encoder.vit import Network
from fewsight.images import ImageInput, Preprocessing, load_picture
from fewsight.training.inputs import seed_everything
from fewsight.training.learner import set_drop_path
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import PretrainingRecipe


@dataclass(frozen=True)
class MultiCrop:
    """One process's batch for a step: global views (2B, 3, H, W), local ones, and masks (2B, h, w)."""

    images: Sequence[ImageInput]
    recipe: PretrainingRecipe
    preprocessing: Preprocessing
    transform: IBOTTransform
    grid: tuple[int, int]
    group: ProcessGroup

    @classmethod
    def of(
        cls,
        images: Sequence[ImageInput],
        recipe: PretrainingRecipe,
        preprocessing: Preprocessing,
        network: Network,
        group: ProcessGroup,
    ) -> "MultiCrop":
        size, patch, colour = preprocessing.size, network.vit.patch_embed.patch_size[0], recipe.colour_change
        transform = IBOTTransform(
            global_crop_size=size,
            global_crop_scale=recipe.global_scale,
            local_crop_size=patch * max(1, round(size * 96 / 224 / patch)),
            local_crop_scale=recipe.local_scale,
            n_local_views=recipe.local_views,
            cj_prob=0.8 * colour,
            random_gray_scale=0.2 * colour,
            solarization_prob=0.2 * colour,
            sigmas=(0.1 * size / 224, 2 * size / 224),
            normalize={"mean": list(network.mean), "std": list(network.std)},
        )
        return cls(images, recipe, preprocessing, transform, network.vit.patch_embed.grid_size, group)

    def __call__(self, step: int) -> list[Tensor]:
        batch, seed = self.recipe.batch, self.recipe.seed
        epoch, place = divmod(step, len(self.images) // batch)
        order = np.random.RandomState([seed, epoch]).permutation(len(self.images))
        mine = order[place * batch : (place + 1) * batch][self.group.rank :: self.group.world_size]
        seed_everything(seed, step, self.group.rank)
        pictures = (
            load_picture(self.images[i], self.preprocessing, 2 * self.preprocessing.size) for i in mine
        )
        views = [torch.stack(view) for view in zip(*map(self.transform, pictures), strict=True)]
        patches = self.grid[0] * self.grid[1]
        masks = random_block_mask(
            (2 * len(mine), *self.grid),
            min_num_masks_per_block=max(1, patches * 16 // 196),
            max_num_masks_per_block=patches,
        )
        return [torch.cat(views[:2]), torch.cat(views[2:]) if views[2:] else torch.empty(0), masks]


class Branch(nn.Module):
    """A ViT that can mask patches, and the one head that its CLS and patch tokens share."""

    def __init__(self, network: Network, recipe: PretrainingRecipe, size: int) -> None:
        super().__init__()
        architecture = network.architecture
        vit = empty_vit(
            architecture._replace(arguments=architecture.arguments | {"dynamic_img_size": True}), size
        )
        vit.load_state_dict(copy.deepcopy(network.vit.state_dict()), assign=True)
        # Without both "skip"s lightly would initialise the weights afresh.
        self.encoder = MaskedVisionTransformerTIMM(
            vit, weight_initialization="skip", pos_embed_initialization="skip"
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # lightly uses torch's older weight_norm
            self.head = DINOProjectionHead(
                vit.embed_dim,
                recipe.head_width,
                recipe.bottleneck,
                recipe.prototypes,
                freeze_last_layer=1,
                norm_last_layer=False,
            )


class Ibot(nn.Module):
    def __init__(self, network: Network, recipe: PretrainingRecipe, size: int) -> None:
        super().__init__()
        self.student, self.teacher = Branch(network, recipe, size), Branch(network, recipe, size)
        self.teacher.load_state_dict(self.student.state_dict())
        self.teacher.requires_grad_(False).eval()
        set_drop_path(self.student.encoder.vit, recipe.drop_path)
        self.cls_loss, self.patch_loss = DINOLoss(recipe.prototypes), IBOTPatchLoss(recipe.prototypes)

    def forward(self, whole: Tensor, local: Tensor, masks: Tensor, temperature: float) -> Tensor:
        """The loss, and the spread of the teacher's CLS tokens: 1 if unrelated, 0 if collapsed."""
        student, teacher, batch = self.student, self.teacher, len(whole) // 2
        hidden = nn.functional.pad(masks.flatten(1), (student.encoder.vit.num_prefix_tokens, 0))  # (2B, T)
        with torch.no_grad():
            seen = teacher.encoder.encode(whole)
            cls_targets, patch_targets = teacher.head(seen[:, 0]), teacher.head(seen[hidden])
            spread = nn.functional.normalize(seen[:, 0].float(), dim=1).var(0).sum().sqrt()
        guessed = student.encoder.encode(whole, mask=hidden)
        cls_tokens = [guessed[:, 0], *([student.encoder.encode(local)[:, 0]] if len(local) else [])]
        cls_guesses, patch_guesses = student.head(torch.cat(cls_tokens)), student.head(guessed[hidden])
        with torch.autocast(whole.device.type, enabled=False):
            loss = self.cls_loss(
                cls_targets.float().split(batch), cls_guesses.float().split(batch), temperature
            )
            loss = loss + self.patch_loss(patch_targets.float(), patch_guesses.float(), masks, temperature)
        return torch.stack([loss, spread])

    def follow_student(self, momentum: float) -> None:
        update_momentum(self.student, self.teacher, momentum)
