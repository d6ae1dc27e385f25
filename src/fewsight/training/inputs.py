"""What the model under training is fed: stored tokens where the trunk is frozen, otherwise pixels."""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from fewsight.encoder import Readout
from fewsight.episodes.sampling import Sampler
from fewsight.features.stored_features import StoredFeatures
from fewsight.images import Preprocessing, UnreadableImage, load_picture, load_pixels
from fewsight.training.process_group import ProcessGroup


def seed_everything(*key: int) -> None:
    """Seed Python, NumPy and torch from a key, such as (seed, step).

    Each piece of work has its own key, so it is the same after a resume and in any process.
    """
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def augmentation(steps: Sequence[str], size: int, mean: Sequence[float]) -> v2.Compose:
    """Build the transform from a PIL image to an augmented (3, size, size) uint8 tensor."""
    known = {
        "resize": v2.Resize(size * 256 // 224),
        "crop": v2.RandomCrop(size, pad_if_needed=True),
        "resized-crop": v2.RandomResizedCrop(size),
        "flip": v2.RandomHorizontalFlip(),
        "vertical-flip": v2.RandomVerticalFlip(),
        "jitter": v2.ColorJitter(0.4, 0.4, 0.4),
    }
    resize = v2.Resize((size, size), v2.InterpolationMode.BICUBIC)  # does nothing after a crop
    erase = [v2.RandomErasing(value=[255 * channel for channel in mean])] if "erase" in steps else []
    return v2.Compose([*(known[step] for step in steps if step != "erase"), resize, v2.PILToTensor(), *erase])


@dataclass(frozen=True)
class PixelEpisodes:
    """Loads and augments an episode's images, support first: (B, H, W, 3) uint8."""

    sampler: Sampler
    preprocessing: Preprocessing
    augment: v2.Compose | None

    def __call__(self, index: int) -> Tensor:
        seed_everything(self.sampler.seed, index)
        sampled = self.sampler.images_in([index])
        images = [sampled[number] for number in self.sampler.episode(index).numbers]
        if self.augment is None:
            return torch.from_numpy(np.stack([load_pixels(image, self.preprocessing) for image in images]))
        pictures = (load_picture(image, self.preprocessing, 3 * self.preprocessing.size) for image in images)
        return torch.stack([self.augment(picture).permute(1, 2, 0) for picture in pictures])


def token_episodes(
    features: StoredFeatures, readout: Readout, sampler: Sampler, indices: Iterable[int]
) -> Iterator[Tensor]:
    return (torch.from_numpy(features.load(sampler.episode(index).numbers)[readout]) for index in indices)


def prefetched(
    make: Callable[[int], Any], indices: Sequence[int], group: ProcessGroup, workers: int | None
) -> Iterator[Any]:
    """Yield `make(i)` for each index, from worker processes that run ahead so that a GPU never waits.

    make: returns a tensor or a list of them. Each worker runs two calls ahead, so keep a call small.
    workers: by default this process's share of the cores beside a GPU, and none on a CPU.
    """
    if workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        share = cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        workers = 0 if group.hardware.device == "cpu" else min(max(share - 1, 1), 16)
    loader = DataLoader(
        _IndexedDataset(make),
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        collate_fn=_by_pipe if workers else None,
        # A fork would copy the state of OpenVINO's and CUDA's threads without the threads.
        multiprocessing_context="spawn" if workers else None,
        pin_memory=group.hardware.device.startswith("cuda"),
        generator=torch.Generator(),
    )
    for item in loader:
        if isinstance(item, UnreadableImage):
            raise item
        yield item


@dataclass(frozen=True)
class _IndexedDataset(torch.utils.data.Dataset):
    """Presents a function of an index as a data set."""

    make: Callable[[int], Any]

    def __getitem__(self, index: int) -> Any:
        try:
            return self.make(index)
        except UnreadableImage as error:  # raised in a worker, it would come back as a traceback
            return error


@dataclass(frozen=True)
class _PipedTensor:
    """Leaves a worker as bytes, and arrives as a tensor.

    torch would pass a tensor through shared memory, of which Docker gives only 64 MB.
    """

    tensor: Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self.tensor.numpy(),)


def _by_pipe(item: Any) -> Any:
    if isinstance(item, list):
        return [_PipedTensor(tensor) for tensor in item]
    return _PipedTensor(item) if isinstance(item, Tensor) else item
