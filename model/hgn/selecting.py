"""The selector as the trainer and the reader see it: scores for sentences, and which to report."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from ...pipeline.shards import YES_NO, Row
from ..devices import to_device
from ..hotpot_metrics import support_scores
from ..system import System
from .graph_batch import GraphBatcher
from .node_features import NodeEncoder
from .selector import Selector
from .settings import SelectorSettings

FEWEST_FACTS = 2  # every question needs two articles
_THRESHOLDS = np.arange(0.1, 0.9, 0.05)
_ROWS_AT_ONCE = 64


class Selection(NamedTuple):
    scores: np.ndarray  # per sentence, the probability that it is a supporting fact
    is_yes_no: bool

    def top(self, count: int) -> list[int]:
        return np.argsort(-self.scores, kind="stable")[:count].tolist()

    def above(self, threshold: float) -> list[int]:
        return self.top(max(FEWEST_FACTS, int((self.scores > threshold).sum())))


class SelectorSystem(System):
    settings: SelectorSettings
    network: Selector
    batcher: GraphBatcher

    def __init__(self, settings: SelectorSettings, device: torch.device, revision: str | None = None) -> None:
        self.settings, self.device = settings, device
        self.encoder = NodeEncoder(settings, device, revision)
        self.batcher = GraphBatcher(settings, self.encoder.cache)
        self.network = Selector(settings, self.encoder.width).to(device)

    def dev_score(self, rows: list[Row]) -> float:
        """Support F1 at the best threshold, which it sets. A wrong question type scores 0."""
        pairs = [
            (row["support"], selection)
            for row, selection in zip(rows, self.select(rows), strict=True)
            if selection.is_yes_no == (" ".join(row["answer"]) in YES_NO)
        ]
        scores = [
            sum(support_scores(selection.above(threshold), support)["f1"] for support, selection in pairs)
            / len(rows)
            for threshold in _THRESHOLDS
        ]
        self.network.threshold.fill_(_THRESHOLDS[np.argmax(scores)])
        return max(scores)

    @torch.no_grad()
    def select(self, rows: Iterable[Row]) -> Iterator[Selection]:
        self.network.eval()
        rows = iter(rows)
        while group := list(islice(rows, _ROWS_AT_ONCE)):
            self.encoder.fill_cache(group)
            batch = self.batcher.collate([self.batcher.featurise(row) for row in group])
            logits = self.network.logits(to_device(batch, self.device))
            scores = logits.sentence.sigmoid().cpu().split([len(row["sentences"]) for row in group])
            for own, logit in zip(scores, logits.question_type.tolist(), strict=True):
                yield Selection(own.numpy(), logit > 0)
