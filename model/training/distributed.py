"""The process group that `torchrun` starts. Without one, every function here acts as a group of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from datetime import timedelta
from importlib import import_module
from io import StringIO
from typing import Any

import torch
import torch.distributed as dist

from ...errors import UserError

_TIMEOUT = timedelta(hours=12)  # long, because the others wait while one process fills the cache


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join torchrun's process group, if there is one, and silence every process but rank 0."""
    if not dist.is_torchelastic_launched():
        yield
        return
    # An optimiser would import this later, and its default arguments would then keep the group alive.
    # Gloo's threads would outlast `destroy_process_group`, and could abort the process as it ends.
    import_module("torch.distributed.nn")
    if has_gpu := device.type == "cuda":
        if device.index is not None:
            raise UserError("Under torchrun, each process takes its own GPU. Use --device cuda.")
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_gpu else "gloo", timeout=_TIMEOUT)
    try:
        with redirect_stdout(StringIO()) if rank() else nullcontext():
            yield
    finally:
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def local_rank_and_size() -> tuple[int, int]:
    """This process's rank on its machine, and the number of processes on that machine."""
    if world_size() == 1:
        return 0, 1
    return int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])


def all_reduce(*values: float, op: Any = dist.ReduceOp.SUM) -> list[float]:
    """Reduce numbers over all processes. They travel as CPU tensors, so this never waits for a GPU."""
    if world_size() == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64)
    dist.all_reduce(shared, op)
    return shared.tolist()


def all_gather(value: Any) -> list[Any]:
    """Every process's `value`, in order of rank."""
    values = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def barrier() -> None:
    all_reduce(0)


def mean(values: list[float]) -> float:
    """The mean of the `values` of all processes together."""
    total, count = all_reduce(sum(values), len(values))
    return total / count


@contextmanager
def local_rank_zero_first() -> Iterator[None]:
    """Let one process of each machine run the block first, so that the others find its result cached."""
    if is_waiting := local_rank_and_size()[0] > 0:
        barrier()
    yield
    if not is_waiting:
        barrier()
