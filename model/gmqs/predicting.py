"""From rows to predictions and traces, whichever encoder and generator a GMQS run has."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.shards import Row
from ..data.sampler import micro_batches
from ..decoding.citations import Citer
from ..decoding.detokenise import SENTENCE_ENDS
from ..decoding.selection import expected_shares, select, select_facts
from ..devices import inference
from ..graph.edges import HIERARCHY, SELF_LOOP
from ..graph.rgat import Edges
from ..prediction import Prediction, extracted
from ..scoring.faults import are_alike
from ..scoring.multihop import support_f1
from ..scoring.rouge import Rouge
from ..trace import Origin, Trace, recording
from ..training import distributed
from ..training.optimiser import Task
from .batch import Batch, BoundedBatcher
from .features import Example
from .heads import NGramOdds, Reading, Reasoner
from .settings import Settings, Variant

LEAST_LENGTH = 1.15  # of a generated answer in tokens, for each word that the n-gram head predicts


class Output(NamedTuple):
    scores: Tensor  # of the batch's sentences
    odds: NGramOdds | None
    answers: list[list[int]]  # if they are generated
    reading: Reading
    batch: Batch
    context: Any = None  # what they were generated from


def _ranked(scores: np.ndarray) -> list[int]:
    return (-scores).argsort(kind="stable").tolist()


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

    def scored(self, reading: Reading, batch: Batch, answers: list[list[int]]) -> Output:
        scores, odds = self.network.sentence_logits(reading), self.network.ngram_odds(reading, batch)
        return Output(scores.float().sigmoid(), odds, answers, reading, batch)

    def scores_mean(self) -> str:
        if self.variant.is_abstractive:
            return "the extractor's, which steers the generator's attention"
        if self._selects_by_ngrams:
            return (
                "the share of the sentence's words and word pairs that the answer is expected to hold, "
                "beyond those of the sentences chosen before it"
            )
        return "the extractor's chance that the sentence belongs in the answer"

    def word_origins(self, output: Output, row: Row) -> list[Origin]:
        return []

    def describe_pretrained(self) -> dict[str, Any]:
        """For the run's description."""
        return {}

    def save_pretrained_layout(self, folder: Path) -> None:
        """All of a pretrained model but its weights, so that the run does not need that model again."""

    def lengths(self, odds: NGramOdds | None) -> dict[str, Any]:
        """For `beam_search`, which favours short answers. Unchecked, it is held to the predicted length."""
        fewest, most = self.settings.min_answer_words, self.settings.max_answer_words
        lengths: dict[str, Any] = {"min_words": fewest, "max_words": most}
        if odds is not None:
            name = "wanted_words" if self.settings.checked_search else "min_words"
            lengths[name] = (LEAST_LENGTH * odds.log_lengths.exp()).clamp(fewest, most)
        return lengths

    def dev_score(self, rows: list[Row]) -> float:
        """The mean of ROUGE-1 and ROUGE-2. ROUGE-L would take longer than the answers do."""
        if self.settings.supporting_facts:
            return distributed.mean(list(map(support_f1, rows, self.predict(rows))))
        rouge, pairs = Rouge(("rouge1", "rouge2")), zip(rows, self.predict(rows), strict=True)
        return distributed.mean([fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs])

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        rows = map(self._decided, rows)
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
        example = self.encode(row := self._decided(row))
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
        ((chosen, scores),) = self._choices([row], [example], output)

        def rescore(is_cut: np.ndarray) -> np.ndarray:
            """Only the hops and the heads run again. The answer stays as it is."""
            kept, (words, _, before_hops) = torch.from_numpy(~is_cut).to(self.device), output.reading
            edges: Any = output.batch.edges
            batch = output.batch._replace(edges=Edges(*(own[kept] for own in edges)))
            with inference(self.device, self.width):
                cut = self.scored(self.network.reason(words, before_hops, batch), batch, output.answers)
            if cut.odds and self._selects_by_ngrams:
                ((log_odds, falls, _),) = cut.odds.by_example([len(example["document"])])
                return expected_shares(example, log_odds, falls, chosen)
            return cut.scores.cpu().numpy()

        return next(self._predictions([row], [example], output)), Trace(
            scores=scores,
            relations=np.array(names)[types],
            sources=sources,
            targets=targets,
            weights=weights,
            origins=origins,
            scores_mean=self.scores_mean(),
            rescore=rescore,
        )

    @property
    def _selects_by_ngrams(self) -> bool:
        return not (self.variant.is_abstractive or self.settings.top_k or self.settings.supporting_facts)

    def _decided(self, row: Row) -> Row:
        """With the predicted decision in place of the label, which nothing that answers may see."""
        return row | {"decision": self.network.decision(row) if self.network.decision else ""}

    def _batches(self, examples: list[Example]) -> Iterator[np.ndarray]:
        """Of similar lengths. A document of many sentences goes alone, as its edges are quadratic."""
        sizes, size = np.concatenate([example["size"] for example in examples]), self.settings.batch_size
        order = sizes[:, 0].argsort(kind="stable")
        is_long = np.array([len(examples[index]["labels"]) > self.settings.max_sentences for index in order])
        yield from order[is_long, None]
        for start in range(0, (~is_long).sum(), size):
            yield from micro_batches(order[~is_long][start : start + size], sizes, self.batcher.fits_memory)

    def _choices(
        self, rows: list[Row], examples: list[Example], output: Output
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        """Each example's sentences in the order of their choice, and the scores that decided it."""
        all_scores = output.scores.cpu().split([len(own["labels"]) for own in examples])
        all_odds = output.odds.by_example([len(own["document"]) for own in examples]) if output.odds else []
        for index, (row, example) in enumerate(zip(rows, examples, strict=True)):
            scores, top_k = all_scores[index].numpy(), self.settings.top_k
            if self._selects_by_ngrams:
                log_odds, falls, length = all_odds[index]
                chosen = select(example, log_odds, falls, min(length, self.settings.max_answer_words))
                chosen = _distinct(chosen, row)
                yield chosen, expected_shares(example, log_odds, falls, chosen)
            elif top_k or self.variant.is_abstractive:
                yield _distinct(_ranked(scores), row)[:top_k], scores
            else:
                yield _distinct(select_facts(scores), row), scores

    def _predictions(self, rows: list[Row], examples: list[Example], output: Output) -> Iterator[Prediction]:
        for index, (chosen, scores) in enumerate(self._choices(rows, examples, output)):
            row, written = rows[index], dict[str, Any]()
            if self.variant.is_abstractive:
                text = self._finished_text(output.answers[index], row) or row["sentences"][scores.argmax()]
                cite = Citer(row["question"], {at: row["sentences"][at] for at in _ranked(scores)})
                cited = list(map(cite, text.split("\n")))
                chosen = sorted({*chosen, *chain.from_iterable(cited)}) or _ranked(scores)[:1]
                written = {"answer": text, "citations": [list(map(chosen.index, own)) for own in cited]}
            decided = {"decision": row["decision"]} if row["decision"] else {}
            yield extracted(row, {at: float(scores[at]) for at in chosen}) | written | decided

    def _finished_text(self, answer: list[int], row: Row) -> str:
        """Empty if checked search refused every way to go on. The best-scored sentence then answers."""
        text = self.text(answer, row)
        is_cut = len(answer) == self.settings.max_answer_words and not text.endswith(SENTENCE_ENDS)
        text = text.rsplit("\n", 1)[0] if is_cut and self.settings.whole_sentences else text
        if not self.settings.checked_search:
            return text
        kept: list[str] = []
        for sentence in text.split("\n"):  # search compares phrases, and not whole sentences
            if not any(are_alike(sentence, earlier) for earlier in kept):
                kept.append(sentence)
        return "\n".join(kept)
