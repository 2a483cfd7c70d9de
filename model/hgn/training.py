"""Train the selector, then the reader on its choices. Both go through the one training loop."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import tee
from typing import Any

from tqdm import tqdm

from ...errors import UserError
from ...pipeline.shards import Row, read_rows
from ..loop import Training
from ..runs import load_weights, read_run
from ..team import Team
from ..training_data import TrainingData
from . import node_features
from .reading import ReaderSystem
from .selecting import SelectorSystem
from .settings import PRESETS, HgnSettings
from .system import READER, SELECTOR, HgnSystem, load_selector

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
