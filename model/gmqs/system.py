"""GMQS as the trainer and the evaluator see it: batches, a loss, predictions and a dev score."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from ...pipeline.shards import SPECIAL_WORDS, VOCABULARY, Row, Vocabulary, read_fitted
from ..devices import to_device
from ..graph import hierarchy
from ..metrics import Rouge
from ..onednn import OneDnnLinear
from ..prediction import Prediction, extracted
from ..runs import load_weights
from ..settings import refuse_others
from ..system import System
from ..trace import Trace, recording
from .batch import Batch, collate
from .features import COLUMNS, Features, featurise, kept_nodes
from .forecast import Forecast
from .generator import Context, Stepper
from .grams import stem_ids
from .guide import SENTENCE_ENDS
from .network import GMQS
from .search import beam_search
from .selection import select
from .settings import ANSWER_SETTINGS, EXTRACT_SETTINGS, Settings
from .spelling import spell, spell_words
from .tracing import pointer_shares, word_origins

STAGE = "gmqs"  # as a run's files and its log name it
_SORTED_TOGETHER = 1_024  # rows put in order of length, to be answered in batches


class Output(NamedTuple):
    scores: tuple[Tensor, ...]  # of each example's sentences
    answers: list[list[int]]  # if they are generated
    context: Context | None
    forecast: Forecast | None  # if it is to choose the sentences


class GmqsBatcher:
    """Rows to batches. It holds no weights, so loader processes can have copies."""

    collate = staticmethod(collate)

    def __init__(self, settings: Settings, vocabulary: Vocabulary) -> None:
        frequent = sum(count >= settings.min_word_examples for count in vocabulary.example_counts)
        self.vocabulary_size = min(settings.vocabulary_size, max(frequent, len(SPECIAL_WORDS)))
        self.settings, self.stem_of = settings, stem_ids(vocabulary) if settings.forecast else None
        self.columns = (*COLUMNS, *(hierarchy.COLUMNS if settings.multi_hop == "hgn" else ()))

    def featurise(self, row: Row, random: np.random.Generator | None = None) -> Features:
        return featurise(row, self.settings, self.vocabulary_size, self.stem_of)

    def lengths(self, rows: pa.Table) -> np.ndarray:
        """The tokens within the caps."""
        nodes = pc.list_slice(rows["word_ids"].combine_chunks(), 0, self.settings.max_sentences + 1)
        tokens = nodes.flatten().value_lengths().to_numpy().clip(1, self.settings.max_sentence_words)
        return np.bincount(nodes.value_parent_indices(), tokens)


class GmqsSystem(System):
    settings: Settings
    network: GMQS
    batcher: GmqsBatcher

    def __init__(self, model: str, settings: Settings, vocabulary: Vocabulary, device: torch.device) -> None:
        self.settings, self.vocabulary, self.device = settings, vocabulary, device
        self.is_abstractive = model.startswith("gmqs-abs")
        self.is_compiled, self.answering = settings.compile, settings.for_answering()
        self.batcher = GmqsBatcher(settings, vocabulary)
        ends = [
            at
            for at, word in enumerate(vocabulary.words)
            if word in SENTENCE_ENDS and at < self.batcher.vocabulary_size
        ]
        self.network = GMQS(model, settings, self.batcher.vocabulary_size, ends).to(device)

    def dev_score(self, rows: list[Row]) -> float:
        """The mean of ROUGE-1 and ROUGE-2. ROUGE-L would take longer than the answers do."""
        rouge = Rouge(("rouge1", "rouge2"))
        pairs = zip(rows, self.predict(rows), strict=True)
        return fmean(fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs)

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        """One prediction for each row, in order. Always in full precision, so that batching changes none."""
        rows = iter(rows)
        while group := list(islice(rows, _SORTED_TOGETHER)):
            features = list(map(self._featurise, group))
            predictions: dict[int, Prediction] = {}
            for chosen in self._batches(features):
                own = [features[index] for index in chosen]
                output = self.read_and_answer(to_device(collate(own), self.device))
                predictions.update(
                    zip(chosen, self._predictions([group[i] for i in chosen], own, output), strict=True)
                )
            yield from (predictions[index] for index in range(len(group)))

    @torch.no_grad()
    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        batch = collate(features := [self._featurise(row)])
        edges, read = batch.edges, len(batch.labels)
        names = hierarchy.EDGE_NAMES if self.settings.multi_hop == "hgn" else self.settings.relation_names
        unread = len(row["sentences"]) - read  # the row numbers paragraphs and entities after these
        with recording(self.network.multi_hop.hops if names else ()) as weights:
            output = self.read_and_answer(to_device(batch, self.device))
        origins = []
        if output.context and self.network.generator:
            spelt = spell_words(self._shard_ids(output.answers[0], row), row, self.vocabulary)
            origins = word_origins(self.network.generator, output.answers[0], spelt, output.context)
        return self._predictions([row], features, output)[0], Trace(
            scores=output.scores[0].numpy(),
            relations=np.array(names)[edges.relations.numpy()],
            sources=(edges.sources + unread * (edges.sources > read)).numpy(),
            targets=(edges.targets + unread * (edges.targets > read)).numpy(),
            weights=weights,
            origins=origins,
        )

    def unread(self, row: Row) -> str:
        caps, nodes = self.answering, row["word_ids"]
        read = sum(min(len(node), caps.max_sentence_words) for node in nodes[: caps.max_sentences + 1])
        if not (dropped := sum(map(len, nodes)) - read):
            return ""
        reads = f"the first {caps.max_sentence_words} tokens of a sentence"
        if not caps.whole_documents:
            reads += f", and the first {caps.max_sentences} sentences. --whole-documents reads on"
        return f"{dropped:,} of {read + dropped:,} tokens were not read: this run reads {reads}."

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

    def _featurise(self, row: Row) -> Features:
        return featurise(row, self.answering, self.batcher.vocabulary_size, self.batcher.stem_of)

    def _batches(self, features: list[Features]) -> Iterator[list[int]]:
        """Of similar lengths. A document past the training cap goes alone, as its edges are quadratic."""
        usual = []
        for index in sorted(range(len(features)), key=lambda index: len(features[index].words)):
            if len(features[index].labels) > self.settings.max_sentences:
                yield [index]
            else:
                usual.append(index)
        size = self.settings.batch_size
        yield from (usual[start : start + size] for start in range(0, len(usual), size))

    @torch.no_grad()
    def read_and_answer(self, batch: Batch) -> Output:
        network, answers, context = self.network.eval(), [], None
        with OneDnnLinear():
            reading = network.read(batch)
            if self.is_abstractive and network.generator:
                context = network.generator.remember(*reading, batch)
                answers = self.search(context)
        if network.extractor is None and network.generator and context:
            scores = pointer_shares(network.generator, answers, context, batch)
        else:
            scores = network.sentence_logits(reading).sigmoid()
        forecast = None
        if not (self.is_abstractive or self.settings.top_k):
            forecast = Forecast(*(part.cpu() for part in network.forecast(reading, batch)))
        return Output(scores.cpu().split(batch.outlines.lengths().tolist()), answers, context, forecast)

    def _predictions(self, rows: list[Row], features: list[Features], output: Output) -> list[Prediction]:
        predictions, first_word = [], 0
        for index, (row, own, scores) in enumerate(zip(rows, features, output.scores, strict=True)):
            text = ""
            if self.is_abstractive:
                text = spell(self._shard_ids(output.answers[index], row), row, self.vocabulary)
            top = scores.argsort(descending=True, stable=True)[
                : self.settings.top_k or text.count("\n") + 1
            ].tolist()
            if (forecast := output.forecast) is not None:
                odds = forecast.log_odds[first_word : (first_word := first_word + own.lengths[1:].sum())]
                expected = min(forecast.log_lengths[index].exp().item(), self.settings.max_answer_words)
                top = select(own.grams, own.lengths[1:], odds.numpy(), forecast.falls.numpy(), expected)
            prediction = extracted(row, dict(zip(top, scores[top].tolist(), strict=True)))
            predictions.append(prediction | ({"answer": text} if self.is_abstractive else {}))
        return predictions

    def _shard_ids(self, answer: list[int], row: Row) -> list[int]:
        """Undo `featurise`'s numbering of the copied words."""
        size = self.batcher.vocabulary_size
        copied = sorted(
            {word for node in kept_nodes(row["word_ids"], self.answering) for word in node if word >= size}
        )
        return [word if word < size else copied[word - size] for word in answer]


def load_gmqs(
    folder: str,
    description: dict[str, Any],
    device: torch.device,
    changes: dict[str, Any],
    allowed: Collection[str] = (),
) -> GmqsSystem:
    """By default only an answer's settings may change. The scatter back ends agree, so native is used."""
    model = description["model"]
    refuse_others(
        changes,
        allowed or (ANSWER_SETTINGS if "-abs" in model else EXTRACT_SETTINGS),
        f"a trained {model} run",
    )
    settings = Settings(**description["settings"]).changed({"scatter": "native", "compile": False, **changes})
    vocabulary = Vocabulary.from_json(read_fitted(folder, description["fitted"])[VOCABULARY])
    system = GmqsSystem(model, settings, vocabulary, device)
    load_weights(system.network, folder, STAGE)
    return system
