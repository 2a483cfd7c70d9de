"""The one training loop."""

import gc
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from tqdm import tqdm

from ..errors import UserError
from ..pipeline.shards import ShardFolder
from .optimiser import Optimiser, Schedule
from .runs import RunWriter
from .settings import flag
from .stream import Epoch, load
from .system import System
from .training_data import TrainingData

LOG_EVERY = 20  # steps; reading the losses makes the host wait for a GPU


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the stages of a run share."""

    folders: list[ShardFolder]
    run: RunWriter
    device: torch.device
    seed: int
    max_steps: int | None
    max_minutes: float | None
    is_fine_tuning: bool = False  # then the first weights compete to be kept, so dev never ends lower

    def start(self, description: dict[str, Any]) -> RunWriter:
        """This replaces an earlier run, so call it once the request has proved sound."""
        self.run.description.update(description)
        self.run.start(self.folders[0].fitted_files())
        return self.run

    def fit(self, system: System, data: TrainingData, stage: str, max_minutes: float | None) -> float:
        """Train one network, and keep its best checkpoint. Gives the minutes taken."""
        optimiser, about = Optimiser(system), self.run.description
        name = about["model"] if about["model"].startswith(stage) else f"the {stage}"
        precision, size = (
            "bf16" if optimiser.in_bf16 else "fp32",
            sum(p.numel() for p in optimiser.parameters),
        )
        print(f"Training {name} with the {about['preset']} preset on {self.device.type} in {precision}.")
        print(f"{size:,} parameters, {data.examples:,} examples.", flush=True)
        schedule = Schedule(
            settings=system.settings,
            max_examples=data.examples * system.settings.epochs,
            max_steps=self.max_steps,
            max_minutes=max_minutes,
        )
        gc.freeze()  # or reading rows makes Python's collector scan torch and the dev rows again and again
        try:
            _Loop(system, optimiser, schedule, self.run, data, stage).run(self.seed, self.is_fine_tuning)
        finally:
            gc.unfreeze()
        return schedule.minutes


class _Loop:
    def __init__(
        self,
        system: System,
        optimiser: Optimiser,
        schedule: Schedule,
        writer: RunWriter,
        data: TrainingData,
        stage: str,
    ) -> None:
        self.system, self.optimiser, self.schedule = system, optimiser, schedule
        self.writer, self.data, self.stage, self.settings = writer, data, stage, schedule.settings
        self.unlogged: list[dict[str, torch.Tensor]] = []
        self.best: dict[str, float] = {}
        self.scores_since_best = self.steps_since_score = 0
        self.seconds_waited = 0.0
        self.bar = tqdm(
            total=1, bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}", mininterval=1
        )

    def run(self, seed: int, score_first: bool) -> None:
        schedule, epoch_size = self.schedule, self.data.examples
        with self.bar:
            if score_first:
                self._score()
            for batch, size in self._batches(seed):
                self.system.before_step(schedule.progress())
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

    def _batches(self, seed: int) -> Iterator[tuple[tuple, int]]:
        asked = time.monotonic()
        for number in count():
            epoch = Epoch(
                self.data.shards,
                self.system.batcher,
                self.settings.batch_size,
                (seed, number),
                self.data.left_out,
            )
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
            prefix = self.settings.prefix
            kept = (
                f"Step {self.best['step']:,} is kept in {self.writer.folder}."
                if self.best
                else "Nothing was kept."
            )
            raise UserError(
                f"The loss became {means['loss']} by step {self.schedule.steps:,}. {kept} "
                f"Try a lower {flag(prefix + 'learning_rate')}, or {flag(prefix + 'precision')} fp32."
            )
        self.unlogged.clear()
        self._log(**means, learning_rate=self.schedule.learning_rate(), seconds_waited=self.seconds_waited)
        self.bar.set_description_str(f"step {self.schedule.steps:,}, loss {means['loss']:.3f}", refresh=False)
        self.bar.update(min(1, self.schedule.progress()) - self.bar.n)

    def _score(self) -> None:
        score = self.system.dev_score(self.data.dev_rows)
        self._log(dev=score)
        self.steps_since_score = 0
        self.scores_since_best += 1
        if not self.best or score > self.best["dev"]:
            self.best, self.scores_since_best = {"step": self.schedule.steps, "dev": score}, 0
            self.writer.keep(self.system.network, self.best, self.stage)
        self.bar.write(
            f"step {self.schedule.steps:,}: dev {score:.2f}{'' if self.scores_since_best else ', kept'}"
        )

    def _log(self, **values: float) -> None:
        schedule = self.schedule
        self.writer.log(
            {
                "stage": self.stage,
                "step": schedule.steps,
                "examples": schedule.examples,
                "minutes": schedule.minutes,
                **values,
            }
        )
