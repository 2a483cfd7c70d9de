"""From rows to predictions and traces, through whichever stages an HGN run has."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...pipeline.row import Row
from ..graph.edges import SELF_LOOP
from ..prediction import Prediction, extracted
from ..trace import Trace, recording
from .answering import ReaderAnswer, ReaderTask
from .selector import Selection, SelectorTask
from .settings import HgnSettings

_SORTED_TOGETHER = 256  # rows


@dataclass(frozen=True)
class HgnSystem:
    """A trained HGN run, as a `Predictor`."""

    settings: HgnSettings
    selector: SelectorTask
    reader: ReaderTask | None  # a run of the selector alone gives supporting facts and no answer

    @property
    def gives_answers(self) -> bool:
        return self.reader is not None

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        rows = iter(rows)
        while group := list(islice(rows, _SORTED_TOGETHER)):
            answers = self._answers(group, list(self.selector.select(group)))
            yield from map(self._prediction, group, answers)

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        with recording(self.selector.network.hops) as weights:
            (selection,) = self.selector.select([row])
        (answer,) = self._answers([row], [selection])
        part = self.selector.batcher.part(row, list(selection.odds))
        names = [*self.settings.selector.edge_names, SELF_LOOP]
        # The trace covers the whole row, so a node that the selector did not see gets only a self-loop.
        nodes = 1 + len(row["sentences"]) + len(row["plain_titles"]) + len(row["entities"])
        outside = np.setdiff1d(np.arange(nodes), part.nodes)
        targets, sources = (np.append(part.nodes[ends], outside) for ends in part.edges.T[1:])
        trace = Trace(
            scores=answer.selection.scores,
            relations=np.array(names)[np.append(part.edges[:, 0], np.full_like(outside, -1))],
            sources=sources,
            targets=targets,
            weights=[np.append(of_hop, np.ones(len(outside))) for of_hop in weights],
        )
        return self._prediction(row, answer), trace

    def truncation_warning(self, row: Row) -> str:
        tokens = self.selector.encoder.tokenizer(
            [row["question"]] * len(row["sentences"]), row["sentences"], verbose=False
        )
        limit = self.selector.encoder.max_tokens
        cut = [len(ids) - limit for ids in tokens["input_ids"] if len(ids) > limit]
        reads = f"this run reads {limit} tokens of a sentence and the question together"
        return f"At least {sum(cut):,} tokens were not read: {reads}." if cut else ""

    def _answers(self, rows: list[Row], selections: list[Selection]) -> list[ReaderAnswer]:
        if self.reader:
            return self.reader.answer(rows, selections)
        return [ReaderAnswer("", selection) for selection in selections]

    def _prediction(self, row: Row, answer: ReaderAnswer) -> Prediction:
        selection, top_n = answer.selection, self.settings.top_n
        # The threshold is that of the last stage that scored the sentences.
        last = self.reader if self.reader and self.reader.settings.verifies else self.selector
        facts = answer.facts(last.network.threshold.item())
        if top_n:
            facts = list(dict.fromkeys([*answer.sources, *selection.top(top_n)]))[:top_n]
        prediction = extracted(row, {sentence: float(selection.scores[sentence]) for sentence in facts})
        prediction["answer"] = answer.text
        if answer.confidence is not None:
            prediction["confidence"] = round(answer.confidence, 4)
        if selection.hops:
            chain = [row["paragraphs"][hop[0]] for hop in selection.hops]
            prediction["chain"] = [
                {"title": row["titles"][paragraph], "paragraph": paragraph} for paragraph in chain
            ]
        if answer.reason:
            prediction["reason"] = answer.reason
            prediction["settled"] = answer.is_settled
        return prediction
