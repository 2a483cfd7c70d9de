"""GMQS as the trainer and the evaluator see it: batches, a loss, predictions and a dev score."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...pipeline.shards import END, SPECIAL_WORDS, VOCABULARY, Row, Vocabulary, read_fitted
from ..devices import to_device
from ..metrics import Rouge
from ..prediction import Prediction, extracted
from ..ragged import Ragged
from ..runs import load_weights
from ..system import System
from .batch import Batch, collate
from .features import COLUMNS, Features, featurise, kept_nodes
from .generator import Context, Stepper
from .network import GMQS
from .search import beam_search
from .settings import Settings
from .spelling import spell

STAGE = "gmqs"  # as a run's files and its log name it
_SORTED_TOGETHER = 1_024  # rows put in order of length, to be answered in batches


class GmqsBatcher:
    """Rows to batches. It holds no weights, so loader processes can have copies."""

    columns = COLUMNS
    collate = staticmethod(collate)

    def __init__(self, settings: Settings, vocabulary: Vocabulary) -> None:
        frequent = sum(count >= settings.min_word_examples for count in vocabulary.example_counts)
        self.vocabulary_size = min(settings.vocabulary_size, max(frequent, len(SPECIAL_WORDS)))
        self.settings = settings

    def featurise(self, row: Row, random: np.random.Generator | None = None) -> Features:
        return featurise(row, self.settings, self.vocabulary_size)

    def length(self, features: Features) -> int:
        return len(features.words)


class GmqsSystem(System):
    settings: Settings
    network: GMQS
    batcher: GmqsBatcher

    def __init__(self, model: str, settings: Settings, vocabulary: Vocabulary, device: torch.device) -> None:
        self.settings, self.vocabulary, self.device = settings, vocabulary, device
        self.is_abstractive = model.startswith("gmqs-abs")
        self.is_compiled = settings.compile
        self.batcher = GmqsBatcher(settings, vocabulary)
        self.network = GMQS(model, settings, self.batcher.vocabulary_size).to(device)

    def dev_score(self, rows: list[Row]) -> float:
        """The mean of ROUGE-1 and ROUGE-2. ROUGE-L would take longer than the answers do."""
        rouge = Rouge(("rouge1", "rouge2"))
        pairs = zip(rows, self.predict(rows), strict=True)
        return fmean(fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs)

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        """One prediction for each row, in order. Always in full precision, so that batching changes none."""
        self.network.eval()
        rows = iter(rows)
        while group := list(islice(rows, _SORTED_TOGETHER)):
            features = [self.batcher.featurise(row) for row in group]
            order = sorted(range(len(group)), key=lambda index: len(features[index].words))
            predictions: dict[int, Prediction] = {}
            for start in range(0, len(order), self.settings.batch_size):
                chosen = order[start : start + self.settings.batch_size]
                batch = to_device(collate([features[index] for index in chosen]), self.device)
                predictions.update(zip(chosen, self._predict([group[i] for i in chosen], batch), strict=True))
            yield from (predictions[index] for index in range(len(group)))

    def search(self, context: Context) -> list[list[int]]:
        assert self.network.generator is not None
        return beam_search(
            Stepper(self.network.generator, context, self.settings.beam_size),
            examples=len(context.source.words),
            beams=self.settings.beam_size,
            min_words=self.settings.min_answer_words,
            max_words=self.settings.max_answer_words,
            device=self.device,
        )

    @torch.no_grad()
    def _predict(self, rows: list[Row], batch: Batch) -> list[Prediction]:
        reading = self.network.read(batch)
        if not self.is_abstractive:
            return self._top_sentences(rows, batch, self.network.sentence_logits(reading).sigmoid())
        assert self.network.generator is not None
        context = self.network.generator.remember(*reading, batch)
        answers = self.search(context)
        if self.network.extractor is None:
            scores = self._pointer_shares(answers, context, batch)
        else:
            scores = self.network.sentence_logits(reading).sigmoid()
        return [
            prediction | {"answer": spell(self._shard_ids(answer, row), row, self.vocabulary)}
            for row, answer, prediction in zip(
                rows, answers, self._top_sentences(rows, batch, scores), strict=True
            )
        ]

    def _top_sentences(self, rows: list[Row], batch: Batch, scores: Tensor) -> list[Prediction]:
        predictions = []
        for row, own in zip(rows, scores.cpu().split(batch.outlines.lengths().tolist()), strict=True):
            top = own.argsort(descending=True, stable=True)[: self.settings.top_k]
            predictions.append(extracted(row, dict(zip(top.tolist(), own[top].tolist(), strict=True))))
        return predictions

    def _pointer_shares(self, answers: list[list[int]], context: Context, batch: Batch) -> Tensor:
        """gmqs-abs has no extractor. A sentence's score is its mean share of α̂ over the answer."""
        assert self.network.generator is not None
        ended = [[*answer, END] for answer in answers]
        steps = to_device(Ragged.from_lengths(np.array([len(answer) for answer in ended])), self.device)
        words = torch.tensor(list(chain.from_iterable(ended)), device=self.device)
        copy = self.network.generator(words, steps, context).copy[:, batch.questions.mask.size(1) :]
        shares = batch.documents.pack(steps.mean(torch.nn.functional.normalize(copy, p=1, dim=1, eps=1e-30)))
        return batch.sentences.pad(shares).sum(dim=1)

    def _shard_ids(self, answer: list[int], row: Row) -> list[int]:
        """Undo `featurise`'s numbering of the copied words."""
        size = self.batcher.vocabulary_size
        copied = sorted(
            {word for node in kept_nodes(row["word_ids"], self.settings) for word in node if word >= size}
        )
        return [word if word < size else copied[word - size] for word in answer]


def load_gmqs(
    folder: str, description: dict[str, Any], device: torch.device, changes: dict[str, Any]
) -> GmqsSystem:
    """Both scatter back ends agree, so native is used unless asked."""
    settings = replace(
        Settings(**description["settings"]), **{"scatter": "native", "compile": False, **changes}
    )
    vocabulary = Vocabulary.from_json(read_fitted(folder, description["fitted"])[VOCABULARY])
    system = GmqsSystem(description["model"], settings, vocabulary, device)
    load_weights(system.network, folder, STAGE)
    return system
