"""Both stages together: a trained HGN run, opened and answering.

Train the selector, then the reader on its choices. Both go through the one training loop.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ...errors import UserError
from ...pipeline.shards import Row, read_rows
from ..data.splits import TrainingData
from ..graph.edges import EDGE_NAMES
from ..prediction import Prediction, extracted
from ..settings import refuse_others
from ..trace import Trace, recording
from ..training.distributed import Team
from ..training.loop import Training
from ..training.run import load_weights, read_run
from . import node_features
from .reader import ReaderSystem
from .selector import Selection, SelectorSystem
from .settings import ANSWER_SETTINGS, PRESETS, HgnSettings, SelectorSettings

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


SELECTOR_MINUTES = 0.25  # its most, as a share of --max-minutes, when the reader follows


def train_hgn(training: Training, preset: str, changes: dict[str, Any]) -> None:
    changes = dict(changes)
    source = changes.pop("selector", None)
    stage = changes.pop("stage", READER if source else "both")
    if (stage == READER) != (source is not None):
        raise UserError(
            "The reader alone trains on another run's selector: --stage reader goes with --selector RUN."
        )
    settings = PRESETS[preset]().changed(changes)
    if source:
        description = _read_selector_run(source, training, changes)
        settings = replace(settings, selector=HgnSettings.from_dict(description["settings"]).selector)
        selector = load_selector(source, description, settings.selector, training.device)
    else:
        selector = SelectorSystem(settings.selector, training.device)
    # Made before the long work, so that a mistake in its settings shows at once.
    reader = ReaderSystem(settings.reader, selector) if stage != SELECTOR else None
    fit_hgn(
        training, HgnSystem(settings, selector, reader), description["best"][SELECTOR] if source else None
    )


def fit_hgn(training: Training, system: HgnSystem, selector_best: dict[str, float] | None = None) -> None:
    """With `selector_best`, the selector is trained already, and is only copied into the run."""
    settings, selector, reader = system.settings, system.selector, system.reader
    data, minutes = TrainingData.read(training.folders, settings.selector.dev_examples), training.max_minutes
    stages = [SELECTOR, READER] if reader else [SELECTOR]
    request = {"stages": stages, "settings": asdict(settings), "encoder": selector.encoder.identity}
    run = training.start(request | {"given_selector": selector_best})
    if stages[-1] in run.finished:
        return

    _compute_features(selector, data, training.team)
    if selector_best:
        run.keep(selector.network, selector_best, SELECTOR)
        run.finish(SELECTOR, 0)
    elif SELECTOR not in run.finished:
        training.fit(selector, data, SELECTOR, minutes and minutes * (SELECTOR_MINUTES if reader else 1))
    if reader:
        load_weights(selector.network, str(run.folder), SELECTOR)
        rows, ranked = tee(
            _shown(data.rows(selector.batcher.columns), "Selecting", data.examples, training.team)
        )
        for row, selection in zip(rows, selector.select(ranked), strict=True):
            reader.batcher.rankings[row["id"]] = selection.top(settings.reader.sentences)
        if training.team.leads:
            reader.save_layout(run.folder / READER)
        minutes = minutes and max(minutes - run.finished[SELECTOR], minutes * (1 - SELECTOR_MINUTES))
        dev_rows = data.dev_rows[: settings.reader.dev_examples]
        training.fit(reader, replace(data, dev_rows=dev_rows), READER, minutes)


def _compute_features(selector: SelectorSystem, data: TrainingData, team: Team) -> None:
    """The processes of a machine share its cache, and so share out the shards."""
    shards = data.shards[team.local_rank :: team.local_size]
    rows = read_rows(shards, node_features.COLUMNS)
    selector.encoder.fill_cache(_shown(rows, "Node features", sum(shard.rows for shard in shards), team))
    team.meet()


def _shown(rows: Iterable[Row], label: str, total: int, team: Team) -> Iterable[Row]:
    return tqdm(rows, label, total, mininterval=1, disable=not team.leads)


def _read_selector_run(source: str, training: Training, changes: dict[str, Any]) -> dict[str, Any]:
    description = read_run(source)
    if description["model"] != "hgn":
        raise UserError(f"--selector needs an hgn run, and {source} is {description['model']}.")
    if any(name.startswith("selector_") for name in changes):
        raise UserError(f"The selector in {source} is trained already. Leave the --selector-… flags out.")
    training.folders[0].require_fitted(description["fitted"], source)
    return description
