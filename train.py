"""`hopgraph train`: one loop for every model. A model supplies batches, a loss and a dev score."""

import gc
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from hopgraph.errors import UserError
from hopgraph.model.devices import best_device
from hopgraph.model.gmqs.system import GmqsSystem
from hopgraph.model.optimiser import Optimiser, Schedule
from hopgraph.model.runs import RunWriter
from hopgraph.model.settings import PRESETS
from hopgraph.model.stream import Epoch, load
from hopgraph.pipeline.shards import VOCABULARY, Row, Shard, ShardFolder, Vocabulary, read_rows

LOG_EVERY = 20  # steps; reading the losses makes the host wait for a GPU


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
) -> dict[str, float]:
    """Train a run, and give its best dev score and step. The arguments are the flags of `hopgraph train`."""
    device = best_device()
    preset = preset or ("base" if device.type == "cuda" else "small")
    settings = replace(PRESETS[preset](), **changes)
    first, *others = folders = [ShardFolder(path) for path in data]
    for folder in others:
        folder.require_fitted(first.manifest["fitted"], first.path)
    shards, dev_shards = _shards(folders, "train"), _shards(folders, "dev")
    examples = sum(shard.rows for shard in shards)

    description = {"model": model, "preset": preset, "settings": asdict(settings), "data": list(data)}
    description |= {"seed": seed, "max_steps": max_steps, "max_minutes": max_minutes}  # type: ignore[dict-item]
    run = RunWriter(Path(output), description | {"fitted": first.manifest["fitted"]})
    run.check_free(overwrite=overwrite)

    torch.manual_seed(seed)
    fitted_files = first.fitted_files()
    system = GmqsSystem(model, settings, Vocabulary.from_json(fitted_files[VOCABULARY]), device)
    optimiser = Optimiser(system.network, settings, device)
    dev_rows = list(read_rows(dev_shards, limit=settings.dev_examples))
    run.start(fitted_files)
    precision, size = "bf16" if optimiser.in_bf16 else "fp32", sum(p.numel() for p in optimiser.parameters)
    print(f"Training {model} with the {preset} preset on {device.type} in {precision}.")
    print(f"{size:,} parameters, {examples:,} examples.", flush=True)
    schedule = Schedule(
        settings=settings,
        max_examples=examples * settings.epochs,
        max_steps=max_steps,
        max_minutes=max_minutes,
    )
    gc.freeze()  # or reading rows makes Python's collector scan torch and the dev rows again and again
    try:
        return _Loop(system, optimiser, schedule, run, dev_rows).run(shards, seed)
    finally:
        gc.unfreeze()


def _shards(folders: list[ShardFolder], split: str) -> list[Shard]:
    shards = [shard for folder in folders for shard in folder.shards(split) if shard.rows]
    if not shards:
        raise UserError(
            f"There is no {split} example in {', '.join(folder.path for folder in folders)}. Training needs "
            "a train split, and a dev split to choose its checkpoint. Preprocess more records."
        )
    return shards


class _Loop:
    def __init__(
        self,
        system: GmqsSystem,
        optimiser: Optimiser,
        schedule: Schedule,
        writer: RunWriter,
        dev_rows: list[Row],
    ) -> None:
        self.system, self.optimiser, self.schedule = system, optimiser, schedule
        self.writer, self.dev_rows, self.settings = writer, dev_rows, schedule.settings
        self.unlogged: list[dict[str, torch.Tensor]] = []
        self.best: dict[str, float] = {}
        self.scores_since_best = self.steps_since_score = 0
        self.seconds_waited = 0.0
        self.bar = tqdm(
            total=1, bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}", mininterval=1
        )

    def run(self, shards: list[Shard], seed: int) -> dict[str, float]:
        schedule, epoch_size = self.schedule, sum(shard.rows for shard in shards)
        with self.bar:
            for batch, size in self._batches(shards, seed):
                self.unlogged.append(self.optimiser.step(batch, schedule.learning_rate()))
                schedule.steps += 1
                schedule.examples += size
                self.steps_since_score += 1
                is_over = schedule.progress() >= 1
                ends_epoch = schedule.examples % epoch_size == 0
                needs_score = is_over or ends_epoch or self.steps_since_score == self.settings.dev_every
                if needs_score or len(self.unlogged) == LOG_EVERY:
                    self._log_losses()
                if needs_score:
                    self._score()
                if is_over or self.scores_since_best == self.settings.patience:
                    break
        print(
            f"{'Finished' if is_over else 'Dev stopped improving'} after {schedule.steps:,} steps, "
            f"{schedule.examples / epoch_size:.1f} epochs and {schedule.minutes:.1f} minutes "
            f"({self.seconds_waited / 60 / schedule.minutes:.1%} waiting for data). "
            f"Kept step {self.best['step']:,}, dev score {self.best['dev']:.2f}, in {self.writer.folder}."
        )
        return self.best

    def _batches(self, shards: list[Shard], seed: int) -> Iterator[tuple[tuple, int]]:
        asked = time.monotonic()
        for number in count():
            epoch = Epoch(shards, self.system.batcher, self.settings.batch_size, (seed, number))
            for item in load(epoch, self.system.device):
                self.seconds_waited += time.monotonic() - asked
                yield item
                asked = time.monotonic()

    def _log_losses(self) -> None:
        means = {
            name: torch.stack([step[name] for step in self.unlogged]).mean().item()
            for name in self.unlogged[0]
        }
        if not math.isfinite(means["loss"]):
            kept = (
                f"Step {self.best['step']:,} is kept in {self.writer.folder}."
                if self.best
                else "Nothing was kept."
            )
            raise UserError(
                f"The loss became {means['loss']} by step {self.schedule.steps:,}. {kept} "
                "Try a lower --learning-rate, or --precision fp32."
            )
        self.unlogged.clear()
        self._log(**means, learning_rate=self.schedule.learning_rate(), seconds_waited=self.seconds_waited)
        self.bar.set_description_str(f"step {self.schedule.steps:,}, loss {means['loss']:.3f}", refresh=False)
        self.bar.update(min(1, self.schedule.progress()) - self.bar.n)

    def _score(self) -> None:
        score = self.system.dev_score(self.dev_rows)
        self._log(dev=score)
        self.steps_since_score = 0
        self.scores_since_best += 1
        if not self.best or score > self.best["dev"]:
            self.best, self.scores_since_best = {"step": self.schedule.steps, "dev": score}, 0
            self.writer.keep(self.system.network, self.best)
        self.bar.write(
            f"step {self.schedule.steps:,}: dev {score:.2f}{'' if self.scores_since_best else ', kept'}"
        )

    def _log(self, **values: float) -> None:
        schedule = self.schedule
        self.writer.log(
            {"step": schedule.steps, "examples": schedule.examples, "minutes": schedule.minutes, **values}
        )


if __name__ == "__main__":
    from hopgraph.cli import main

    main(["train", *sys.argv[1:]])
