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
class Team:
    hardware: Hardware
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader reads and writes the run's folder, so machines need share no disk."""
        return self.rank == 0

    def say(self, message: str) -> None:
        if self.leads:
            say(message)

    def check_shares(self, name: str, count: int) -> int:
        if count % self.size:
            raise FewsightError(f"{name} is {count}, which {self.size} processes cannot share evenly.")
        return count

    def gather(self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values

    def from_leader(self, work: Callable[[], T]) -> T:
        """The leader does the work. All get its result, or its refusal."""
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome[0] = work()
            except FewsightError as error:
                outcome[0] = error
        if self.size > 1:
            distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], FewsightError):
            raise outcome[0]
        return outcome[0]

    def leader_first(self, work: Callable[[], T]) -> T:
        """All do the work, but the others only once the leader has filled the caches."""
        results: list[T] = []
        self.from_leader(lambda: results.append(work()))
        return results[0] if self.leads else work()

    def sum_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if self.size == 1 or not gradients:
            return
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        distributed.all_reduce(flat)
        for gradient, summed in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
            gradient.copy_(summed.view_as(gradient))

    def sum(self, values: torch.Tensor) -> list[float]:
        if self.size > 1:
            distributed.all_reduce(values)
        return values.tolist()


@contextmanager
def join_team(hardware: Hardware) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(hardware)
        return
    on_cuda = hardware.device.startswith("cuda")
    if on_cuda:
        hardware = choose_hardware(f"cuda:{os.environ['LOCAL_RANK']}", hardware.precision)
        torch.cuda.set_device(hardware.device)
    # The others wait while the leader encodes a data set, which can take hours.
    distributed.init_process_group("nccl" if on_cuda else "gloo", timeout=timedelta(hours=12))
    try:
        yield Team(hardware, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
