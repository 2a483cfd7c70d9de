"""One training step, what it needs of a model, and the learning-rate schedule."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ...pipeline.row import Row
from ..data.loader import Batcher
from ..devices import attention_backends, autocast, in_bf16
from ..settings import LoopSettings
from .distributed import world_size

MAX_GRADIENT_NORM = 1.0
_LONGEST_WARMUP = 0.1  # as a share of the run
_MOST_COMPILATIONS = 64  # the batch shapes that one process may compile; dynamo's default is 8


class Task(ABC):
    """A network to train, with its batches and its dev score."""

    settings: LoopSettings
    device: torch.device
    batcher: Batcher
    network: nn.Module  # takes a batch, and returns its losses by name, with their total as "loss"
    is_compiled = False
    has_unused_weights = False  # whether a step may leave a trainable weight without a gradient

    @abstractmethod
    def dev_score(self, rows: list[Row]) -> float:
        """A score where higher is better. Each process has its own `rows`, so use `distributed.mean`."""

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        """The trainable weights, grouped by the factor that multiplies their learning rate."""
        return {1: list(self.network.parameters())}

    def before_step(self, progress: float) -> None:  # noqa: B027
        """A hook for gradual unfreezing. `progress` is the share of the run that is over."""


@dataclass(kw_only=True)
class Schedule:
    """A run ends at whichever limit comes first: examples, steps or minutes. The rate is fitted to that."""

    settings: LoopSettings
    max_examples: int
    max_steps: int | None
    max_minutes: float | None
    examples: int = 0
    steps: int = 0
    minutes: float = 0

    def progress(self, ahead: int = 0) -> float:
        """The share of the run that is over, `ahead` steps from now."""
        return max(
            (self.examples + ahead * self.settings.batch_size) / self.max_examples,
            (self.steps + ahead) / self.max_steps if self.max_steps else 0,
            self.minutes / self.max_minutes if self.max_minutes else 0,
        )

    def learning_rate(self) -> float:
        warmed = max((self.steps + 1) / self.settings.warmup_steps, self.progress(ahead=1) / _LONGEST_WARMUP)
        left = max(0, 1 - self.progress()) if self.settings.decay else 1
        return self.settings.learning_rate * min(warmed, 1) * left


class Optimiser:
    """Takes training steps. A step reads no value back from the device, so the host never waits for a GPU."""

    def __init__(self, task: Task) -> None:
        self.network, self.device, precision = task.network, task.device, task.settings.precision
        self.in_bf16 = in_bf16(self.device, precision)
        groups = task.parameters_by_rate()
        self.parameters = list(chain.from_iterable(groups.values()))
        self.adam = torch.optim.Adam(
            [
                {"params": parameters, "multiple": multiple}
                for multiple, parameters in groups.items()
                if parameters
            ],
            betas=(0.9, 0.98),
            fused=True,
        )
        self.has_cuda_graphs = task.is_compiled and self.device.type == "cuda"
        self.losses: Any = self.network
        if task.is_compiled:
            torch._dynamo.config.recompile_limit = _MOST_COMPILATIONS
            torch._dynamo.config.optimize_ddp = False  # it would cut the step into many CUDA graphs
            mode = "reduce-overhead" if self.has_cuda_graphs else None
            self.losses = torch.compile(self.network, dynamic=False, fullgraph=True, mode=mode)
        if world_size() > 1:
            task.before_step(1)  # unfreeze everything, since DDP ignores weights that are frozen now
            self.losses = DistributedDataParallel(self.losses, find_unused_parameters=task.has_unused_weights)

    def step(self, parts: Sequence[tuple[tuple, float]], learning_rate: float) -> dict[str, Tensor]:
        """Take one step, and return this process's share of the losses.

        `parts` are micro-batches, each with its share of the batch that all the processes have together.
        """
        self.network.train()
        if self.has_cuda_graphs and len(parts) > 1:  # or each replay would overwrite the last's gradients
            for parameter in self.parameters:
                parameter.grad = torch.zeros_like(parameter)
        totals: dict[str, Any] = defaultdict(float)
        for number, (batch, share) in enumerate(parts, start=1):
            if self.has_cuda_graphs:
                torch.compiler.cudagraph_mark_step_begin()
            skips_sync = world_size() > 1 and number < len(parts)
            # A checkpointed layer runs again in the backward pass, and must choose the same attention kernel.
            with self.losses.no_sync() if skips_sync else nullcontext(), attention_backends():
                with autocast(self.device, self.in_bf16):
                    losses = self.losses(batch)
                (losses["loss"] * (share * world_size())).backward()  # DDP divides by the world size
            for name, loss in losses.items():
                totals[name] += share * loss.detach()
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        for group in self.adam.param_groups:
            group["lr"] = learning_rate * group["multiple"]
        self.adam.step()
        self.adam.zero_grad()
        return totals
