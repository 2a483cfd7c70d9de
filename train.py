"""`hopgraph train`: check the request, and hand each of the model's networks to the training loop."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import torch

from hopgraph.errors import UserError
from hopgraph.model.devices import choose_device, default_preset
from hopgraph.model.settings import flag
from hopgraph.model.systems import find_system
from hopgraph.model.training.distributed import process_group, rank
from hopgraph.model.training.loop import Training
from hopgraph.model.training.run import BACKBONE, READER, Run
from hopgraph.model.training.run_writer import RunWriter
from hopgraph.pipeline.beam.files import locked
from hopgraph.pipeline.datasets import DATASETS
from hopgraph.pipeline.paths import Folder, as_text
from hopgraph.pipeline.shards import ShardFolder, checksum, shard_folders


def train(
    *,
    model: str,
    data: Folder | Sequence[Folder],
    output: Folder,
    preset: str | None = None,
    init: Folder | None = None,
    max_steps: int | None = None,
    max_minutes: float | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    **changes: Any,
) -> dict[str, dict[str, float]]:
    """Train a run, and return each stage's best step and dev score.

    The keywords are the flags of `hopgraph train`. `changes` may hold any setting of the model.
    """
    output, changes = os.fspath(output), as_text(changes)
    init = os.fspath(init) if init else None
    if "://" in output:
        raise UserError(f"A run is written to disk, not to {output}. Give --output a folder.")
    replaced = [Path(output, name).resolve() for name in ("", BACKBONE, READER)]
    for name in ("backbone", "selector", "ranker", "selector_encoder", "reader_encoder"):
        if changes.get(name) and Path(changes[name]).resolve() in replaced:
            raise UserError(
                f"--output would replace {changes[name]}, which is {flag(name)}. Give it another folder."
            )
    system, folders = find_system(model), shard_folders(data)
    for folder in folders:
        folder.require_fitted(folders[0].manifest["fitted"], folders[0].path)
        if system.label not in folder.labels:
            suitable = ", ".join(name for name, dataset in DATASETS.items() if system.label in dataset.labels)
            raise UserError(
                f"{model} learns from {system.label} labels, and {folder.path} has none. "
                f"Give it shards of --dataset {suitable}, or of records with a `{system.label}` column."
            )
    chosen_device = choose_device(device)
    start = _checked_init(Run(init, device), model, preset, output, folders[0]) if init else None
    preset = preset or (start.description["preset"] if start else default_preset(chosen_device))
    limits: dict[str, Any] = {"seed": seed, "max_steps": max_steps, "max_minutes": max_minutes}
    paths = [folder.path for folder in folders]
    description = {"model": model, "preset": preset, "init": init, "data": paths, **limits}
    description["flags"] = {
        name: value for name, value in (description | changes).items() if value is not None
    }
    # Relative paths among the flags start from here, which --settings needs to know to repeat the run.
    description["directory"] = os.path.relpath(Path.cwd(), Path(output).resolve())
    manifest, shards = folders[0].manifest, [folder.manifest["shards"] for folder in folders]
    description |= {"shards": checksum(json.dumps(shards).encode()), "fitted": manifest["fitted"]}
    description["coreference"] = manifest["settings"]["coreference"]

    torch.manual_seed(seed)
    with (
        process_group(chosen_device),
        nullcontext() if rank() else locked(output),
        closing(RunWriter(Path(output), description, overwrite)) as run,
    ):
        request = {"model": model, "preset": preset, "init": start, "resumed": run.resumed(), **limits}
        system.train(Training(folders=folders, run=run, device=chosen_device, **request), changes)
    return run.best


def _checked_init(start: Run, model: str, preset: str | None, output: str, data: ShardFolder) -> Run:
    """Check that the run which --init names can be fine-tuned by this command."""
    init, description = start.name, start.description
    for name, given in (("model", model), ("preset", preset)):
        if given not in (None, description[name]):
            raise UserError(f"{init} was trained with --{name} {description[name]}, and --init keeps that.")
    if Path(output).resolve() == Path(start.folder).resolve():
        raise UserError(f"--output would replace {init}, which --init starts from. Give it another folder.")
    data.require_fitted(description["fitted"], init)
    return start


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["train", *sys.argv[1:]])
