"""HGN's last step: from the selected sentences to an answer and its supporting facts.

A question that compares two things is answered by model/comparison/ if possible, and any other by the reader.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from torch import nn

from ...errors import UserError
from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from .. import readers
from ..comparison.claims import TitledText
from ..comparison.guesses import Judge, guess
from ..comparison.verdicts import compare
from ..data.sampler import sorted_batches
from ..devices import autocast, in_bf16, inference, to_device
from ..pretrained import commit_of, load_config, load_model, load_tokenizer, loading
from ..scoring.confidence import MIN_CORRECT_F1
from ..scoring.hotpotqa import best_answer_scores, support_scores
from ..training import distributed
from ..training.optimiser import Task
from ..training.weights import load_weights
from .candidates import choose, likeliest
from .confidence import ConfidenceFeatures, chain_doubt
from .judge import TunedLayers, prompt_of
from .passage import PassageBatcher
from .reader import FineTuning, SpanReader
from .selector import Selection, SelectorTask, best_threshold
from .settings import JUDGE, ReaderSettings

# Candidate thresholds on the log odds of "no answer". The first, which never declines, wins a tie.
_DECLINE_THRESHOLDS = [np.inf, *np.arange(4, -4.1, -0.5)]
NEW_WEIGHTS_RATE = 20  # learning-rate multiplier for the heads and adapters, which start untrained


class ReaderAnswer(NamedTuple):
    text: str
    selection: Selection  # if `reader.verifies`, its scores are averaged with the reader's
    sources: Sequence[int] = ()  # the sentences that contain the answer, or that a comparison used
    reason: str = ""  # how a comparison was decided
    no_answer: float = -np.inf  # log odds that the question is unanswerable
    is_settled: bool = False  # the comparison's sentences leave no doubt
    confidence_features: ConfidenceFeatures = ConfidenceFeatures(is_guess=1)
    confidence: float | None = None

    def facts(self, threshold: float) -> list[int]:
        """The supporting sentences: those that a comparison used, or else those above `threshold`."""
        return list(self.sources) if self.reason else self.selection.above(threshold, self.sources)


class ReaderTask(Task):
    """Trains the reader, and answers questions with it, the judge and the comparison rules."""

    settings: ReaderSettings
    network: SpanReader
    batcher: PassageBatcher
    judge_folder = ""  # the run folder that holds the fine-tuned judge's weights
    has_unused_weights = True  # layers that are still frozen

    def __init__(
        self,
        settings: ReaderSettings,
        selector: SelectorTask,
        saved: Path | None = None,
        judge_revision: str | None = None,
    ) -> None:
        """`saved` is a folder from `save_config_and_tokenizer`. With it, the caller must load the weights."""
        self.settings, self.selector, self.device = settings, selector, selector.device
        kind, name = transformers.AutoModelForQuestionAnswering, str(saved or settings.encoder)
        with loading(name):
            config = load_config(name)
            config.num_labels = 2  # start and end, whatever the checkpoint classified
            model, tokenizer = load_model(kind, config, None if saved else name), load_tokenizer(name)
        with loading(settings.judge):
            self.judge_revision = judge_revision or (commit_of(settings.judge) if settings.judge else None)
            if (
                settings.tunes_judge
                and not load_config(settings.judge, self.judge_revision).is_encoder_decoder
            ):
                raise UserError(
                    f"{settings.judge} is not an encoder-decoder, so it cannot rescore answers. "
                    "Set reader.rescores to false in a settings file."
                )
        self.fine_tuning = FineTuning(model.base_model, settings)
        self.batcher = PassageBatcher(settings, tokenizer)
        has_token_types = "token_type_ids" in tokenizer.model_input_names
        self.network = SpanReader(settings, model, has_token_types).to(self.device)

    def save_config_and_tokenizer(self, folder: Path) -> None:
        """Save the config and tokenizer, so that the run can be opened without the pretrained model."""
        self.network.model.config.save_pretrained(folder)
        self.batcher.tokenizer.save_pretrained(folder)

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        pretrained = self.fine_tuning.pretrained
        known = set(pretrained)
        return {1: pretrained, NEW_WEIGHTS_RATE: [p for p in self.network.parameters() if p not in known]}

    def before_step(self, progress: float) -> None:
        self.fine_tuning.unfreeze(progress)

    def dev_score(self, rows: list[Row]) -> float:
        """Answer F1, with full marks for declining an unanswerable question.

        This also fits the confidence model, and the thresholds for supporting facts and for declining.
        """
        selections = list(self.selector.select(rows, is_dev=True))
        pairs = list(zip(rows, self._answers(rows, selections), strict=True))

        def f1(declines_above: float) -> float:
            return distributed.mean(
                [_f1(row, "" if answer.no_answer > declines_above else answer.text) for row, answer in pairs]
            )

        labelled = [
            (answer.confidence_features, _f1(row, answer.text) >= MIN_CORRECT_F1) for row, answer in pairs
        ]
        self.network.confidence.fit(list(chain.from_iterable(distributed.all_gather(labelled))))
        if not self.settings.verifies:
            return f1(np.inf)
        _, threshold = best_threshold(
            lambda cutoff: [
                support_scores(answer.facts(cutoff), row["support"])["f1"]
                for row, answer in pairs
                if row["support"]
            ]
        )
        self.network.threshold.fill_(threshold)
        declines_above = max(_DECLINE_THRESHOLDS, key=f1)
        self.network.declines_above.fill_(declines_above)
        return f1(declines_above)

    def answer(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        """Each row's answer with its confidence, or an empty answer where the run declines."""
        declines_above = self.network.declines_above.item()
        answers = []
        for answer in self._answers(rows, selections):
            if answer.no_answer > declines_above:
                answers.append(answer._replace(text="", sources=()))
            else:
                answers.append(
                    answer._replace(confidence=self.network.confidence.of(answer.confidence_features))
                )
        return answers

    def titled_texts(
        self, row: Row, selection: Selection
    ) -> tuple[Sequence[Sequence[int]], list[TitledText]]:
        """The paragraphs that a comparison may use, as lists of sentence indexes and as texts.

        They are the chain's paragraphs or, without a chain, those that have a supporting fact.
        """
        facts = selection.above(self.selector.network.threshold.item())
        paragraph_of = np.array(row["paragraphs"])
        hops = selection.hops or [
            np.flatnonzero(paragraph_of == paragraph).tolist()
            for paragraph in dict.fromkeys(paragraph_of[facts])
        ]
        return hops, [
            TitledText(
                [row["plain_titles"][paragraph_of[hop[0]]]],
                [row["sentences"][sentence] for sentence in hop],
                tuple(sentence - hop[0] for sentence in hop if sentence in facts),
            )
            for hop in hops
        ]

    def compared(self, row: Row, selection: Selection, judge: Judge | None = None) -> ReaderAnswer | None:
        """The answer to a comparison question, or None if the question is left to the reader."""
        if not self.settings.compares:
            return None
        hops, passages = self.titled_texts(row, selection)
        comparison = compare(row["question"], passages)
        if comparison and judge:
            comparison = guess(row["question"], comparison, passages, judge)
        if not comparison or not comparison.answer:
            return None
        used = [hops[hop][sentence] for hop, sentence in comparison.facts]
        scores = selection.scores.copy()
        scores[used] = 1
        answer = ReaderAnswer(comparison.answer, selection._replace(scores=scores), used, comparison.reason)
        if comparison.is_settled:
            return answer._replace(is_settled=True, confidence_features=ConfidenceFeatures(is_settled=1))
        return answer

    @cached_property
    def judge(self) -> readers.Reader:
        """The judge with its pretrained weights, for comparisons. Fine-tuning makes it worse at those."""
        return readers.load_reader(self.settings.judge, self.device, self.judge_revision)

    @cached_property
    def tuned_judge(self) -> readers.GenerativeReader:
        """The fine-tuned judge, which rescores the reader's candidates."""
        judge = readers.load_reader(self.settings.judge, self.device, self.judge_revision)
        assert isinstance(judge, readers.GenerativeReader)
        load_weights(TunedLayers(judge.model), self.judge_folder, JUDGE)
        return judge

    def _answers(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        """Try each row as a comparison, and give the others to the reader. No answer is declined yet."""
        # The lambda puts off loading the judge until a comparison needs it.
        judge = (lambda prompts: self.judge.read(prompts)) if self.settings.judge else None
        compared = [
            self.compared(row, selection, judge) for row, selection in zip(rows, selections, strict=True)
        ]
        others = [index for index, answer in enumerate(compared) if not answer]
        read = iter(self.read([rows[index] for index in others], [selections[index] for index in others]))
        answers = (answer or next(read) for answer in compared)
        return [
            answer._replace(
                confidence_features=answer.confidence_features._replace(
                    chain_doubt=chain_doubt(selection.odds.values())
                )
            )
            for answer, selection in zip(answers, selections, strict=True)
        ]

    def read(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        """Answer each row with the reader, without trying a comparison first."""
        self.network.eval()
        passages = [
            self.batcher.for_answering(row, selection.to_read(self.settings.sentences))
            for row, selection in zip(rows, selections, strict=True)
        ]
        sizes = np.array([len(passage.offsets) for passage in passages], int)[:, None]
        answers = {}
        for chosen in sorted_batches(
            np.arange(len(rows)), sizes, self.settings.batch_size, self.batcher.fits
        ):
            batch = to_device(self.batcher.collate([passages[index] for index in chosen]), self.device)
            with inference(), autocast(self.device, in_bf16(self.device, self.settings.precision)):
                on_device = self.network.read(batch)
            for index, spans, yes_no, facts, no_answer in zip(
                chosen, *(logits.cpu() for logits in on_device), strict=True
            ):
                passage, selection = passages[index], selections[index]
                if self.settings.verifies:
                    selection = _with_reader_scores(selection, passage.sentences, facts)
                prompt = prompt_of(rows[index], passage, selection.is_yes_no)
                if selection.is_yes_no:
                    choice = np.argmax(self._judge_scores(prompt, YES_NO) or yes_no.tolist())
                    answers[index] = ReaderAnswer(YES_NO[choice], selection)
                    continue
                candidates = likeliest(passage, spans)
                best, confidence_features = choose(
                    candidates, self._judge_scores(prompt, [one.text for one in candidates])
                )
                answers[index] = ReaderAnswer(
                    best.text,
                    selection,
                    best.sources,
                    no_answer=no_answer.item(),
                    confidence_features=confidence_features,
                )
        return [answers[index] for index in range(len(rows))]

    def _judge_scores(self, prompt: readers.Prompt, answers: Sequence[str]) -> list[float]:
        """The fine-tuned judge's log-probability of each answer, or [] if the run has no such judge."""
        return self.tuned_judge.weigh(prompt, answers) if self.settings.tunes_judge else []


def _with_reader_scores(selection: Selection, read: list[int], logits: torch.Tensor) -> Selection:
    """Average the selector's and the reader's logits for the sentences that were `read`."""
    scores = selection.scores.copy()
    scores[read] = ((torch.from_numpy(scores[read]).logit(1e-6) + logits[: len(read)]) / 2).sigmoid()
    return selection._replace(scores=scores)


def _f1(row: Row, answer: str) -> float:
    if row["answerable"]:
        return best_answer_scores(answer, row)["f1"]
    return 0 if answer else 100
