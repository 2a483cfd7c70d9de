"""Both stages together: a trained HGN run, opened and answering."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from ...errors import UserError
from ...pipeline.shards import Row
from ..prediction import Prediction, extracted
from ..runs import load_weights
from .reading import ReaderSystem
from .selecting import SelectorSystem
from .settings import HgnSettings, SelectorSettings

SELECTOR, READER = "selector", "reader"  # the stages, as a run's files and its log name them
_SORTED_TOGETHER = 256  # rows


@dataclass(frozen=True)
class HgnSystem:
    settings: HgnSettings
    selector: SelectorSystem
    reader: ReaderSystem | None  # a run of the selector alone gives supporting facts and no answer

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        rows, top_n, threshold = iter(rows), self.settings.top_n, self.selector.network.threshold.item()
        while group := list(islice(rows, _SORTED_TOGETHER)):
            selections = list(self.selector.select(group))
            answers = self.reader.answer(group, selections) if self.reader else [""] * len(group)
            for row, selection, answer in zip(group, selections, answers, strict=True):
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
    folder: str, description: dict[str, Any], device: torch.device, changes: dict[str, Any]
) -> HgnSystem:
    settings = HgnSettings.from_dict(description["settings"]).changed(
        {"selector_scatter": "native"} | changes
    )
    selector, reader = load_selector(folder, description, settings.selector, device), None
    if READER in description["best"]:
        reader = ReaderSystem(settings.reader, selector, saved=Path(folder, READER))
        load_weights(reader.network, folder, READER)
    return HgnSystem(settings, selector, reader)
