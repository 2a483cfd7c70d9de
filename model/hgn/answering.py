"""From a selection to an answer and its facts: by a comparison if one is asked for, or else by the reader."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from torch import nn

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from .. import readers
from ..comparison.claims import TitledText
from ..comparison.guesses import Judge, guess
from ..comparison.verdicts import compare
from ..data.sampler import sorted_batches
from ..devices import inference, to_device
from ..pretrained import commit_of, load_config, load_model, load_tokenizer, loading
from ..scoring.hotpotqa import best_answer_scores, support_scores
from ..spans import best_spans, whole_words
from ..training import distributed
from ..training.optimiser import Task
from .passage import PassageBatcher
from .reader import FineTuning, SpanReader
from .selector import Selection, SelectorTask, best_threshold
from .settings import ReaderSettings

_MARGINS = [np.inf, *np.arange(4, -4.1, -0.5)]  # log odds of no answer, above which a run might decline
NEW_WEIGHTS_RATE = 20  # heads and adapters have everything to learn, so their learning rate is this multiple


class ReaderAnswer(NamedTuple):
    text: str
    selection: Selection  # with the reader's say in its scores, if it verifies
    sources: Sequence[int] = ()  # the sentences that the answer stands in, or that a comparison used
    reason: str = ""  # how a comparison was decided
    no_answer: float = -np.inf  # log odds
    is_settled: bool = False  # the comparison's sentences leave no doubt

    def facts(self, threshold: float) -> list[int]:
        return list(self.sources) if self.reason else self.selection.above(threshold, self.sources)


class ReaderTask(Task):
    settings: ReaderSettings
    network: SpanReader
    batcher: PassageBatcher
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
        """Answer F1, with full marks for declining an unanswerable question. It sets the thresholds."""
        pairs = list(
            zip(rows, self._answers(rows, list(self.selector.select(rows, is_dev=True))), strict=True)
        )

        def f1(margin: float) -> float:
            return distributed.mean(
                [_f1(row, "" if answer.no_answer > margin else answer.text) for row, answer in pairs]
            )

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
        margin = self.network.declines_above.item()
        return [
            answer._replace(text="", sources=()) if answer.no_answer > margin else answer
            for answer in self._answers(rows, selections)
        ]

    def compared(self, row: Row, selection: Selection, judge: Judge | None = None) -> ReaderAnswer | None:
        if not self.settings.compares:
            return None
        facts, owners = selection.above(self.selector.network.threshold.item()), np.array(row["paragraphs"])
        hops = selection.hops or [
            np.flatnonzero(owners == paragraph).tolist() for paragraph in dict.fromkeys(owners[facts])
        ]
        passages = [
            TitledText(
                [row["plain_titles"][owners[hop[0]]]],
                [row["sentences"][sentence] for sentence in hop],
                tuple(sentence - hop[0] for sentence in hop if sentence in facts),
            )
            for hop in hops
        ]
        if not (found := compare(row["question"], passages)):
            return None
        if not (found := guess(row["question"], found, passages, judge) if judge else found).answer:
            return None
        used, scores = [hops[hop][sentence] for hop, sentence in found.facts], selection.scores.copy()
        scores[used] = 1
        return ReaderAnswer(
            found.answer, selection._replace(scores=scores), used, found.reason, is_settled=found.is_settled
        )

    @cached_property
    def _judge(self) -> readers.Reader:
        return readers.load_reader(self.settings.judge, self.device, self.judge_revision)

    def _answers(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        judge = (lambda prompts: self._judge.read(prompts)) if self.settings.judge else None  # loaded at need
        settled = [
            self.compared(row, selection, judge) for row, selection in zip(rows, selections, strict=True)
        ]
        left = [index for index, answer in enumerate(settled) if not answer]
        read = iter(self._read([rows[index] for index in left], [selections[index] for index in left]))
        return [answer or next(read) for answer in settled]

    def _read(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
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
            with inference():
                logits = self.network.read(batch)
            choices = logits.yes_no.argmax(dim=1).tolist()
            facts = logits.facts.cpu()
            no_answer = logits.no_answer.tolist()
            for in_batch, (index, (first, last)) in enumerate(
                zip(chosen, best_spans(logits.spans), strict=True)
            ):
                passage, selection = passages[index], selections[index]
                if self.settings.verifies:
                    selection = _verified(selection, passage.sentences, facts[in_batch])
                if selection.is_yes_no:
                    answers[index] = ReaderAnswer(YES_NO[choices[in_batch]], selection)
                    continue
                span = whole_words(passage.text, passage.offsets[first, 0], passage.offsets[last, 1])
                sources = passage.sentences[passage.places[first] : passage.places[last] + 1]
                answers[index] = ReaderAnswer(
                    passage.text[slice(*span)].strip(), selection, sources, "", no_answer[in_batch]
                )
        return [answers[index] for index in range(len(rows))]


def _verified(selection: Selection, read: list[int], logits: torch.Tensor) -> Selection:
    """The selector and the reader have an equal say in the sentences that both saw."""
    scores = selection.scores.copy()
    scores[read] = ((torch.from_numpy(scores[read]).logit(1e-6) + logits[: len(read)]) / 2).sigmoid()
    return selection._replace(scores=scores)


def _f1(row: Row, answer: str) -> float:
    return best_answer_scores(answer, row)["f1"] if row["answerable"] else 100 * (not answer)
