"""`hopgraph train`: check the request, and hand each of the model's networks to the training loop."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from hopgraph.model.devices import best_device
from hopgraph.model.gmqs.settings import PRESETS, SETTING_NAMES
from hopgraph.model.gmqs.system import STAGE, GmqsSystem
from hopgraph.model.loop import Training
from hopgraph.model.runs import RunWriter
from hopgraph.model.settings import refuse_others
from hopgraph.model.training_data import TrainingData
from hopgraph.pipeline.shards import VOCABULARY, ShardFolder, Vocabulary


def train(
    *,
    model: str,
    data: Sequence[str],
    output: str,
    preset: str | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **changes: Any,
) -> dict[str, dict[str, float]]:
    """Train a run, and give each stage's best step and dev score. Takes the flags of `hopgraph train`."""
    device = best_device()
    preset = preset or ("base" if device.type == "cuda" else "small")
    first, *others = folders = [ShardFolder(path) for path in data]
    for folder in others:
        folder.require_fitted(first.manifest["fitted"], first.path)
    limits: dict[str, Any] = {"seed": seed, "max_steps": max_steps, "max_minutes": max_minutes}
    description = {"model": model, "preset": preset, "data": list(data), "fitted": first.manifest["fitted"]}
    run = RunWriter(Path(output), description | limits)
    run.check_free(overwrite=overwrite)

    torch.manual_seed(seed)
    training = Training(folders=folders, run=run, device=device, **limits)
    if model == "hgn":
        from hopgraph.model.hgn.training import train_hgn  # here, so that GMQS needs no transformers

        train_hgn(training, preset, changes)
    else:
        _train_gmqs(training, model, preset, changes)
    return run.best


def _train_gmqs(training: Training, model: str, preset: str, changes: dict[str, Any]) -> None:
    refuse_others(changes, SETTING_NAMES, model)
    settings = replace(PRESETS[preset](), **changes)
    data = TrainingData.read(training.folders, settings.dev_examples)
    vocabulary = Vocabulary.from_json(training.folders[0].fitted_files()[VOCABULARY])
    system = GmqsSystem(model, settings, vocabulary, training.device)
    training.start({"settings": asdict(settings)})
    training.fit(system, data, STAGE, training.max_minutes)


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["train", *sys.argv[1:]])
