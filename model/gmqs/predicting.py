"""From rows to predictions and traces, whichever encoder and generator a GMQS run has."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...errors import UserError
from ...pipeline.row import Row
from ..data.arrays import stack
from ..data.sampler import sorted_batches
from ..decoding.check import CUT_SHORT, AnswerLine, Draft, WrittenSentence, check, unchecked
from ..decoding.detokenise import SENTENCE_ENDS
from ..decoding.selection import expected_shares, select, select_by_paragraph, select_facts, select_likeliest
from ..devices import inference, to_device
from ..graph.edges import HIERARCHY, SELF_LOOP
from ..graph.rgat import Edges
from ..prediction import Prediction, extracted
from ..questions import is_open
from ..scoring.multihop import support_f1
from ..scoring.rouge import Rouge
from ..trace import Origin, Trace, recording
from ..training import distributed
from ..training.optimiser import Task
from .batch import Batch, BoundedBatcher
from .features import EncodedExample
from .heads import NGramOdds, Reading, Reasoner
from .labels import sentences_by_paragraph
from .settings import Settings, Variant

if TYPE_CHECKING:
    from ..entailment import Entailment

_TOKENS_A_STEP = 8  # so that --max-answer-words also limits the paragraphs that an answer takes
_FEWEST_FINDINGS = 2  # one alone seldom settles a question


class Output(NamedTuple):
    scores: Tensor  # of the batch's sentences
    odds: NGramOdds | None
    answers: list[Any]  # if it generates, each example's tokens, as the task's `texts` takes them
    reading: Reading
    batch: Batch
    context: Any = None  # what they were generated from


class WrittenText(NamedTuple):
    sentences: list[str]
    is_cut: bool  # by the length limit
    passage: list[int]  # the document's sentences that it was written from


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
    least_answered_together = 1
    answering_room = 1  # times --batch-tokens

    def __init__(self, variant: Variant, settings: Settings, device: torch.device) -> None:
        self.variant, self.settings, self.device = variant, settings, device
        self.is_compiled = settings.compile

    @abstractmethod
    def encode(self, row: Row) -> EncodedExample:
        """For answering, which may read more than training does."""

    @abstractmethod
    def answer_batch(self, rows: list[Row], examples: list[Any]) -> Output: ...

    @abstractmethod
    def texts(self, answer: Any, row: Row) -> list[WrittenText]:
        """One for the whole answer, or one for each paragraph that was written from."""

    @abstractmethod
    def unread(self, row: Row) -> str: ...

    def scored(self, reading: Reading, batch: Batch, answers: list[Any]) -> Output:
        scores, odds = self.network.sentence_logits(reading), self.network.ngram_odds(reading, batch)
        return Output(scores.float().sigmoid(), odds, answers, reading, batch)

    def scores_mean(self) -> str:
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

    def dev_score(self, rows: list[Row]) -> float:
        """From 0 to 100. ROUGE rewards repeating the question, so only a run that trains for it uses it."""
        if self.settings.supporting_facts:
            return distributed.mean(list(map(support_f1, rows, self.predict(rows))))
        if self.settings.sentence_labels != "rouge":
            return 100 * math.exp(-distributed.mean(self._losses(rows)))
        rouge = Rouge(("rouge1", "rouge2"))  # ROUGE-L would take longer than the answers do
        pairs = zip(rows, self.predict(rows, is_checked=False), strict=True)
        return distributed.mean([fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs])

    def _losses(self, rows: list[Row]) -> list[float]:
        """For each row, the mean of its batch."""
        if not rows:
            return []
        examples, losses, random = list(map(self.batcher.encode, rows)), [], np.random.default_rng(0)
        sizes, size = np.concatenate([example["size"] for example in examples]), self.settings.batch_size
        for chosen in sorted_batches(np.arange(len(rows)), sizes, size, self.batcher.fits_memory):
            batch = self.batcher.training_batch(stack([examples[index] for index in chosen]), random)
            with inference():
                losses += [self.network.eval()(to_device(batch, self.device))["loss"].item()] * len(chosen)
        return losses

    def predict(self, rows: Iterable[Row], is_checked: bool = True) -> Iterator[Prediction]:
        rows = iter(rows)
        while group := list(islice(rows, self.sorted_together)):
            examples = list(map(self.encode, group))
            predictions: dict[int, Prediction] = {}
            for chosen in self.batches(examples):
                inputs = [group[index] for index in chosen], [examples[index] for index in chosen]
                with inference():
                    output = self.answer_batch(*inputs)
                predictions.update(zip(chosen, self._predictions(*inputs, output, is_checked), strict=True))
            yield from (predictions[index] for index in range(len(group)))

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        example = self.encode(row)
        names = [*HIERARCHY, SELF_LOOP] if self.settings.multi_hop == "hgn" else self.settings.relation_names
        with (
            inference(),
            recording(self.network.multi_hop.hops if names else ()) as weights,
        ):
            output = self.answer_batch([row], [example])
            origins = self.word_origins(output, row)
        types, nodes, read = example["edges"][:, 0], example["edges"][:, 1:].T, len(example["labels"])
        # The row numbers its paragraphs and entities after all of its sentences, read or not.
        targets, sources = nodes + (nodes > read) * (len(row["sentences"]) - read)
        ((chosen, scores),) = self.choices([row], [example], output)

        def rescore(is_cut: np.ndarray) -> np.ndarray:
            """Only the hops and the heads run again. The answer stays as it is."""
            kept, (words, _, before_hops) = torch.from_numpy(~is_cut).to(self.device), output.reading
            edges: Any = output.batch.edges
            batch = output.batch._replace(edges=Edges(*(column[kept] for column in edges)))
            with inference():
                cut = self.scored(self.network.reason(words, before_hops, batch), batch, output.answers)
            if cut.odds and self._selects_by_ngrams:
                ((log_odds, falls, _),) = cut.odds.by_example([len(example["document"])])
                return expected_shares(example, log_odds, falls, chosen)
            return cut.scores.cpu().numpy()

        prediction = next(self._predictions([row], [example], output))
        is_as_generated = prediction.get("generated", prediction["answer"]) == prediction["answer"]
        return prediction, Trace(
            scores=scores,
            relations=np.array(names)[types],
            sources=sources,
            targets=targets,
            weights=weights,
            origins=origins if is_as_generated else [],
            scores_mean=self.scores_mean(),
            rescore=rescore,
        )

    @property
    def _selects_by_ngrams(self) -> bool:
        settings = self.settings
        is_choosing = not (self.variant.is_abstractive or settings.top_k or settings.supporting_facts)
        return settings.forecast and is_choosing

    def batches(self, examples: list[EncodedExample]) -> Iterator[np.ndarray]:
        """Of similar lengths. A document of many sentences goes alone, as its edges are quadratic."""
        sizes = np.concatenate([example["size"] for example in examples])
        size = max(self.settings.batch_size, self.least_answered_together)
        fits = partial(self.batcher.fits_memory, room=self.answering_room)
        is_long = np.array([len(example["labels"]) > self.settings.max_sentences for example in examples])
        yield from np.flatnonzero(is_long)[:, None]
        yield from sorted_batches(np.flatnonzero(~is_long), sizes, size, fits)

    def choices(
        self, rows: list[Row], examples: list[Any], output: Output
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        """Each example's extracted sentences in the order of their choice, and the scores that decided it."""
        settings = self.settings
        all_scores = output.scores.cpu().split([len(example["labels"]) for example in examples])
        all_odds = (
            output.odds.by_example([len(example["document"]) for example in examples]) if output.odds else []
        )
        for index, (row, example) in enumerate(zip(rows, examples, strict=True)):
            scores = all_scores[index].numpy()
            if self._selects_by_ngrams:
                log_odds, falls, length = all_odds[index]
                chosen = _distinct(
                    select(example, log_odds, falls, min(length, settings.max_answer_words)), row
                )
                yield chosen, expected_shares(example, log_odds, falls, chosen)
            elif settings.top_k and not self.variant.is_abstractive:
                yield _distinct(_ranked(scores), row)[: settings.top_k], scores
            elif settings.supporting_facts:
                yield _distinct(select_facts(scores), row), scores
            elif settings.by_paragraph:
                paragraphs = sentences_by_paragraph(row, len(scores)).values()
                most = max(1, settings.max_answer_words // _TOKENS_A_STEP)
                yield _distinct(select_by_paragraph(scores, paragraphs, most), row), scores
            else:
                fewest = _FEWEST_FINDINGS if settings.sentence_labels == "findings" else 1
                yield _distinct(select_likeliest(scores, fewest), row), scores

    def _predictions(
        self, rows: list[Row], examples: list[EncodedExample], output: Output, is_checked: bool = True
    ) -> Iterator[Prediction]:
        choices = list(self.choices(rows, examples, output))
        written = self._written(rows, choices, output, is_checked)
        for row, (chosen, scores), (lines, remarks) in zip(rows, choices, written, strict=True):
            if lines:
                best = _distinct(_ranked(scores), row)[: self.settings.top_k]
                chosen = sorted({*best, *chain.from_iterable(line.sources for line in lines)}) or chosen[:1]
                citations = [[chosen.index(source) for source in line.sources] for line in lines]
                remarks = {
                    "answer": "\n".join(line.text for line in lines),
                    "citations": citations,
                    **remarks,
                }
            decide = None if is_open(row["question"]) else self.network.decision
            prediction = extracted(row, {index: float(scores[index]) for index in chosen}) | remarks
            yield prediction | decide(row) if decide else prediction

    def _written(
        self, rows: list[Row], choices: list[tuple[list[int], np.ndarray]], output: Output, is_checked: bool
    ) -> list[tuple[list[AnswerLine], Prediction]]:
        """The lines of each generated answer, and what its prediction says of their check."""
        if not self.variant.is_abstractive:
            return [([], {}) for _ in rows]
        drafts = [
            self.draft(row, answer, *choice)
            for row, answer, choice in zip(rows, output.answers, choices, strict=True)
        ]
        if not (is_checked and self.settings.checked_search):
            return [(unchecked(draft), {}) for draft in drafts]
        return [
            (
                lines,
                {
                    "quoted": [line.is_quoted for line in lines],
                    "generated": "\n".join(sentence.text for sentence in draft.written),
                    "replaced": [{"text": text, "reason": reason} for text, reason in refused],
                },
            )
            for draft, (lines, refused) in zip(drafts, check(drafts, self.entailment), strict=True)
        ]

    def draft(self, row: Row, answer: Any, chosen: list[int], scores: np.ndarray) -> Draft:
        written = []
        for sentences, is_cut, passage in self.texts(answer, row):
            if is_cut and sentences and not sentences[-1].endswith(SENTENCE_ENDS):
                if self.settings.whole_sentences and len(sentences) > 1:
                    sentences.pop()
                elif self.settings.checked_search:
                    sentences[-1] += CUT_SHORT
            best_first = [passage[place] for place in _ranked(scores[passage])]
            written += [WrittenSentence(text, best_first) for text in sentences]
        return Draft(
            question=row["question"],
            sentences=row["sentences"],
            paragraphs=row["paragraphs"],
            written=written,
            extracted=chosen,
            by_paragraph=self.settings.by_paragraph,
            opens_with_aim=self.settings.sentence_labels == "findings" or self.settings.decision,
        )

    @cached_property
    def entailment(self) -> "Entailment | None":
        if self.settings.judge == "none":
            return None
        from ..entailment import Entailment  # here, so that training needs no transformers

        try:
            return Entailment(self.settings.judge, self.device)
        except UserError as error:
            raise UserError(f"{error} That is --judge; --judge none answers without one.") from error
