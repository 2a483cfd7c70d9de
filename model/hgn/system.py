"""HGN's entry in the table of models: train the selector and then the reader, or open a run of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ...errors import UserError
from ...pipeline.shards import Row, read_rows
from ..data.splits import TrainingData
from ..devices import best_device
from ..graph.edges import SELF_LOOP
from ..prediction import Prediction, extracted
from ..pretrained import fingerprint
from ..settings import Phase, refuse_unfit
from ..trace import Trace, recording
from ..training import distributed
from ..training.loop import Training
from ..training.run import Run, load_weights
from . import node_features
from .reader import ReaderTask
from .selector import Selection, SelectorTask
from .settings import FLAGS, PRESETS, READER, SELECTOR, HgnSettings, SelectorSettings, paper

SELECTOR_MINUTES = 0.25  # its most, as a share of --max-minutes, when the reader follows
_SORTED_TOGETHER = 256  # rows


@dataclass(frozen=True)
class HgnSystem:
    settings: HgnSettings
    selector: SelectorTask
    reader: ReaderTask | None  # a run of the selector alone gives supporting facts and no answer

    @property
    def gives_answers(self) -> bool:
        return self.reader is not None

    def predict(self, rows: Iterable[Row]) -> Iterator[Prediction]:
        rows = iter(rows)
        while group := list(islice(rows, _SORTED_TOGETHER)):
            yield from self._predictions(group, list(self.selector.select(group)))

    def trace(self, row: Row) -> tuple[Prediction, Trace]:
        with recording(self.selector.network.hops) as weights:
            (selection,) = self.selector.select([row])
        types, targets, sources = self.selector.batcher.typed_edges(row).T
        relations = np.array([*self.settings.selector.edge_names, SELF_LOOP])[types]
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


def load(run: Run, variant: None, changes: dict[str, Any], phase: Phase = Phase.ANSWERING) -> HgnSystem:
    refuse_unfit(changes, FLAGS, phase, run.model)
    settings = run.settings(HgnSettings.from_dict)
    settings = settings.changed({"selector_scatter": "native"} | changes)
    selector, reader = _load_selector(run, settings.selector), None
    if READER in run.description["best"]:
        reader = ReaderTask(settings.reader, selector, saved=Path(run.folder, READER))
        load_weights(reader.network, run.folder, READER)
    return HgnSystem(settings, selector, reader)


def _load_selector(run: Run, settings: SelectorSettings) -> SelectorTask:
    selector = SelectorTask(settings, best_device(), run.description["encoder"]["revision"])
    if selector.encoder.identity["sha256"] != run.description["encoder"]["sha256"]:
        raise UserError(
            f"{settings.encoder} has other weights than {run.folder} was trained with. Put those back."
        )
    load_weights(selector.network, run.folder, SELECTOR)
    return selector


def train(training: Training, variant: None, changes: dict[str, Any]) -> None:
    if training.init:
        _fit(training, load(training.init, variant, changes, Phase.FINE_TUNING))
        return
    refuse_unfit(changes, FLAGS, Phase.BUILDING, training.model)
    given = changes.get("selector")
    stage = changes.get("stage", READER if given else "both")
    if (stage == READER) != (given is not None):
        raise UserError(
            "The reader alone trains on another run's selector: --stage reader goes with --selector RUN."
        )
    settings, selector_best = PRESETS[training.preset]().changed(changes), None
    if given:
        source = _open_selector_run(given, training, changes)
        settings = replace(settings, selector=source.settings(HgnSettings.from_dict).selector)
        selector, selector_best = (
            _load_selector(source, settings.selector),
            source.description["best"][SELECTOR],
        )
    else:
        selector = SelectorTask(settings.selector, training.device)
    # Made before the long work, so that a mistake in its settings shows at once.
    reader = ReaderTask(settings.reader, selector) if stage != SELECTOR else None
    _fit(training, HgnSystem(settings, selector, reader), selector_best)


def _open_selector_run(folder: str, training: Training, changes: dict[str, Any]) -> Run:
    run = Run(folder)
    if SELECTOR not in run.description["stages"]:
        raise UserError(f"--selector needs an hgn run, and {folder} is {run.model}.")
    if any(name.startswith("selector_") for name in changes):
        raise UserError(f"The selector in {folder} is trained already. Leave the --selector-… flags out.")
    training.folders[0].require_fitted(run.description["fitted"], folder)
    return run


def _fit(training: Training, system: HgnSystem, selector_best: dict[str, float] | None = None) -> None:
    """With `selector_best`, the selector is trained already, and is only copied into the run."""
    settings, selector, reader = system.settings, system.selector, system.reader
    data, minutes = TrainingData.read(training.folders, settings.selector.dev_examples), training.max_minutes
    stages = [SELECTOR, READER] if reader else [SELECTOR]
    run = training.start(
        stages, settings, paper(), encoder=selector.encoder.identity, given_selector=selector_best
    )
    if stages[-1] in run.finished:
        return

    # The processes of a machine share its feature cache, and so share out the shards.
    local_rank, local_size = distributed.local_place()
    shards = data.shards[local_rank::local_size]
    rows = read_rows(shards, node_features.COLUMNS)
    selector.encoder.fill_cache(_shown(rows, "Node features", sum(shard.rows for shard in shards)))
    distributed.barrier()

    if selector_best:
        run.keep(selector.network, selector_best, SELECTOR)
        run.finish(SELECTOR, 0)
    elif SELECTOR not in run.finished:
        training.fit(selector, data, SELECTOR, minutes and minutes * (SELECTOR_MINUTES if reader else 1))
    if reader:
        load_weights(selector.network, str(run.folder), SELECTOR)
        _rank_sentences(selector, reader, data)
        if distributed.rank() == 0:
            reader.save_pretrained_layout(run.folder / READER)
        minutes = minutes and max(minutes - run.finished[SELECTOR], minutes * (1 - SELECTOR_MINUTES))
        dev_rows = data.dev_rows[: settings.reader.dev_examples]
        training.fit(reader, replace(data, dev_rows=dev_rows), READER, minutes)


def _rank_sentences(selector: SelectorTask, reader: ReaderTask, data: TrainingData) -> None:
    """The reader trains on the selector's choices."""
    batcher, count = reader.batcher, reader.settings.sentences
    batcher.key = [selector.batcher.key, fingerprint(selector.network.state_dict().values()), count]
    total = sum(shard.rows for shard in data.shards) - len(data.left_out)
    rows, ranked = tee(_shown(data.rows(selector.batcher.columns), "Selecting", total))
    for row, selection in zip(rows, selector.select(ranked), strict=True):
        batcher.rankings[row["id"]] = selection.top(count)


def _shown(rows: Iterable[Row], label: str, total: int) -> Iterable[Row]:
    return tqdm(rows, label, total, mininterval=1, disable=distributed.rank() > 0)
