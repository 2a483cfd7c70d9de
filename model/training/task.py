"""What the training loop needs of a model: batches, a loss and a dev score."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from ...pipeline.shards import Row
from ..data.sampler import Batcher
from ..settings import LoopSettings


class System(ABC):
    settings: LoopSettings
    device: torch.device
    batcher: Batcher
    network: nn.Module  # from a batch to its losses by name, with their total as "loss"
    is_compiled = False

    @abstractmethod
    def dev_score(self, rows: list[Row]) -> float:
        """Higher is better."""

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        """By their multiple of the learning rate."""
        return {1: list(self.network.parameters())}

    def before_step(self, progress: float) -> None:  # noqa: B027
        """`progress` is the share of the run that is over."""
