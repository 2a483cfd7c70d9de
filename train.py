"""`hopgraph train`: check the request, and hand each of the model's networks to the training loop."""

import json
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from hopgraph.errors import UserError
from hopgraph.model.data.splits import TrainingData
from hopgraph.model.devices import best_device, default_preset
from hopgraph.model.gmqs.predicting import STAGE, AnsweringSystem
from hopgraph.model.gmqs.settings import from_preset
from hopgraph.model.gmqs.system import build_gmqs, load_gmqs
from hopgraph.model.training.distributed import joining
from hopgraph.model.training.loop import Training
from hopgraph.model.training.run import BACKBONE, RunWriter, read_run
from hopgraph.pipeline.shards import ShardFolder, checksum


def train(
    *,
    model: str,
    data: Sequence[str],
    output: str,
    preset: str | None = None,
    init: str | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **changes: Any,
) -> dict[str, dict[str, float]]:
    """Train a run, and give each stage's best step and dev score. Takes the flags of `hopgraph train`."""
    if "://" in output:
        raise UserError(f"A run is written to disk, not to {output}. Give --output a folder.")
    folders = [ShardFolder(path) for path in data]
    _check_shards(folders, model)
    start = _read_start(init, model, preset, output, folders[0]) if init else {}
    preset = preset or start.get("preset") or default_preset()
    limits: dict[str, Any] = {"seed": seed, "max_steps": max_steps, "max_minutes": max_minutes}
    description = {"model": model, "preset": preset, "init": init, "data": list(data), **limits}
    manifest, shards = folders[0].manifest, [folder.manifest["shards"] for folder in folders]
    description |= {"shards": checksum(json.dumps(shards).encode()), "fitted": manifest["fitted"]}
    description["coreference"] = manifest["settings"]["coreference"]

    torch.manual_seed(seed)
    with joining() as team, closing(RunWriter(Path(output), description, team, overwrite)) as run:
        device = best_device()
        training = Training(
            folders=folders, run=run, team=team, device=device, is_fine_tuning=bool(init), **limits
        )
        if model == "hgn":
            # Imported here, so that GMQS needs no transformers.
            from hopgraph.model.hgn import settings as hgn
            from hopgraph.model.hgn.system import fit_hgn, load_hgn, train_hgn

            if init:
                fit_hgn(training, load_hgn(init, start, device, changes, hgn.TUNING_SETTINGS))
            else:
                train_hgn(training, preset, changes)
        elif init:
            _fit_gmqs(training, load_gmqs(init, start, device, changes, tuning=True))
        else:
            settings = from_preset(model, preset, changes)
            _fit_gmqs(training, build_gmqs(model, settings, folders[0].fitted_files(), device))
    return run.best


def _check_shards(folders: list[ShardFolder], model: str) -> None:
    for folder in folders:
        folder.require_fitted(folders[0].manifest["fitted"], folders[0].path)
        if model == "hgn" and not folder.is_hotpotqa:
            raise UserError(
                f"hgn learns from supporting facts, and {folder.path} has none. Give it HotpotQA shards."
            )


def _read_start(init: str, model: str, preset: str | None, output: str, data: ShardFolder) -> dict[str, Any]:
    description = read_run(init)
    for name, given in (("model", model), ("preset", preset)):
        if given not in (None, description[name]):
            raise UserError(f"{init} was trained with --{name} {description[name]}, and --init keeps that.")
    if Path(output).resolve() == Path(init).resolve():
        raise UserError(f"--output would replace {init}, which --init starts from. Give it another folder.")
    data.require_fitted(description["fitted"], init)
    return description


def _fit_gmqs(training: Training, system: AnsweringSystem) -> None:
    data = TrainingData.read(training.folders, system.settings.dev_examples)
    run = training.start({"stages": [STAGE], "settings": asdict(system.settings), **system.origin()})
    if STAGE not in run.finished:
        if training.team.leads and not run.best:
            system.save_layout(run.folder / BACKBONE)
        training.fit(system, data, STAGE, training.max_minutes)


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["train", *sys.argv[1:]])
