"""The one training loop."""

import gc
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ...errors import UserError
from ...pipeline.shards import ShardFolder
from ..data.sampler import Epoch, Portion, load
from ..data.splits import TrainingData
from ..settings import flag
from . import checkpoint
from .checkpoint import holding_signals, leave
from .distributed import Team
from .optimiser import Optimiser, Schedule
from .run import RunWriter
from .task import System

LOG_EVERY = 20  # steps; reading the losses makes the host wait for a GPU
SAVE_EVERY = 5  # minutes


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the stages of a run share."""

    folders: list[ShardFolder]
    run: RunWriter
    team: Team
    device: torch.device
    seed: int
    max_steps: int | None
    max_minutes: float | None
    is_fine_tuning: bool = False  # then the first weights compete to be kept, so dev never ends lower

    def start(self, description: dict[str, Any]) -> RunWriter:
        """This may replace an earlier run, so call it once the request has proved sound."""
        self.run.start(description, self.folders[0].fitted_files())
        return self.run

    def fit(self, system: System, data: TrainingData, stage: str, max_minutes: float | None) -> None:
        """Train one network, or go on with it, and keep its best weights."""
        about = self.run.description
        name = about["model"] if about["model"].startswith(stage) else f"the {stage}"
        loop = _Loop(self, system, data, stage, max_minutes)
        precision = "bf16" if loop.optimiser.in_bf16 else "fp32"
        devices = f"{self.team.size} × {self.device.type}" if self.team.size > 1 else self.device.type
        print(f"Training {name} with the {about['preset']} preset on {devices} in {precision}.")
        size = sum(parameter.numel() for parameter in loop.optimiser.parameters)
        print(f"{size:,} parameters, {data.examples:,} examples.", flush=True)
        gc.freeze()  # or reading rows makes Python's collector scan torch and the dev rows again and again
        try:
            loop.run()
        finally:
            gc.unfreeze()


class _Loop:
    def __init__(
        self, training: Training, system: System, data: TrainingData, stage: str, max_minutes: float | None
    ) -> None:
        self.training, self.system, self.data, self.stage = training, system, data, stage
        self.writer, self.team, self.settings = training.run, training.team, system.settings
        self.optimiser = Optimiser(system, self.team)
        self.schedule = Schedule(
            settings=self.settings,
            max_examples=data.examples * self.settings.epochs,
            max_steps=training.max_steps,
            max_minutes=max_minutes,
        )
        self.used: Counter[int] = Counter()  # this epoch's batches, by window
        self.scored: list[int] = []  # the steps at which dev was scored
        self.unlogged: list[dict[str, torch.Tensor]] = []
        self.seconds_waited = self.saved_at = 0.0

    def run(self) -> None:
        schedule = self.schedule
        self._resume()
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
        self.bar = tqdm(
            total=1,
            initial=schedule.progress(),
            bar_format=layout,
            mininterval=1,
            disable=not self.team.leads,
        )
        started = time.monotonic() - 60 * schedule.minutes
        with self.bar, holding_signals() as signals:
            if self.training.is_fine_tuning and not schedule.steps:
                self._score()
            for portion in self._portions():
                self._step(portion)
                # Every process must see the same time and the same signal, or they would part ways.
                schedule.minutes, signal = self.team.greatest(
                    (time.monotonic() - started) / 60, max(signals, default=0)
                )
                is_over = schedule.progress() >= 1
                since_score = schedule.steps - max(self.scored, default=0)
                needs_score = is_over or not self.used or since_score == self.settings.dev_every
                needs_saving = needs_score or signal or schedule.minutes - self.saved_at >= SAVE_EVERY
                if needs_saving or len(self.unlogged) == LOG_EVERY:
                    self._log_losses()
                if needs_score:
                    self._score()
                    if is_over or self._scores_since_best() >= self.settings.patience:
                        break
                if needs_saving:
                    self._save()
                if signal:
                    self.bar.write(f"Saved at step {schedule.steps:,}. The same command goes on from there.")
                    leave(int(signal))
            self.writer.finish(self.stage, schedule.minutes)
        best = self.writer.best[self.stage]
        print(
            f"{'Finished' if is_over else 'Dev stopped improving'} after {schedule.steps:,} steps, "
            f"{schedule.examples / self.data.examples:.1f} epochs and {schedule.minutes:.1f} minutes "
            f"({self.seconds_waited / 60 / schedule.minutes:.1%} waiting for data). "
            f"Kept step {best['step']:,}, dev score {best['dev']:.2f}, in {self.writer.folder}."
        )
        if signals:  # it came during the last step, and a later stage must not start
            leave(max(signals))

    def _portions(self) -> Iterator[Portion]:
        asked = time.monotonic()
        while True:
            epoch = Epoch(
                self.data.shards,
                self.system.batcher,
                self.settings.batch_size,
                (self.training.seed, self.schedule.examples // self.data.examples),
                self.data.left_out,
                dict(self.used),
                self.team.rank,
                self.team.size,
            )
            for portion in load(epoch, self.system.device):
                self.seconds_waited += time.monotonic() - asked
                yield portion
                asked = time.monotonic()

    def _step(self, portion: Portion) -> None:
        schedule = self.schedule
        # Dropout follows from the step's number, so a checkpoint needs no random state.
        (seed,) = np.random.SeedSequence((self.training.seed, schedule.steps, self.team.rank)).generate_state(
            1
        )
        torch.manual_seed(seed)
        self.system.before_step(schedule.progress())
        self.unlogged.append(self.optimiser.step(portion.batch, schedule.learning_rate(), portion.share))
        schedule.steps += 1
        schedule.examples += portion.examples
        self.used[portion.window] += 1
        if schedule.examples % self.data.examples == 0:
            self.used.clear()

    def _save(self) -> None:
        schedule, self.saved_at = self.schedule, self.schedule.minutes
        place = {"steps": schedule.steps, "examples": schedule.examples, "minutes": schedule.minutes}
        loop = {"used": list(self.used.items()), "scored": self.scored, "seconds_waited": self.seconds_waited}
        self.writer.save_checkpoint(self.stage, lambda to: checkpoint.save(to, self.optimiser, place | loop))

    def _resume(self) -> None:
        schedule, path = self.schedule, self.writer.checkpoint_path(self.stage)
        if path.exists():
            place = checkpoint.restore(path, self.optimiser)
            schedule.steps, schedule.examples = place["steps"], place["examples"]
            schedule.minutes = self.saved_at = place["minutes"]
            self.used, self.scored = Counter(dict(place["used"])), place["scored"]
            self.seconds_waited = place["seconds_waited"]
            print(f"Resuming from step {schedule.steps:,}.", flush=True)
        self.writer.rewind_log(self.stage, schedule.steps)

    def _log_losses(self) -> None:
        means = {
            name: torch.stack([step[name] for step in self.unlogged]).mean().item()
            for name in self.unlogged[0]
        }
        if not math.isfinite(means["loss"]):
            prefix, best = self.settings.prefix, self.writer.best.get(self.stage)
            kept = f"Step {best['step']:,} is kept in {self.writer.folder}." if best else "Nothing was kept."
            raise UserError(
                f"The loss became {means['loss']} by step {self.schedule.steps:,}. {kept} "
                f"Try a lower {flag(prefix + 'learning_rate')}, or {flag(prefix + 'precision')} fp32."
            )
        self.unlogged.clear()
        self._log(**means, learning_rate=self.schedule.learning_rate(), seconds_waited=self.seconds_waited)
        self.bar.set_description_str(f"step {self.schedule.steps:,}, loss {means['loss']:.3f}", refresh=False)
        self.bar.update(min(1, self.schedule.progress()) - self.bar.n)

    def _score(self) -> None:
        (score,) = self.team.greatest(self.system.dev_score(self.data.dev_rows) if self.team.leads else 0)
        step, best = self.schedule.steps, self.writer.best.get(self.stage)
        self._log(dev=score)
        self.scored.append(step)
        if is_best := not best or score > best["dev"]:
            self.writer.keep(self.system.network, {"step": step, "dev": score}, self.stage)
        self.bar.write(f"step {step:,}: dev {score:.2f}{', kept' if is_best else ''}")

    def _scores_since_best(self) -> int:
        return sum(step > self.writer.best[self.stage]["step"] for step in self.scored)

    def _log(self, **values: float) -> None:
        schedule = self.schedule
        place = {"step": schedule.steps, "examples": schedule.examples, "minutes": schedule.minutes}
        self.writer.log({"stage": self.stage, **place, **values})
