"""iBOT (Zhou et al., 2022) on lightly's parts: a student matches its own moving average on masked views."""

import copy
import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from lightly.loss import DINOLoss, IBOTPatchLoss
from lightly.models.modules import DINOProjectionHead, MaskedVisionTransformerTIMM
from lightly.models.utils import random_block_mask, update_momentum
from lightly.transforms import IBOTTransform
from torch import Tensor, nn
from torchvision.transforms.v2.functional import normalize, to_dtype

from fewsight.encoder.architecture import empty_vit
from fewsight.encoder.vit import Network
from fewsight.images import ImageInput, Preprocessing, load_picture
from fewsight.streams import batched
from fewsight.training.inputs import prefetched, seed_everything
from fewsight.training.learner import set_drop_path
from fewsight.training.process_group import ProcessGroup
from fewsight.training.recipe import PretrainingRecipe

IMAGES_PER_CHUNK = 64  # a worker prepares this many at a time: 37 MB of views with the `ibot` recipe


class MultiCrop:
    """Makes this process's share of each step's batch: global views, local views and masks."""

    def __init__(
        self,
        images: Sequence[ImageInput],
        recipe: PretrainingRecipe,
        preprocessing: Preprocessing,
        network: Network,
        group: ProcessGroup,
    ) -> None:
        self.images, self.recipe, self.preprocessing, self.group = images, recipe, preprocessing, group
        self.mean, self.std = list(network.mean), list(network.std)
        self.grid = network.vit.patch_embed.grid_size
        self.chunks_per_step = math.ceil(recipe.batch // group.world_size / IMAGES_PER_CHUNK)
        size, patch, colour = preprocessing.size, network.vit.patch_embed.patch_size[0], recipe.colour_change
        self.transform = IBOTTransform(
            global_crop_size=size,
            global_crop_scale=recipe.global_scale,
            local_crop_size=patch * max(1, round(size * 96 / 224 / patch)),
            local_crop_scale=recipe.local_scale,
            n_local_views=recipe.local_views,
            cj_prob=0.8 * colour,
            random_gray_scale=0.2 * colour,
            solarization_prob=0.2 * colour,
            sigmas=(0.1 * size / 224, 2 * size / 224),
            normalize=None,
        )

    def batches(self, steps: range, workers: int | None) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield, on the device, each step's global views, local views and masks.

        Their shapes are (2B, 3, H, W), (LB, 3, h, w) and (2B, rows, columns): every image's first view,
        then every image's second, and so on.
        """
        per_step, device = self.chunks_per_step, self.group.hardware.device
        on_cuda = device.startswith("cuda")
        indices = range(steps.start * per_step, steps.stop * per_step)
        for chunks in batched(prefetched(self.chunk, indices, self.group, workers), per_step):
            global_views, local_views, masks = (
                torch.cat([part.to(device, non_blocking=on_cuda) for part in parts], 1).flatten(0, 1)
                for parts in zip(*chunks, strict=True)
            )
            yield self._normalised(global_views), self._normalised(local_views), masks

    def chunk(self, index: int) -> list[Tensor]:
        """Load and augment one chunk of a batch. Tensors are (views, images, ...), and pixels are uint8."""
        (step, chunk), batch, seed = divmod(index, self.chunks_per_step), self.recipe.batch, self.recipe.seed
        epoch, place = divmod(step, len(self.images) // batch)
        order = np.random.RandomState([seed, epoch]).permutation(len(self.images))
        share = order[place * batch : (place + 1) * batch][self.group.rank :: self.group.world_size]
        chosen = np.array_split(share, self.chunks_per_step)[chunk].tolist()
        seed_everything(seed, step, self.group.rank, chunk)
        pictures = (
            load_picture(self.images[i], self.preprocessing, 2 * self.preprocessing.size) for i in chosen
        )
        by_view = zip(*map(self.transform, pictures), strict=True)
        # lightly scales the bytes to floats. Turning them back loses nothing, and quarters what is sent.
        views = [torch.stack(view).mul_(255).round_().byte() for view in by_view]
        patches = self.grid[0] * self.grid[1]
        masks = random_block_mask(
            (2 * len(chosen), *self.grid),
            min_num_masks_per_block=max(1, patches * 16 // 196),
            max_num_masks_per_block=patches,
        )
        local_views = torch.stack(views[2:]) if views[2:] else views[0].new_empty(0, *views[0].shape)
        return [torch.stack(views[:2]), local_views, masks.unflatten(0, (2, -1))]

    def _normalised(self, pixels: Tensor) -> Tensor:
        return normalize(to_dtype(pixels, torch.float32, scale=True), self.mean, self.std, inplace=True)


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
    """The student, the teacher and the loss between them."""

    def __init__(self, network: Network, recipe: PretrainingRecipe, size: int) -> None:
        super().__init__()
        self.student, self.teacher = Branch(network, recipe, size), Branch(network, recipe, size)
        self.teacher.load_state_dict(self.student.state_dict())
        self.teacher.requires_grad_(False).eval()
        set_drop_path(self.student.encoder.vit, recipe.drop_path)
        self.cls_loss, self.patch_loss = DINOLoss(recipe.prototypes), IBOTPatchLoss(recipe.prototypes)

    def forward(self, global_views: Tensor, local_views: Tensor, masks: Tensor, temperature: float) -> Tensor:
        """Return the loss, and the spread of the teacher's CLS tokens: 1 if unrelated, 0 if collapsed."""
        student, teacher, batch = self.student, self.teacher, len(global_views) // 2
        masked = nn.functional.pad(masks.flatten(1), (student.encoder.vit.num_prefix_tokens, 0))  # (2B, T)
        with torch.no_grad():
            tokens = teacher.encoder.encode(global_views)
            cls_targets, patch_targets = teacher.head(tokens[:, 0]), teacher.head(tokens[masked])
            spread = nn.functional.normalize(tokens[:, 0].float(), dim=1).var(0).sum().sqrt()
        tokens = student.encoder.encode(global_views, mask=masked)
        cls_tokens = [
            tokens[:, 0],
            *([student.encoder.encode(local_views)[:, 0]] if len(local_views) else []),
        ]
        cls_logits, patch_logits = student.head(torch.cat(cls_tokens)), student.head(tokens[masked])
        with torch.autocast(global_views.device.type, enabled=False):
            loss = self.cls_loss(
                cls_targets.float().split(batch), cls_logits.float().split(batch), temperature
            )
            loss = loss + self.patch_loss(patch_targets.float(), patch_logits.float(), masks, temperature)
        return torch.stack([loss, spread])

    def update_teacher(self, momentum: float) -> None:
        """Move the teacher, an exponential moving average, towards the student."""
        update_momentum(self.student, self.teacher, momentum)
