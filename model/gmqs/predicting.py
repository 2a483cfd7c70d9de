"""From rows to predictions and traces, whichever encoder and generator a GMQS run has."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.shards import Row
from ..decoding.selection import select
from ..devices import to_device
from ..graph.edges import EDGE_NAMES
from ..prediction import Prediction, extracted
from ..scoring.rouge import Rouge
from ..trace import Origin, Trace, recording
from ..training.task import System
from .decoder import SENTENCE_ENDS
from .features import Features
from .heads import Forecast, Reasoner
from .settings import Settings

STAGE = "gmqs"  # as a run's files and its log name it
LEAST_LENGTH = 1.15  # of a generated answer in tokens, for each word that is forecast


class Output(NamedTuple):
    scores: Tensor  # of the batch's sentences
    forecast: Forecast | None
    answers: list[list[int]]  # if they are generated
    context: Any = None  # what they were generated from


class AnsweringSystem(System):
    settings: Settings
    network: Reasoner
    sorted_together = 1_024  # rows put in order of length, to be answered in batches

    def __init__(self, model: str, settings: Settings, device: torch.device) -> None:
        self.settings, self.device, self.is_compiled = settings, device, settings.compile
        self.is_abstractive = model.startswith("gmqs-abs")

    @abstractmethod
    def featurise(self, row: Row) -> Features:
        """For answering, which may read more than training does."""

    @abstractmethod
    def read_and_answer(self, batch: Any) -> Output: ...

    @abstractmethod
    def text(self, answer: list[int], row: Row) -> str:
        """One sentence a line."""

    @abstractmethod
    def unread(self, row: Row) -> str: ...

    def origins(self, output: Output, row: Row) -> list[Origin]:
        return []

    def origin(self) -> dict[str, Any]:
        """What a run records of its pretrained weights."""
        return {}

    def save_layout(self, folder: Path) -> None:
        """All of a pretrained model but its weights, so that the run does not need that model again."""

    def least_words(self, forecast: Forecast | None) -> Tensor | int:
        """Search favours short answers, so each is held to a part of its forecast length."""
        fewest, most = self.settings.min_answer_words, self.settings.max_answer_words
        return fewest if forecast is None else (LEAST_LENGTH * forecast.log_lengths.exp()).clamp(fewest, most)

    def dev_score(self, rows: list[Row]) -> float:
        """The mean of ROUGE-1 and ROUGE-2. ROUGE-L would take longer than the answers do."""
        rouge = Rouge(("rouge1", "rouge2"))
        pairs = zip(rows, self.predict(rows), strict=True)
        return fmean(fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs)

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        """One prediction for each row, in order. Always in full precision, so that batching changes none."""
        rows = iter(rows)
        while group := list(islice(rows, self.sorted_together)):
            features = list(map(self.featurise, group))
            predictions: dict[int, Prediction] = {}
            for chosen in self._batches(features):
                own = [features[index] for index in chosen]
                made = self._predictions([group[index] for index in chosen], own, self._output(own))
                predictions.update(zip(chosen, made, strict=True))
            yield from (predictions[index] for index in range(len(group)))

    @torch.no_grad()
    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        features = self.featurise(row)
        names = EDGE_NAMES if self.settings.multi_hop == "hgn" else self.settings.relation_names
        with recording(self.network.multi_hop.hops if names else ()) as weights:
            output = self._output([features])
        relations, nodes, read = features.edges.ends[0], features.edges.ends[1:], len(features.labels)
        # The row numbers its paragraphs and entities after all of its sentences, read or not.
        targets, sources = nodes + (nodes > read) * (len(row["sentences"]) - read)
        return next(self._predictions([row], [features], output)), Trace(
            scores=output.scores.cpu().numpy(),
            relations=np.array(names)[relations],
            sources=sources,
            targets=targets,
            weights=weights,
            origins=self.origins(output, row),
        )

    def _batches(self, features: list[Features]) -> Iterator[list[int]]:
        """Of similar lengths. A document of many sentences goes alone, as its edges are quadratic."""
        usual = []
        for index in sorted(range(len(features)), key=lambda index: len(features[index].words)):
            if len(features[index].labels) > self.settings.max_sentences:
                yield [index]
            else:
                usual.append(index)
        size = self.settings.batch_size
        yield from (usual[start : start + size] for start in range(0, len(usual), size))

    def _output(self, features: list[Features]) -> Output:
        return self.read_and_answer(to_device(self.batcher.collate(features), self.device))

    def _predictions(self, rows: list[Row], features: list[Features], output: Output) -> Iterator[Prediction]:
        all_scores = output.scores.cpu().split([len(own.labels) for own in features])
        for index, (row, scores) in enumerate(zip(rows, all_scores, strict=True)):
            ranked, text = scores.argsort(descending=True, stable=True).tolist(), {}
            if self.is_abstractive:
                text["answer"] = self._finished_text(output.answers[index], row)
                chosen = ranked[: self.settings.top_k or text["answer"].count("\n") + 1]
            elif self.settings.top_k:
                chosen = ranked[: self.settings.top_k]
            else:
                chosen = self._select(features, index, output.forecast)
            yield extracted(row, dict(zip(chosen, scores[chosen].tolist(), strict=True))) | text

    def _finished_text(self, answer: list[int], row: Row) -> str:
        text = self.text(answer, row)
        is_cut = len(answer) == self.settings.max_answer_words and not text.endswith(SENTENCE_ENDS)
        return text.rsplit("\n", 1)[0] if is_cut and self.settings.whole_sentences else text

    def _select(self, features: list[Features], index: int, forecast: Forecast | None) -> list[int]:
        assert forecast is not None
        odds = forecast.log_odds.split([len(own.grams.ranks) for own in features])[index].cpu().numpy()
        length = min(forecast.log_lengths[index].exp().item(), self.settings.max_answer_words)
        return select(
            features[index].grams, features[index].lengths[1:], odds, forecast.falls.cpu().numpy(), length
        )
