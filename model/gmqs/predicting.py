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
from ..data.sampler import micro_batches
from ..decoding.detokenise import SENTENCE_ENDS
from ..decoding.selection import select
from ..devices import inference
from ..graph.edges import HIERARCHY, SELF_LOOP
from ..prediction import Prediction, extracted
from ..scoring.rouge import Rouge
from ..trace import Origin, Trace, recording
from ..training import distributed
from ..training.optimiser import Task
from .batch import BoundedBatcher
from .features import Example
from .heads import NGramOdds, Reasoner
from .settings import Settings, Variant

LEAST_LENGTH = 1.15  # of a generated answer in tokens, for each word that the n-gram head predicts


class Output(NamedTuple):
    scores: Tensor  # of the batch's sentences
    odds: NGramOdds | None
    answers: list[list[int]]  # if they are generated
    context: Any = None  # what they were generated from


def _distinct(chosen: list[int], row: Row) -> list[int]:
    """Of a sentence that the document repeats, the first that was chosen."""
    first: dict[str, int] = {}
    for index in chosen:
        first.setdefault(row["sentences"][index].casefold(), index)
    return list(first.values())


class GmqsTask(Task):
    settings: Settings
    network: Reasoner
    batcher: BoundedBatcher
    gives_answers = True
    sorted_together = 1_024  # rows put in order of length, to be answered in batches

    def __init__(self, variant: Variant, settings: Settings, device: torch.device) -> None:
        self.variant, self.settings, self.device, self.is_compiled = (
            variant,
            settings,
            device,
            settings.compile,
        )
        self.width = settings.width  # of its widest states

    @abstractmethod
    def encode(self, row: Row) -> Example:
        """For answering, which may read more than training does."""

    @abstractmethod
    def answer_batch(self, rows: list[Row], examples: list[Any]) -> Output: ...

    @abstractmethod
    def text(self, answer: list[int], row: Row) -> str:
        """One sentence a line."""

    @abstractmethod
    def unread(self, row: Row) -> str: ...

    def word_origins(self, output: Output, row: Row) -> list[Origin]:
        return []

    def describe_pretrained(self) -> dict[str, Any]:
        """For the run's description."""
        return {}

    def save_pretrained_layout(self, folder: Path) -> None:
        """All of a pretrained model but its weights, so that the run does not need that model again."""

    def least_words(self, odds: NGramOdds | None) -> Tensor | int:
        """Search favours short answers, so each is held to a part of its predicted length."""
        fewest, most = self.settings.min_answer_words, self.settings.max_answer_words
        return fewest if odds is None else (LEAST_LENGTH * odds.log_lengths.exp()).clamp(fewest, most)

    def dev_score(self, rows: list[Row]) -> float:
        """The mean of ROUGE-1 and ROUGE-2. ROUGE-L would take longer than the answers do."""
        rouge, pairs = Rouge(("rouge1", "rouge2")), zip(rows, self.predict(rows), strict=True)
        return distributed.mean([fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs])

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        rows = iter(rows)
        while group := list(islice(rows, self.sorted_together)):
            examples = list(map(self.encode, group))
            predictions: dict[int, Prediction] = {}
            for chosen in self._batches(examples):
                own = [group[index] for index in chosen], [examples[index] for index in chosen]
                with inference(self.device, self.width):
                    output = self.answer_batch(*own)
                predictions.update(zip(chosen, self._predictions(*own, output), strict=True))
            yield from (predictions[index] for index in range(len(group)))

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        example = self.encode(row)
        names = [*HIERARCHY, SELF_LOOP] if self.settings.multi_hop == "hgn" else self.settings.relation_names
        with (
            inference(self.device, self.width),
            recording(self.network.multi_hop.hops if names else ()) as weights,
        ):
            output = self.answer_batch([row], [example])
            origins = self.word_origins(output, row)
        types, nodes, read = example["edges"][:, 0], example["edges"][:, 1:].T, len(example["labels"])
        # The row numbers its paragraphs and entities after all of its sentences, read or not.
        targets, sources = nodes + (nodes > read) * (len(row["sentences"]) - read)
        return next(self._predictions([row], [example], output)), Trace(
            scores=output.scores.cpu().numpy(),
            relations=np.array(names)[types],
            sources=sources,
            targets=targets,
            weights=weights,
            origins=origins,
        )

    def _batches(self, examples: list[Example]) -> Iterator[np.ndarray]:
        """Of similar lengths. A document of many sentences goes alone, as its edges are quadratic."""
        sizes, size = np.concatenate([example["size"] for example in examples]), self.settings.batch_size
        order = sizes[:, 0].argsort(kind="stable")
        is_long = np.array([len(examples[index]["labels"]) > self.settings.max_sentences for index in order])
        yield from order[is_long, None]
        for start in range(0, (~is_long).sum(), size):
            yield from micro_batches(order[~is_long][start : start + size], sizes, self.batcher.fits_memory)

    def _predictions(self, rows: list[Row], examples: list[Example], output: Output) -> Iterator[Prediction]:
        all_scores = output.scores.cpu().split([len(own["labels"]) for own in examples])
        top_k = self.settings.top_k
        all_odds = output.odds.by_example([len(own["document"]) for own in examples]) if output.odds else []
        for index, (row, scores) in enumerate(zip(rows, all_scores, strict=True)):
            ranked, text = scores.argsort(descending=True, stable=True).tolist(), {}
            if self.variant.is_abstractive:
                text["answer"] = self._finished_text(output.answers[index], row)
                chosen = ranked[: top_k or text["answer"].count("\n") + 1]
            elif top_k:
                chosen = _distinct(ranked, row)[:top_k]
            else:
                log_odds, falls, length = all_odds[index]
                chosen = select(examples[index], log_odds, falls, min(length, self.settings.max_answer_words))
                chosen = _distinct(chosen, row)
            yield extracted(row, dict(zip(chosen, scores[chosen].tolist(), strict=True))) | text

    def _finished_text(self, answer: list[int], row: Row) -> str:
        text = self.text(answer, row)
        is_cut = len(answer) == self.settings.max_answer_words and not text.endswith(SENTENCE_ENDS)
        return text.rsplit("\n", 1)[0] if is_cut and self.settings.whole_sentences else text
