"""From a selection to an answer and its facts: by a comparison if one is asked for, or else by the reader."""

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
from ..scoring.confidence import RIGHT_FROM
from ..scoring.hotpotqa import best_answer_scores, support_scores
from ..training import distributed
from ..training.optimiser import Task
from ..training.weights import load_weights
from .candidates import choose, likeliest
from .confidence import Signs, chain_doubt
from .judge import TunedLayers, prompt_of
from .passage import PassageBatcher
from .reader import FineTuning, SpanReader
from .selector import Selection, SelectorTask, best_threshold
from .settings import JUDGE, ReaderSettings

_MARGINS = [np.inf, *np.arange(4, -4.1, -0.5)]  # log odds of no answer, above which a run might decline
NEW_WEIGHTS_RATE = 20  # heads and adapters have everything to learn, so their learning rate is this multiple


class ReaderAnswer(NamedTuple):
    text: str
    selection: Selection  # with the reader's say in its scores, if it verifies
    sources: Sequence[int] = ()  # the sentences that the answer stands in, or that a comparison used
    reason: str = ""  # how a comparison was decided
    no_answer: float = -np.inf  # log odds
    is_settled: bool = False  # the comparison's sentences leave no doubt
    signs: Signs = Signs(is_guess=1)
    confidence: float | None = None

    def facts(self, threshold: float) -> list[int]:
        return list(self.sources) if self.reason else self.selection.above(threshold, self.sources)


class ReaderTask(Task):
    settings: ReaderSettings
    network: SpanReader
    batcher: PassageBatcher
    judge_folder = ""  # of the run that has the tuned judge's weights
    has_unused_weights = True  # layers that are still frozen

    def __init__(
        self,
        settings: ReaderSettings,
        selector: SelectorTask,
        saved: Path | None = None,
        judge_revision: str | None = None,
    ) -> None:
        """With `saved`, which `save_pretrained_layout` wrote, the weights are left for the caller to load."""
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
                    f"{settings.judge} is no encoder-decoder, so it cannot rescore. Add --no-reader-rescores."
                )
        self.fine_tuning = FineTuning(model.base_model, settings)
        self.batcher = PassageBatcher(settings, tokenizer)
        self.network = SpanReader(settings, model, "token_type_ids" in tokenizer.model_input_names).to(
            self.device
        )

    def save_pretrained_layout(self, folder: Path) -> None:
        """All but the weights, so that the run does not need the pretrained model again."""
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

        It also fits the confidence and the thresholds.
        """
        pairs = list(
            zip(rows, self._answers(rows, list(self.selector.select(rows, is_dev=True))), strict=True)
        )

        def f1(margin: float) -> float:
            return distributed.mean(
                [_f1(row, "" if answer.no_answer > margin else answer.text) for row, answer in pairs]
            )

        marked = [(answer.signs, _f1(row, answer.text) >= RIGHT_FROM) for row, answer in pairs]
        self.network.confidence.fit(list(chain.from_iterable(distributed.all_gather(marked))))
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
        self.network.declines_above.fill_(margin := max(_MARGINS, key=f1))
        return f1(margin)

    def answer(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        margin, confidence = self.network.declines_above.item(), self.network.confidence
        return [
            answer._replace(text="", sources=())
            if answer.no_answer > margin
            else answer._replace(confidence=confidence.of(answer.signs))
            for answer in self._answers(rows, selections)
        ]

    def titled_texts(
        self, row: Row, selection: Selection
    ) -> tuple[Sequence[Sequence[int]], list[TitledText]]:
        """The paragraphs that a comparison may use: their sentences' numbers, and their texts."""
        facts, owners = selection.above(self.selector.network.threshold.item()), np.array(row["paragraphs"])
        hops = selection.hops or [
            np.flatnonzero(owners == paragraph).tolist() for paragraph in dict.fromkeys(owners[facts])
        ]
        return hops, [
            TitledText(
                [row["plain_titles"][owners[hop[0]]]],
                [row["sentences"][sentence] for sentence in hop],
                tuple(sentence - hop[0] for sentence in hop if sentence in facts),
            )
            for hop in hops
        ]

    def compared(self, row: Row, selection: Selection, judge: Judge | None = None) -> ReaderAnswer | None:
        if not self.settings.compares:
            return None
        hops, passages = self.titled_texts(row, selection)
        if not (found := compare(row["question"], passages)):
            return None
        if not (found := guess(row["question"], found, passages, judge) if judge else found).answer:
            return None
        used, scores = [hops[hop][sentence] for hop, sentence in found.facts], selection.scores.copy()
        scores[used] = 1
        answer = ReaderAnswer(found.answer, selection._replace(scores=scores), used, found.reason)
        return answer._replace(is_settled=True, signs=Signs(is_settled=1)) if found.is_settled else answer

    @cached_property
    def judge(self) -> readers.Reader:
        """As it was pretrained. Fine-tuning makes it worse at comparisons."""
        return readers.load_reader(self.settings.judge, self.device, self.judge_revision)

    @cached_property
    def tuned_judge(self) -> readers.GenerativeReader:
        judge = readers.load_reader(self.settings.judge, self.device, self.judge_revision)
        assert isinstance(judge, readers.GenerativeReader)
        load_weights(TunedLayers(judge.model), self.judge_folder, JUDGE)
        return judge

    def _answers(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        judge = (lambda prompts: self.judge.read(prompts)) if self.settings.judge else None  # loaded at need
        settled = [
            self.compared(row, selection, judge) for row, selection in zip(rows, selections, strict=True)
        ]
        left = [index for index, answer in enumerate(settled) if not answer]
        read = iter(self.read([rows[index] for index in left], [selections[index] for index in left]))
        answers = (answer or next(read) for answer in settled)
        return [
            answer._replace(signs=answer.signs._replace(chain_doubt=chain_doubt(selection.odds.values())))
            for answer, selection in zip(answers, selections, strict=True)
        ]

    def read(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        self.network.eval()
        passages = [
            self.batcher.for_answering(row, selection.to_read(self.settings.sentences))
            for row, selection in zip(rows, selections, strict=True)
        ]
        sizes, answers = np.array([len(passage.offsets) for passage in passages], int)[:, None], {}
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
                    selection = _verified(selection, passage.sentences, facts)
                prompt = prompt_of(rows[index], passage, selection.is_yes_no)
                if selection.is_yes_no:
                    choice = np.argmax(self._weigh(prompt, YES_NO) or yes_no.tolist())
                    answers[index] = ReaderAnswer(YES_NO[choice], selection)
                    continue
                candidates = likeliest(passage, spans)
                best, signs = choose(candidates, self._weigh(prompt, [one.text for one in candidates]))
                answers[index] = ReaderAnswer(
                    best.text, selection, best.sources, no_answer=no_answer.item(), signs=signs
                )
        return [answers[index] for index in range(len(rows))]

    def _weigh(self, prompt: readers.Prompt, answers: Sequence[str]) -> list[float]:
        """The judge's log-probabilities, or none."""
        return self.tuned_judge.weigh(prompt, answers) if self.settings.tunes_judge else []


def _verified(selection: Selection, read: list[int], logits: torch.Tensor) -> Selection:
    """The selector and the reader have an equal say in the sentences that both saw."""
    scores = selection.scores.copy()
    scores[read] = ((torch.from_numpy(scores[read]).logit(1e-6) + logits[: len(read)]) / 2).sigmoid()
    return selection._replace(scores=scores)


def _f1(row: Row, answer: str) -> float:
    return best_answer_scores(answer, row)["f1"] if row["answerable"] else 100 * (not answer)
