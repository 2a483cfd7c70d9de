"""The one training loop."""

import math
import time
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from tqdm import tqdm

from ...errors import UserError
from ...pipeline.migrations.runs import migrate_checkpoint
from ...pipeline.shards import ShardFolder
from ..data.loader import Loader, LocalBatch, encode_shards
from ..data.splits import TrainingData
from ..devices import autocast
from ..settings import flag
from . import checkpoint, dev_budget, distributed
from .checkpoint import holding_signals, leave
from .dev_budget import DevBudget
from .optimiser import Optimiser, Schedule, Task
from .run import FORMAT_VERSION, Run, RunWriter

LOG_EVERY = 20  # steps; reading the losses makes the host wait for a GPU
SAVE_EVERY = 5  # minutes


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the user asked for, which the stages of a run share."""

    model: str
    preset: str
    init: Run | None  # the run to fine-tune
    folders: list[ShardFolder]
    run: RunWriter
    device: torch.device
    seed: int
    max_steps: int | None
    max_minutes: float | None

    @property
    def older_settings(self) -> dict[str, Any] | None:
        """Of a run that an earlier release began, with other presets. The command that began it goes on."""
        earlier = self.run.earlier
        is_same = all(earlier.get(name) == getattr(self, name) for name in ("model", "preset"))
        goes_on = is_same and not self.run.overwrite and earlier["format_version"] < FORMAT_VERSION
        return earlier["settings"] if goes_on else None

    def start(self, stages: list[str], settings: Any, defaults: Any, **more: Any) -> RunWriter:
        """This may replace an earlier run, so call it once the request has proved sound.

        `settings` and `defaults` are dataclasses, and `more` is anything else to describe the run by.
        """
        description = {"stages": stages, "settings": asdict(settings), **more}
        if self.older_settings:
            description["format_version"] = self.run.earlier["format_version"]
        self.run.start(description, self.folders[0].fitted_files(), asdict(defaults))
        return self.run

    def fit(
        self, task: Task, data: TrainingData, stage: str, max_minutes: float | None, epochs: int | None = None
    ) -> None:
        """Train one network, or go on with it, and keep its best weights.

        `epochs` replaces its setting, for a run that is sized in advance. Nothing in that goes by the clock.
        """
        loop, ranks = _Loop(self, task, data, stage, max_minutes, epochs), distributed.world_size()
        name = self.model if len(self.run.description["stages"]) == 1 else f"the {stage}"
        precision = "bf16" if loop.optimiser.in_bf16 else "fp32"
        devices = f"{ranks} × {self.device.type}" if ranks > 1 else self.device.type
        print(f"Training {name} with the {self.preset} preset on {devices} in {precision}.")
        size = sum(parameter.numel() for parameter in loop.optimiser.parameters)
        limit = f", at most {max_minutes:.3g} minutes" if max_minutes else ""
        print(f"{size:,} parameters, {loop.epoch:,} examples{limit}.", flush=True)
        loop.run()


def open_loader(task: Task, data: TrainingData, seed: int) -> Loader:
    cores = torch.get_num_threads() * distributed.local_place()[1]
    with distributed.local_rank_zero_first():
        arrays = encode_shards(data.shards, data.left_out, task.batcher, cores)
    place = {"rank": distributed.rank(), "world_size": distributed.world_size()}
    return Loader(
        arrays=arrays, batcher=task.batcher, batch_size=task.settings.batch_size, seed=seed, **place
    )


def _copy_of_weights(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: weights.to("cpu", copy=True) for name, weights in network.state_dict().items()}


class _Loop:
    def __init__(
        self,
        training: Training,
        task: Task,
        data: TrainingData,
        stage: str,
        max_minutes: float | None,
        epochs: int | None,
    ) -> None:
        self.training, self.task, self.stage = training, task, stage
        self.writer, self.settings = training.run, task.settings
        self.loader, self.optimiser = open_loader(task, data, training.seed), Optimiser(task)
        self.epoch = len(self.loader.arrays.sizes)  # in examples
        self.dev_rows, self.dev_budget = data.dev_rows, DevBudget(is_timed=epochs is None)
        # When fine-tuning, these compete with the later ones, so that dev never ends lower. They are scored
        # with the first of those, when it is known how many dev examples there is time for.
        self.initial_weights = _copy_of_weights(task.network) if training.init else None
        self.schedule = Schedule(
            settings=self.settings,
            max_examples=self.epoch * (epochs or self.settings.epochs),
            max_steps=training.max_steps,
            max_minutes=max_minutes,
        )
        self.scored: list[int] = []  # the steps at which dev was scored
        self.unlogged: list[dict[str, torch.Tensor]] = []
        self.seconds_waited = self.saved_at = 0.0
        self.has_announced = False

    def run(self) -> None:
        schedule = self.schedule
        self._resume()
        layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
        is_silent = distributed.rank() > 0
        self.bar = tqdm(
            total=1, initial=schedule.progress(), bar_format=layout, mininterval=1, disable=is_silent
        )
        started = time.monotonic() - 60 * schedule.minutes
        batches = self.loader.batches(self.task.device, schedule.examples)
        with self.bar, holding_signals() as signals, closing(batches):
            while True:
                asked, batch = time.monotonic(), next(batches)
                self.seconds_waited += time.monotonic() - asked
                self._step(batch)
                # Every rank must see the same time and the same signal, or they would part ways.
                schedule.minutes, signal = distributed.all_reduce(
                    (time.monotonic() - started) / 60, max(signals, default=0), op=dist.ReduceOp.MAX
                )
                is_over, ends_epoch = schedule.progress() >= 1, schedule.examples % self.epoch == 0
                self._announce_time()
                is_due = ends_epoch or schedule.steps - max(self.scored, default=0) >= self.settings.dev_every
                has_time = self.dev_budget.allows(60 * schedule.minutes, schedule.progress())
                needs_score = is_over or (is_due and has_time)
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
            (schedule.minutes,) = distributed.all_reduce(
                (time.monotonic() - started) / 60, op=dist.ReduceOp.MAX
            )
            self.writer.finish(self.stage, schedule.minutes)
        best = self.writer.best[self.stage]
        print(
            f"{'Finished' if is_over else 'Dev stopped improving'} after {schedule.steps:,} steps, "
            f"{schedule.examples / self.epoch:.1f} epochs and {schedule.minutes:.1f} minutes "
            f"({self.seconds_waited / 60 / schedule.minutes:.1%} waiting for data, "
            f"{self.dev_budget.seconds_spent / 60 / schedule.minutes:.1%} scoring dev). "
            f"Kept step {best['step']:,}, dev score {best['dev']:.2f}, in {self.writer.folder}."
        )
        if signals:  # it came during the last step, and a later stage must not start
            leave(max(signals))

    def _step(self, batch: LocalBatch) -> None:
        schedule = self.schedule
        # Dropout follows from the step's number, so a checkpoint needs no random state.
        seeds = np.random.SeedSequence((self.training.seed, schedule.steps, distributed.rank()))
        torch.manual_seed(seeds.generate_state(1)[0])
        self.task.before_step(schedule.progress())
        self.unlogged.append(self.optimiser.step(batch.parts, schedule.learning_rate()))
        schedule.steps += 1
        schedule.examples += batch.examples

    def _save(self) -> None:
        schedule, self.saved_at = self.schedule, self.schedule.minutes
        place = {"steps": schedule.steps, "examples": schedule.examples, "minutes": schedule.minutes}
        loop = {"scored": self.scored, "seconds_waited": self.seconds_waited, "dev": asdict(self.dev_budget)}
        self.writer.save_checkpoint(self.stage, lambda to: checkpoint.save(to, self.optimiser, place | loop))

    def _resume(self) -> None:
        schedule, path = self.schedule, self.writer.checkpoint_path(self.stage)
        if path.exists():
            place = migrate_checkpoint(checkpoint.restore(path, self.optimiser), len(self.dev_rows))
            schedule.steps, schedule.examples = place["steps"], place["examples"]
            schedule.minutes = self.saved_at = place["minutes"]
            self.scored, self.seconds_waited = place["scored"], place["seconds_waited"]
            self.dev_budget = DevBudget(**place["dev"])
            print(f"Resuming from step {schedule.steps:,}.", flush=True)
        self.writer.rewind_log(self.stage, schedule.steps)

    def _log_losses(self) -> None:
        of_rank = torch.stack([torch.stack(list(step.values())) for step in self.unlogged]).mean(dim=0)
        means = dict(zip(self.unlogged[0], distributed.all_reduce(*of_rank.tolist()), strict=True))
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
        network, schedule, budget = self.task.network, self.schedule, self.dev_budget
        if distributed.world_size() > 1:  # running statistics differ, and rank 0's are the ones saved
            for buffer in network.buffers():
                dist.broadcast(buffer, 0)
        if budget.examples:
            self._record(schedule.steps, budget.score(self._dev_score))
            return
        place, trained = (60 * schedule.minutes, schedule.progress()), None
        if self.initial_weights:
            trained = _copy_of_weights(network)
            network.load_state_dict(self.initial_weights)
        score = budget.first_score(self._dev_score, len(self.dev_rows), *place, extra=bool(trained))
        if budget.examples < len(self.dev_rows):
            self.bar.write(
                f"There is time to score {budget.examples:,} of {len(self.dev_rows):,} dev examples."
            )
        if trained:
            self._record(0, score)
            network.load_state_dict(trained)
            score, self.initial_weights = budget.score(self._dev_score), None
        self._record(schedule.steps, score)

    def _dev_score(self, examples: int) -> float:
        """On evenly spaced examples, of which each rank takes its part."""
        rows = [self.dev_rows[number * len(self.dev_rows) // examples] for number in range(examples)]
        with autocast(self.task.device, self.optimiser.in_bf16):
            return self.task.dev_score(rows[distributed.rank() :: distributed.world_size()])

    def _record(self, step: int, score: float) -> None:
        best = self.writer.best.get(self.stage)
        self._log(dev=score, **({} if step else {"step": 0, "examples": 0}))
        self.scored.append(step)
        if is_best := not best or score > best["dev"]:
            self.writer.keep(self.task.network, {"step": step, "dev": score}, self.stage)
        self.bar.write(f"step {step:,}: dev {score:.2f}{', kept' if is_best else ''}")

    def _announce_time(self) -> None:
        """Once, as soon as the first steps give an estimate."""
        schedule, progress = self.schedule, self.schedule.progress()
        if not self.has_announced and progress < 1 and (schedule.minutes >= 0.5 or progress >= 0.1):
            minutes = math.ceil(schedule.minutes / progress / (1 - dev_budget.SHARE))
            self.bar.write(f"Expect it to take about {minutes:,} minute{'s' * (minutes > 1)} in all.")
            self.has_announced = True

    def _scores_since_best(self) -> int:
        return sum(step > self.writer.best[self.stage]["step"] for step in self.scored)

    def _log(self, **values: float) -> None:
        schedule = self.schedule
        place = {"step": schedule.steps, "examples": schedule.examples, "minutes": schedule.minutes}
        self.writer.log({"stage": self.stage, **place, **values})
