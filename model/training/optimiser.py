"""One training step, and the learning-rate schedule."""

from dataclasses import dataclass
from itertools import chain

import torch
import torch.fx.experimental._config
from torch import Tensor, nn

from ..devices import has_bf16, to_device
from ..settings import LoopSettings
from .distributed import ALONE, Team
from .task import System

MAX_GRADIENT_NORM = 1.0
_LONGEST_WARMUP = 0.1  # of a run


@dataclass(kw_only=True)
class Schedule:
    """A run ends at its first limit: examples, steps or minutes. The learning rate follows that one."""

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
    """Nothing in a step reads a value back, so on a GPU the host runs ahead of it."""

    def __init__(self, system: System, team: Team = ALONE) -> None:
        self.team = team
        self.network, self.device, precision = system.network, system.device, system.settings.precision
        self.in_bf16 = has_bf16(self.device) if precision == "auto" else precision == "bf16"
        groups = system.parameters_by_rate()
        self.parameters = list(chain.from_iterable(groups.values()))
        self.adam = torch.optim.Adam(
            [{"params": own, "multiple": multiple} for multiple, own in groups.items() if own],
            betas=(0.9, 0.98),
            fused=True,
        )
        self.losses = self.network.__call__
        if system.is_compiled:
            # Otherwise two sizes that happen to be equal in the first batch are taken to be always equal.
            torch.fx.experimental._config.use_duck_shape = False
            self.losses = torch.compile(self.network, dynamic=True, fullgraph=True)

    def step(self, batch: tuple, learning_rate: float, share: float = 1) -> dict[str, Tensor]:
        """`share` is the part of the team's batch that this one is."""
        self.network.train()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bf16):
            losses = self.losses(to_device(batch, self.device))
        losses["loss"].backward()
        losses = {name: loss.detach().clone() for name, loss in losses.items()}
        self.team.average([*losses.values(), *(p.grad for p in self.parameters if p.grad is not None)], share)
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        for group in self.adam.param_groups:
            group["lr"] = learning_rate * group["multiple"]
        self.adam.step()
        self.adam.zero_grad()
        return losses
