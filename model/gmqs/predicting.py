"""From rows to predictions and traces, whichever encoder and generator a GMQS run has."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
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
from ..data.sampler import sorted_batches
from ..decoding.beam_search import WORD_TOKENS, SpecialTokens, Step, beam_search
from ..decoding.detokenise import SENTENCE_ENDS
from ..decoding.flaws import CUT_SHORT
from ..decoding.guided import GuidedStep
from ..decoding.judge import AnswerLine, BeamOutput, as_generated, judge
from ..decoding.selection import expected_shares, select, select_facts
from ..devices import inference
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
from .settings import Settings, Variant

if TYPE_CHECKING:
    from ..entailment import Entailment

LEAST_LENGTH = 1.15  # of a generated answer in tokens, for each word that the n-gram head predicts


class Output(NamedTuple):
    scores: Tensor  # of the batch's sentences
    odds: NGramOdds | None
    candidates: list[list[list[int]]]  # if it generates, each example's finished answers, best first
    reading: Reading
    batch: Batch
    context: Any = None  # what they were generated from

    @property
    def answers(self) -> list[list[int]]:
        return [finished[0] for finished in self.candidates]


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
    def text(self, answer: list[int], row: Row) -> str:
        """One sentence a line."""

    @property
    @abstractmethod
    def stem_of(self) -> Tensor:
        """For guided decoding, a number for the stem of each token that it can write."""

    @abstractmethod
    def unread(self, row: Row) -> str: ...

    def scored(self, reading: Reading, batch: Batch, candidates: list[list[list[int]]]) -> Output:
        scores, odds = self.network.sentence_logits(reading), self.network.ngram_odds(reading, batch)
        return Output(scores.float().sigmoid(), odds, candidates, reading, batch)

    def scores_mean(self) -> str:
        if self.variant.is_abstractive:
            return "the extractor's, which steers the generator's attention"
        if self._selects_by_ngrams:
            return (
                "the share of the sentence's words and word pairs that the answer is expected to hold, "
                "beyond those of the sentences chosen before it"
            )
        return "the extractor's chance that the sentence belongs in the answer"

    def is_word(self, word: str) -> bool:
        """Whether it may be written though the source lacks it. Word pieces can spell what is no word."""
        return True

    def word_origins(self, output: Output, row: Row) -> list[Origin]:
        return []

    def describe_pretrained(self) -> dict[str, Any]:
        """For the run's description."""
        return {}

    def save_pretrained_layout(self, folder: Path) -> None:
        """All of a pretrained model but its weights, so that the run does not need that model again."""

    def search(
        self,
        stepper: Callable[[int], Step],
        batch: Batch,
        odds: NGramOdds | None,
        special: SpecialTokens = WORD_TOKENS,
    ) -> list[list[list[int]]]:
        """`stepper` takes a number of beams. Unchecked, search is held to the predicted length."""
        settings = self.settings
        with_greedy = settings.checked_search and settings.beam_size > 1
        step = stepper(settings.beam_size + with_greedy)
        fewest, most = settings.min_answer_words, settings.max_answer_words
        lengths: dict[str, Any] = {"min_words": fewest, "max_words": most}
        if odds is not None:
            name = "wanted_words" if settings.checked_search else "min_words"
            lengths[name] = (LEAST_LENGTH * odds.log_lengths.exp()).clamp(fewest, most)
            if settings.forecast_pull:
                step = GuidedStep(step, odds, batch, self.stem_of, settings.forecast_pull)
        shape = {"examples": len(batch.questions.mask), "beams": settings.beam_size}
        return beam_search(
            step, device=self.device, special=special, with_greedy=with_greedy, **shape, **lengths
        )

    def dev_score(self, rows: list[Row]) -> float:
        """The mean of ROUGE-1 and ROUGE-2, as generated. ROUGE-L would take longer than the answers do."""
        if self.settings.supporting_facts:
            return distributed.mean(list(map(support_f1, rows, self.predict(rows))))
        rouge = Rouge(("rouge1", "rouge2"))
        pairs = zip(rows, self.predict(rows, is_judged=False), strict=True)
        return distributed.mean([fmean(rouge("\n".join(row["answer"]), p["answer"])) for row, p in pairs])

    def predict(self, rows: Iterable[Row], is_judged: bool = True) -> Iterator[Prediction]:
        rows = map(self._decided, rows)
        while group := list(islice(rows, self.sorted_together)):
            examples = list(map(self.encode, group))
            predictions: dict[int, Prediction] = {}
            for chosen in self.batches(examples):
                inputs = [group[index] for index in chosen], [examples[index] for index in chosen]
                with inference():
                    output = self.answer_batch(*inputs)
                predictions.update(zip(chosen, self._predictions(*inputs, output, is_judged), strict=True))
            yield from (predictions[index] for index in range(len(group)))

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        example = self.encode(row := self._decided(row))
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
        ((chosen, scores),) = self._choices([row], [example], output)

        def rescore(is_cut: np.ndarray) -> np.ndarray:
            """Only the hops and the heads run again. The answer stays as it is."""
            kept, (words, _, before_hops) = torch.from_numpy(~is_cut).to(self.device), output.reading
            edges: Any = output.batch.edges
            batch = output.batch._replace(edges=Edges(*(column[kept] for column in edges)))
            with inference():
                cut = self.scored(self.network.reason(words, before_hops, batch), batch, output.candidates)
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
        return not (self.variant.is_abstractive or self.settings.top_k or self.settings.supporting_facts)

    def _decided(self, row: Row) -> Row:
        """With the predicted decision in place of the label, which nothing that answers may see."""
        decide = None if is_open(row["question"]) else self.network.decision
        decision, sentence = decide(row) if decide else ("", 0)
        return row | {"decision": decision, "deciding_sentence": sentence}

    def batches(self, examples: list[EncodedExample]) -> Iterator[np.ndarray]:
        """Of similar lengths. A document of many sentences goes alone, as its edges are quadratic."""
        sizes = np.concatenate([example["size"] for example in examples])
        size = max(self.settings.batch_size, self.least_answered_together)
        fits = partial(self.batcher.fits_memory, room=self.answering_room)
        is_long = np.array([len(example["labels"]) > self.settings.max_sentences for example in examples])
        yield from np.flatnonzero(is_long)[:, None]
        yield from sorted_batches(np.flatnonzero(~is_long), sizes, size, fits)

    def _choices(
        self, rows: list[Row], examples: list[EncodedExample], output: Output
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        """Each example's sentences in the order of their choice, and the scores that decided it."""
        all_scores = output.scores.cpu().split([len(example["labels"]) for example in examples])
        all_odds = (
            output.odds.by_example([len(example["document"]) for example in examples]) if output.odds else []
        )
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

    def _predictions(
        self, rows: list[Row], examples: list[EncodedExample], output: Output, is_judged: bool = True
    ) -> Iterator[Prediction]:
        choices = list(self._choices(rows, examples, output))
        written = self._written(rows, [scores for _, scores in choices], output, is_judged)
        for row, (chosen, scores), (lines, remarks) in zip(rows, choices, written, strict=True):
            if lines:
                chosen = (
                    sorted({*chosen, *chain.from_iterable(line.sources for line in lines)})
                    or _ranked(scores)[:1]
                )
                citations = [[chosen.index(source) for source in line.sources] for line in lines]
                remarks = {
                    "answer": "\n".join(line.text for line in lines),
                    "citations": citations,
                    **remarks,
                }
            decided: Prediction = {"decision": row["decision"]} if row["decision"] else {}
            yield extracted(row, {index: float(scores[index]) for index in chosen}) | remarks | decided

    def _written(
        self, rows: list[Row], scores: list[np.ndarray], output: Output, is_judged: bool
    ) -> list[tuple[list[AnswerLine], Prediction]]:
        """The lines of each generated answer, and what its prediction says of their checking."""
        if not self.variant.is_abstractive:
            return [([], {}) for _ in rows]
        beams = [
            BeamOutput(
                question=row["question"],
                sentences=row["sentences"],
                ranking=_ranked(of_row),
                candidates=[self._sentences(answer, row) for answer in candidates],
                decision=row["decision"],
                deciding_sentence=row["deciding_sentence"],
            )
            for row, of_row, candidates in zip(rows, scores, output.candidates, strict=True)
        ]
        if not (is_judged and self.settings.checked_search):
            return [(as_generated(beam), {}) for beam in beams]
        return [
            (
                lines,
                {
                    "quoted": [line.is_quoted for line in lines],
                    "generated": "\n".join(beam.candidates[0]),
                    "replaced": [{"text": text, "reason": reason} for text, reason in replaced],
                },
            )
            for beam, (lines, replaced) in zip(
                beams, judge(beams, self._entailment, self.is_word), strict=True
            )
        ]

    def _sentences(self, answer: list[int], row: Row) -> list[str]:
        text = self.text(answer, row)
        is_cut = len(answer) == self.settings.max_answer_words and not text.endswith(SENTENCE_ENDS)
        if is_cut and self.settings.whole_sentences and "\n" in text:
            text = text.rsplit("\n", 1)[0]
        elif is_cut and self.settings.checked_search:
            text += CUT_SHORT
        return text.split("\n") if text else []

    @cached_property
    def _entailment(self) -> "Entailment | None":
        if self.settings.judge == "none":
            return None
        from ..entailment import Entailment  # here, so that training needs no transformers

        try:
            return Entailment(self.settings.judge, self.device)
        except UserError as error:
            raise UserError(f"{error} That is --judge; --judge none answers without one.") from error
