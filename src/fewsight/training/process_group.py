"""The processes that train together: one, or as many as `torchrun` started."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from fewsight.encoder import Hardware, choose_hardware
from fewsight.errors import FewsightError
from fewsight.progress import say

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train together, and their collective operations."""

    hardware: Hardware
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Tell whether this is rank 0. It alone uses the run's folder, so machines need share no disk."""
        return self.rank == 0

    def say(self, message: str) -> None:
        if self.is_main:
            say(message)

    def check_divisible(self, name: str, count: int) -> int:
        """Return the count, or raise an error if the processes cannot share it evenly."""
        if count % self.world_size:
            raise FewsightError(f"{name} is {count}, which {self.world_size} processes cannot share evenly.")
        return count

    def all_gather(self, value: T) -> list[T]:
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None] * self.world_size
        distributed.all_gather_object(values, value)
        return values

    def run_on_main(self, work: Callable[[], T]) -> T:
        """Run the work on the main process, and give every process its result or its error."""
        outcome: list[Any] = [None]
        if self.is_main:
            try:
                outcome[0] = work()
            except FewsightError as error:
                outcome[0] = error
        if self.world_size > 1:
            distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], FewsightError):
            raise outcome[0]
        return outcome[0]

    def main_first(self, work: Callable[[], T]) -> T:
        """Run the work on the main process, which fills the caches, and then on the others."""
        results: list[T] = []
        self.run_on_main(lambda: results.append(work()))
        return results[0] if self.is_main else work()

    def sum_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if self.world_size == 1 or not gradients:
            return
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(flat)
        for gradient, summed in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(summed.view_as(gradient))

    def sum(self, values: torch.Tensor) -> list[float]:
        """Sum a vector over the processes, in place."""
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values.tolist()


@contextmanager
def join_process_group(hardware: Hardware) -> Iterator[ProcessGroup]:
    """Join the other processes that `torchrun` started, or make a group of one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(hardware)
        return
    on_cuda = hardware.device.startswith("cuda")
    if on_cuda:
        hardware = choose_hardware(f"cuda:{os.environ['LOCAL_RANK']}", hardware.precision)
        torch.cuda.set_device(hardware.device)
    # The others wait while the main process encodes a data set, which can take hours.
    distributed.init_process_group("nccl" if on_cuda else "gloo", timeout=timedelta(hours=12))
    try:
        yield ProcessGroup(hardware, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
