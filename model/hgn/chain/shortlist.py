"""The shortlist: a small MLP that scores every option of a hop from its features.

It decides the easy hops alone. For the others, it passes its best few options to the ranker.

Shapes: o option, t step of a chain.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ....pipeline.row import Row
from ...data.arrays import Columns, Example, stack
from ...data.loader import Batcher
from ...devices import inference, to_device
from ...graph.segments import NativeSegments
from ...settings import LoopSettings
from ...training import distributed
from ...training.optimiser import Task
from ..graph import Identity, identity
from ..settings import RankerSettings
from .options import COLUMNS, FEATURES, Chain, Options

_WIDTH = 64
_LEAST_PROBABILITY = 0.01  # a less likely option is not shortlisted
_SETTINGS = LoopSettings(
    batch_size=16, learning_rate=5e-3, warmup_steps=20, decay=True, epochs=24, patience=24, precision="fp32"
)


class Steps(NamedTuple):
    """The labels of a batch of search steps, whose options are laid end to end."""

    steps: Tensor  # [o], the index of each option's step
    is_right: Tensor  # [o]
    weights: Tensor  # [t], in the loss

    def loss(self, scores: Tensor) -> Tensor:
        """The negative log of the total probability of each step's right options, as a weighted sum."""
        segments, count = NativeSegments(), len(self.weights)
        probabilities = segments.softmax(scores.float()[:, None], self.steps, count)[:, 0]
        right = segments.sum(probabilities * self.is_right, self.steps, count)
        return -(right.clamp(min=1e-20).log() * self.weights).sum()


class OptionBatch(NamedTuple):
    features: Tensor  # [o, feature]
    steps: Steps


class OptionBatcher(Batcher):
    columns = COLUMNS

    def __init__(self, settings: RankerSettings) -> None:
        self.settings, self.key = settings, [settings.search, settings.hops]

    def encode(self, row: Row) -> Example:
        """A row's training steps, one for each partial chain of its supporting paragraphs.

        The labels do not give the order of the hops, so every rotation of the paragraphs is used. The steps
        of one chain length share a weight of 1.
        """
        options = Options(row, self.settings.follows_edges)
        gold, steps = options.correct([]), []
        for length in range(min(len(gold) + 1, self.settings.hops)):
            rotations = 1 if length == 0 else min(len(gold), self.settings.hops)
            for first in range(rotations):
                rotated = gold[first:] + gold[:first]
                steps.append((rotated[:length], 1 / rotations))
        return {
            "features": np.vstack([options.features(chain) for chain, _ in steps]).astype(np.float16),
            "is_right": np.concatenate([np.isin(options.available(c), options.correct(c)) for c, _ in steps]),
            "options": np.array([len(options.available(chain)) for chain, _ in steps]),
            "weights": np.array([weight for _, weight in steps], np.float32),
            "size": np.ones((1, 1), int),
        }

    def training_batch(self, examples: Columns, random: np.random.Generator | None = None) -> OptionBatch:
        features, is_right, options, weights = (
            torch.from_numpy(examples[name].values) for name in ("features", "is_right", "options", "weights")
        )
        return OptionBatch(
            features,
            Steps(torch.repeat_interleave(options), is_right, weights / len(examples["size"].counts)),
        )


class Shortlist(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(FEATURES, 1)
        self.perceptron = nn.Sequential(
            nn.Linear(FEATURES, _WIDTH), nn.ReLU(), nn.Dropout(0.3), nn.Linear(_WIDTH, 1)
        )

    def scores(self, features: Tensor) -> Tensor:
        return (self.linear(features.float()) + self.perceptron(features.float()))[:, 0]

    def forward(self, batch: OptionBatch) -> dict[str, Tensor]:
        return {"loss": batch.steps.loss(self.scores(batch.features))}

    @torch.no_grad()
    def ranked(self, options: Options, chain: Chain) -> dict[int, float]:
        """Each option's log-probability, the likeliest first."""
        features = torch.from_numpy(options.features(chain)).to(self.linear.weight.device)
        with torch.autocast(features.device.type, enabled=False):
            scores = self.eval().scores(features).log_softmax(0).tolist()
        return dict(sorted(zip(options.available(chain), scores, strict=True), key=lambda pair: -pair[1]))


def shortlisted(ranked: dict[int, float], most: int) -> dict[int, float]:
    """The options for the ranker: of the first `most`, the best and any other that is likely enough."""
    pairs = enumerate(list(ranked.items())[:most])
    return {
        option: score for rank, (option, score) in pairs if rank == 0 or score >= math.log(_LEAST_PROBABILITY)
    }


class ShortlistTask(Task):
    network: Shortlist
    batcher: OptionBatcher

    def __init__(self, ranker: RankerSettings, device: torch.device) -> None:
        self.settings, self.device = _SETTINGS, device
        self.batcher, self.network = OptionBatcher(ranker), Shortlist().to(device)
        self.dev_examples: dict[Identity, Example] = {}  # encoded once

    def dev_score(self, rows: list[Row]) -> float:
        """The geometric mean of the right chain's probability, in per cent.

        This is used in place of accuracy because the ranker relies on well calibrated probabilities.
        """
        rows, losses = [row for row in rows if row["support"]], []
        if rows:
            known = self.dev_examples
            known |= {identity(row): self.batcher.encode(row) for row in rows if identity(row) not in known}
            batch = self.batcher.training_batch(stack([known[identity(row)] for row in rows]))
            with inference():
                losses = [self.network.eval()(to_device(batch, self.device))["loss"].item()] * len(rows)
        return 100 * math.exp(-distributed.mean(losses))
