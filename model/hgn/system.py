"""Both stages together: a trained HGN run, opened and answering."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...errors import UserError
from ...pipeline.shards import Row
from ..graph.hierarchy import EDGE_NAMES
from ..prediction import Prediction, extracted
from ..runs import load_weights
from ..settings import refuse_others
from ..trace import Trace, recording
from .reading import ReaderSystem
from .selecting import Selection, SelectorSystem
from .settings import ANSWER_SETTINGS, HgnSettings, SelectorSettings

SELECTOR, READER = "selector", "reader"  # the stages, as a run's files and its log name them
_SORTED_TOGETHER = 256  # rows


@dataclass(frozen=True)
class HgnSystem:
    settings: HgnSettings
    selector: SelectorSystem
    reader: ReaderSystem | None  # a run of the selector alone gives supporting facts and no answer

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        rows = iter(rows)
        while group := list(islice(rows, _SORTED_TOGETHER)):
            yield from self._predictions(group, list(self.selector.select(group)))

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        with recording(self.selector.network.hops) as weights:
            (selection,) = self.selector.select([row])
        types, targets, sources = self.selector.batcher.typed_edges(row)
        relations = np.array(EDGE_NAMES)[types]
        trace = Trace(
            scores=selection.scores, relations=relations, sources=sources, targets=targets, weights=weights
        )
        return next(self._predictions([row], [selection])), trace

    def unread(self, row: Row) -> str:
        tokens = self.selector.encoder.tokenizer(
            [row["question"]] * len(row["sentences"]), row["sentences"], verbose=False
        )
        limit = self.selector.encoder.max_tokens
        cut = [len(ids) - limit for ids in tokens["input_ids"] if len(ids) > limit]
        reads = f"this run reads {limit} tokens of a sentence and the question together"
        return f"At least {sum(cut):,} tokens were not read: {reads}." if cut else ""

    def _predictions(self, rows: list[Row], selections: list[Selection]) -> Iterator[Prediction]:
        top_n, threshold = self.settings.top_n, self.selector.network.threshold.item()
        answers = self.reader.answer(rows, selections) if self.reader else [""] * len(rows)
        for row, selection, answer in zip(rows, selections, answers, strict=True):
            facts = selection.top(top_n) if top_n else selection.above(threshold)
            yield extracted(row, {i: float(selection.scores[i]) for i in facts}) | {"answer": answer}


def load_selector(
    folder: str, description: dict[str, Any], settings: SelectorSettings, device: torch.device
) -> SelectorSystem:
    selector = SelectorSystem(settings, device, description["encoder"]["revision"])
    if selector.encoder.identity["sha256"] != description["encoder"]["sha256"]:
        raise UserError(
            f"{settings.encoder} has other weights than {folder} was trained with. Put those back."
        )
    load_weights(selector.network, folder, SELECTOR)
    return selector


def load_hgn(
    folder: str,
    description: dict[str, Any],
    device: torch.device,
    changes: dict[str, Any],
    allowed: Collection[str] = ANSWER_SETTINGS,
) -> HgnSystem:
    refuse_others(changes, allowed, "a trained hgn run")
    settings = HgnSettings.from_dict(description["settings"]).changed(
        {"selector_scatter": "native"} | changes
    )
    selector, reader = load_selector(folder, description, settings.selector, device), None
    if READER in description["best"]:
        reader = ReaderSystem(settings.reader, selector, saved=Path(folder, READER))
        load_weights(reader.network, folder, READER)
    return HgnSystem(settings, selector, reader)
