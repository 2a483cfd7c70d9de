"""The processes that train one run: this one alone, or those that `torchrun` started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from io import StringIO

import torch
import torch.distributed as dist
from torch import Tensor

_PATIENCE = timedelta(hours=12)  # the others wait while one scores dev, or computes node features


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among the processes on this machine
    local_size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone scores dev, prints, and writes the run."""
        return self.rank == 0

    def greatest(self, *values: float) -> list[float]:
        """Each value's maximum over the team. It goes between the hosts, so no GPU is waited for."""
        if self.size == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        return shared.tolist()

    def meet(self) -> None:
        self.greatest(0)

    def average(self, tensors: Sequence[Tensor], share: float) -> None:
        """In place, weighted by each process's `share`. Unlike DDP, this lets layers be unfrozen later."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]).mul_(share)
            dist.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(total.view_as(tensor))


ALONE = Team()


@contextmanager
def joining() -> Iterator[Team]:
    if not dist.is_torchelastic_launched():
        yield ALONE
        return
    # An optimiser would import this later, and its default arguments would then keep the group alive.
    # Gloo's threads would outlast `destroy_process_group`, and could abort the process as it ends.
    import_module("torch.distributed.nn")
    team = Team(*(int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")))
    if has_gpu := torch.cuda.is_available():
        torch.cuda.set_device(team.local_rank)
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_gpu else "gloo", timeout=_PATIENCE)
    try:
        if team.leads:
            yield team
        else:
            with redirect_stdout(StringIO()):
                yield team
    finally:
        dist.destroy_process_group()
