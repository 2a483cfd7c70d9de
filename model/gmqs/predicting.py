"""Turns rows into predictions and traces. The paper's network and a pretrained backbone share this code."""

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
from ..decoding.selection import (
    expected_shares,
    select_by_ngrams,
    select_by_paragraph,
    select_facts,
    select_likeliest,
)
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

_TOKENS_PER_STEP = 8  # with --by-paragraph, an answer takes at most --max-answer-words / this many paragraphs
_MIN_FINDINGS = 2  # one finding alone seldom settles a question


class Output(NamedTuple):
    """What the network gives for a batch when it answers."""

    scores: Tensor  # one for each sentence of the batch
    odds: NGramOdds | None
    answers: list[Any]  # each example's generated tokens, in the form that `texts` takes; empty if extractive
    reading: Reading
    batch: Batch
    context: Any = None  # the paper's generator's `Context`


class WrittenText(NamedTuple):
    sentences: list[str]
    is_cut: bool  # whether it stopped before its end token, as at the length limit
    passage: list[int]  # the indexes of the document's sentences that it was written from


class _Selection(NamedTuple):
    """The extractor's answer for one example."""

    chosen: list[int]  # sentence indexes, in the order in which they were chosen
    scores: np.ndarray  # of every sentence that was read


def _ranked(scores: np.ndarray) -> list[int]:
    return (-scores).argsort(kind="stable").tolist()


def _distinct(chosen: list[int], row: Row) -> list[int]:
    """`chosen` without any sentence whose text repeats that of an earlier one."""
    first: dict[str, int] = {}
    for index in chosen:
        first.setdefault(row["sentences"][index].casefold(), index)
    return list(first.values())


class GmqsTask(Task):
    """Trains, scores and answers with a GMQS network, which `WordTask` or `BackboneTask` supplies."""

    settings: Settings
    network: Reasoner
    batcher: BoundedBatcher
    gives_answers = True
    rows_sorted_at_once = 1_024  # answering reads this many rows, and batches them by length
    min_answer_batch_size = 1  # answering uses --batch-size, or this if it is larger
    answer_memory_factor = 1  # a batch for answering may hold this many times --batch-tokens

    def __init__(self, variant: Variant, settings: Settings, device: torch.device) -> None:
        self.variant, self.settings, self.device = variant, settings, device
        self.is_compiled = settings.compile

    @abstractmethod
    def encode(self, row: Row) -> EncodedExample:
        """Encodes a row for answering, which may read more of the document than training does."""

    @abstractmethod
    def answer_batch(self, rows: list[Row], examples: list[Any]) -> Output: ...

    @abstractmethod
    def texts(self, answer: Any, row: Row) -> list[WrittenText]:
        """Decodes generated tokens: into one text, or into one for each paragraph that was written from."""

    @abstractmethod
    def truncation_warning(self, row: Row) -> str:
        """A warning that says what part of `row` the model does not read, or "" if it reads it all."""

    def scored(self, reading: Reading, batch: Batch, answers: list[Any]) -> Output:
        """Runs the heads that score the sentences."""
        scores, odds = self.network.sentence_logits(reading), self.network.ngram_odds(reading, batch)
        return Output(scores.float().sigmoid(), odds, answers, reading, batch)

    def score_meaning(self) -> str:
        """What the sentence scores mean, in words for the explanation page."""
        if self._selects_by_ngrams:
            return (
                "the share of the sentence's words and word pairs that the answer is expected to hold, "
                "beyond those of the sentences chosen before it"
            )
        return "the extractor's chance that the sentence belongs in the answer"

    def word_origins(self, output: Output, row: Row) -> list[Origin]:
        """Where each generated word came from. Only the paper's pointer can tell."""
        return []

    def describe_pretrained(self) -> dict[str, Any]:
        """Fields for run.json that identify the pretrained model, if there is one."""
        return {}

    def save_config_and_tokenizer(self, folder: Path) -> None:
        """Saves a pretrained model's config and tokenizer, so that the run never needs that model again."""

    def dev_score(self, rows: list[Row]) -> float:
        """A score from 0 to 100: support F1, 100 × exp(-loss), or the mean of ROUGE-1 and ROUGE-2.

        ROUGE rewards repeating the question, so only a run with ROUGE labels is scored by it.
        """
        if self.settings.supporting_facts:
            return distributed.mean(list(map(support_f1, rows, self.predict(rows))))
        if self.settings.sentence_labels != "rouge":
            return 100 * math.exp(-distributed.mean(self._losses(rows)))
        rouge = Rouge(("rouge1", "rouge2"))  # ROUGE-L would take longer than the answers do
        pairs = zip(rows, self.predict(rows, is_checked=False), strict=True)
        return distributed.mean([fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs])

    def _losses(self, rows: list[Row]) -> list[float]:
        """One loss for each row, which is the mean loss of the batch that the row was in."""
        if not rows:
            return []
        examples = list(map(self.batcher.encode, rows))
        sizes, size = np.concatenate([example["size"] for example in examples]), self.settings.batch_size
        losses, random = [], np.random.default_rng(0)
        for chosen in sorted_batches(np.arange(len(rows)), sizes, size, self.batcher.fits_memory):
            batch = self.batcher.training_batch(stack([examples[index] for index in chosen]), random)
            with inference():
                losses += [self.network.eval()(to_device(batch, self.device))["loss"].item()] * len(chosen)
        return losses

    def predict(self, rows: Iterable[Row], is_checked: bool = True) -> Iterator[Prediction]:
        rows = iter(rows)
        while group := list(islice(rows, self.rows_sorted_at_once)):
            examples = list(map(self.encode, group))
            predictions: dict[int, Prediction] = {}
            for chosen in self.batches(examples):
                inputs = [group[index] for index in chosen], [examples[index] for index in chosen]
                with inference():
                    output = self.answer_batch(*inputs)
                predictions.update(zip(chosen, self._predictions(*inputs, output, is_checked), strict=True))
            yield from (predictions[index] for index in range(len(group)))

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        """Answers one row, and records the scores and attention that its explanation shows."""
        example = self.encode(row)
        names = [*HIERARCHY, SELF_LOOP] if self.settings.multi_hop == "hgn" else self.settings.relation_names
        with (
            inference(),
            recording(self.network.multi_hop.hops if names else ()) as weights,
        ):
            output = self.answer_batch([row], [example])
            origins = self.word_origins(output, row)
        types, nodes, read = example["edges"][:, 0], example["edges"][:, 1:].T, len(example["labels"])
        # The row numbers its paragraph and entity nodes after all of its sentences, including unread ones.
        targets, sources = nodes + np.where(nodes > read, len(row["sentences"]) - read, 0)
        ((chosen, scores),) = self.choices([row], [example], output)

        def rescore(is_cut: np.ndarray) -> np.ndarray:
            """The sentence scores with some edges cut. Only the hops and the heads run again."""
            kept = torch.from_numpy(~is_cut).to(self.device)
            words, _, before_hops = output.reading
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
            score_meaning=self.score_meaning(),
            rescore=rescore,
        )

    @property
    def _selects_by_ngrams(self) -> bool:
        settings = self.settings
        is_choosing = not (self.variant.is_abstractive or settings.top_k or settings.supporting_facts)
        return settings.forecast and is_choosing

    def batches(self, examples: list[EncodedExample]) -> Iterator[np.ndarray]:
        """Yields the indexes of batches of examples with similar lengths.

        A document with over --max-sentences goes alone, because edges grow with the square of the sentences.
        """
        sizes = np.concatenate([example["size"] for example in examples])
        size = max(self.settings.batch_size, self.min_answer_batch_size)
        fits = partial(self.batcher.fits_memory, factor=self.answer_memory_factor)
        is_long = np.array([len(example["labels"]) > self.settings.max_sentences for example in examples])
        yield from np.flatnonzero(is_long)[:, None]
        yield from sorted_batches(np.flatnonzero(~is_long), sizes, size, fits)

    def choices(self, rows: list[Row], examples: list[Any], output: Output) -> Iterator[_Selection]:
        """Yields the sentences that the extractor chooses for each example."""
        all_scores = output.scores.cpu().split([len(example["labels"]) for example in examples])
        all_odds = []
        if output.odds:
            all_odds = output.odds.by_example([len(example["document"]) for example in examples])
        for index, (row, example) in enumerate(zip(rows, examples, strict=True)):
            if self._selects_by_ngrams:
                log_odds, falls, length = all_odds[index]
                length = min(length, self.settings.max_answer_words)
                chosen = _distinct(select_by_ngrams(example, log_odds, falls, length), row)
                yield _Selection(chosen, expected_shares(example, log_odds, falls, chosen))
            else:
                scores = all_scores[index].numpy()
                yield _Selection(self._select_by_scores(row, scores), scores)

    def _select_by_scores(self, row: Row, scores: np.ndarray) -> list[int]:
        settings = self.settings
        if settings.top_k and not self.variant.is_abstractive:
            return _distinct(_ranked(scores), row)[: settings.top_k]
        if settings.supporting_facts:
            return _distinct(select_facts(scores), row)
        if settings.by_paragraph:
            paragraphs = sentences_by_paragraph(row, len(scores)).values()
            most = max(1, settings.max_answer_words // _TOKENS_PER_STEP)
            return _distinct(select_by_paragraph(scores, paragraphs, most), row)
        fewest = _MIN_FINDINGS if settings.sentence_labels == "findings" else 1
        return _distinct(select_likeliest(scores, fewest), row)

    def _predictions(
        self, rows: list[Row], examples: list[EncodedExample], output: Output, is_checked: bool = True
    ) -> Iterator[Prediction]:
        choices = list(self.choices(rows, examples, output))
        written = self._written(rows, choices, output, is_checked)
        for row, (chosen, scores), (lines, check_fields) in zip(rows, choices, written, strict=True):
            evidence = chosen
            if lines:  # a generated answer's evidence is what it cites, and the --top-k best sentences
                best = _distinct(_ranked(scores), row)[: self.settings.top_k]
                cited = chain.from_iterable(line.sources for line in lines)
                evidence = sorted({*best, *cited}) or chosen[:1]
            prediction = extracted(row, {index: float(scores[index]) for index in evidence})
            if lines:
                prediction["answer"] = "\n".join(line.text for line in lines)
                prediction["citations"] = [list(map(evidence.index, line.sources)) for line in lines]
            prediction |= check_fields
            if self.network.decision is not None and not is_open(row["question"]):
                prediction |= self.network.decision(row)
            yield prediction

    def _written(
        self, rows: list[Row], choices: list[_Selection], output: Output, is_checked: bool
    ) -> list[tuple[list[AnswerLine], Prediction]]:
        """For each row, the lines of its generated answer, and the prediction fields that the check adds."""
        if not self.variant.is_abstractive:
            return [([], {}) for _ in rows]
        drafts = [
            self.draft(row, answer, *choice)
            for row, answer, choice in zip(rows, output.answers, choices, strict=True)
        ]
        if not (is_checked and self.settings.checked_search):
            return [(unchecked(draft), {}) for draft in drafts]
        written = []
        for draft, (lines, refused) in zip(drafts, check(drafts, self.entailment), strict=True):
            check_fields: Prediction = {
                "quoted": [line.is_quoted for line in lines],
                "generated": "\n".join(sentence.text for sentence in draft.written),
                "replaced": [{"text": text, "reason": reason} for text, reason in refused],
            }
            written.append((lines, check_fields))
        return written

    def draft(self, row: Row, answer: Any, chosen: list[int], scores: np.ndarray) -> Draft:
        """Decodes a generated answer, and gathers what the check needs to know about it."""
        written = []
        for sentences, is_cut, passage in self.texts(answer, row):
            if is_cut and sentences and not sentences[-1].endswith(SENTENCE_ENDS):
                if self.settings.whole_sentences and len(sentences) > 1:
                    sentences.pop()
                elif self.settings.checked_search:
                    sentences[-1] += CUT_SHORT
            best_first = [passage[position] for position in _ranked(scores[passage])]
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
        """The check's NLI model (--judge), which is loaded on first use."""
        if self.settings.judge == "none":
            return None
        from ..entailment import Entailment  # here, so that training needs no transformers

        try:
            return Entailment(self.settings.judge, self.device)
        except UserError as error:
            raise UserError(f"{error} That is --judge; --judge none answers without one.") from error
