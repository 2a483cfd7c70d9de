"""The training loop, which every model and every stage shares."""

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
from . import checkpoint, dev_budget, distributed
from .checkpoint import exit_on_signal, holding_signals
from .dev_budget import DevBudget
from .optimiser import Optimiser, Schedule, Task
from .run import Run
from .run_writer import RunWriter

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
    resumed: dict[str, Any]  # the description of the run that this command goes on with, or {}
    device: torch.device
    seed: int
    max_steps: int | None
    max_minutes: float | None

    def start(self, stages: list[str], settings: Any, defaults: Any, **more: Any) -> RunWriter:
        """Write the run's description. This may replace an earlier run, so first check the request.

        `settings` is a dataclass, and `defaults` is one with the values of settings that an earlier run does
        not store. `more` is anything else that run.json should hold.
        """
        description = {"stages": stages, "settings": asdict(settings), **more}
        self.run.start(description, self.folders[0].fitted_files(), asdict(defaults))
        return self.run

    def fit(
        self, task: Task, data: TrainingData, stage: str, max_minutes: float | None, epochs: int | None = None
    ) -> None:
        """Train one network, or go on with it, and keep its best weights.

        `epochs` overrides the setting, for a run whose length is fixed in advance. Such a run scores dev
        whenever that is due, however long it takes, so its weights do not depend on the machine's speed.
        """
        loop, ranks = _Loop(self, task, data, stage, max_minutes, epochs), distributed.world_size()
        name = self.model if len(self.run.description["stages"]) == 1 else f"the {stage}"
        precision = "bf16" if loop.optimiser.in_bf16 else "fp32"
        devices = f"{ranks} × {self.device.type}" if ranks > 1 else self.device.type
        print(f"Training {name} with the {self.preset} preset on {devices} in {precision}.")
        size = sum(parameter.numel() for parameter in loop.optimiser.parameters)
        limit = f", at most {max_minutes:.3g} minutes" if max_minutes else ""
        print(f"{size:,} parameters, {loop.epoch_size:,} examples{limit}.", flush=True)
        loop.run()


def open_loader(task: Task, data: TrainingData, seed: int) -> Loader:
    """Turn the shards into cached arrays, if that is not done yet, and open a loader on them."""
    cores = torch.get_num_threads() * distributed.local_rank_and_size()[1]
    with distributed.local_rank_zero_first():
        arrays = encode_shards(data.shards, data.left_out, task.batcher, cores)
    return Loader(
        arrays=arrays,
        batcher=task.batcher,
        batch_size=task.settings.batch_size,
        seed=seed,
        rank=distributed.rank(),
        world_size=distributed.world_size(),
    )


def _copy_of_weights(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: weights.to("cpu", copy=True) for name, weights in network.state_dict().items()}


class _Loop:
    """The training of one stage: its steps, dev scores, checkpoints and early stopping."""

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
        self.epoch_size = len(self.loader.arrays.sizes)  # in examples
        self.dev_rows, self.dev_budget = data.dev_rows, DevBudget(is_timed=epochs is None)
        # When fine-tuning, the initial weights are kept if nothing beats them on dev. They are scored late,
        # with the first dev score, because only then is it known how many examples there is time for.
        self.initial_weights = _copy_of_weights(task.network) if training.init else None
        self.schedule = Schedule(
            settings=self.settings,
            max_examples=self.epoch_size * (epochs or self.settings.epochs),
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
                # Every process must see the same time and signal, or they would stop at different steps.
                schedule.minutes, signal = distributed.all_reduce(
                    (time.monotonic() - started) / 60, max(signals, default=0), op=dist.ReduceOp.MAX
                )
                is_over, ends_epoch = schedule.progress() >= 1, schedule.examples % self.epoch_size == 0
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
                    exit_on_signal(int(signal))
            (schedule.minutes,) = distributed.all_reduce(
                (time.monotonic() - started) / 60, op=dist.ReduceOp.MAX
            )
            self.writer.finish(self.stage, schedule.minutes)
        best = self.writer.best[self.stage]
        print(
            f"{'Finished' if is_over else 'Dev stopped improving'} after {schedule.steps:,} steps, "
            f"{schedule.examples / self.epoch_size:.1f} epochs and {schedule.minutes:.1f} minutes "
            f"({self.seconds_waited / 60 / schedule.minutes:.1%} waiting for data, "
            f"{self.dev_budget.seconds_spent / 60 / schedule.minutes:.1%} scoring dev). "
            f"Kept step {best['step']:,}, dev score {best['dev']:.2f}, in {self.writer.folder}."
        )
        if signals:  # one came during the last step, so the next stage must not start
            exit_on_signal(max(signals))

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
        state = {
            "steps": schedule.steps,
            "examples": schedule.examples,
            "minutes": schedule.minutes,
            "scored": self.scored,
            "seconds_waited": self.seconds_waited,
            "dev": asdict(self.dev_budget),
        }
        self.writer.save_checkpoint(self.stage, lambda path: checkpoint.save(path, self.optimiser, state))

    def _resume(self) -> None:
        schedule, path = self.schedule, self.writer.checkpoint_path(self.stage)
        if path.exists():
            state = migrate_checkpoint(checkpoint.restore(path, self.optimiser), len(self.dev_rows))
            schedule.steps, schedule.examples = state["steps"], state["examples"]
            schedule.minutes = self.saved_at = state["minutes"]
            self.scored, self.seconds_waited = state["scored"], state["seconds_waited"]
            self.dev_budget = DevBudget(**state["dev"])
            print(f"Resuming from step {schedule.steps:,}.", flush=True)
        self.writer.rewind_log(self.stage, schedule.steps)

    def _log_losses(self) -> None:
        of_rank = torch.stack([torch.stack(list(step.values())) for step in self.unlogged]).mean(dim=0)
        means = dict(zip(self.unlogged[0], distributed.all_reduce(*of_rank.tolist()), strict=True))
        if not math.isfinite(means["loss"]):
            best = self.writer.best.get(self.stage)
            kept = f"Step {best['step']:,} is kept in {self.writer.folder}." if best else "Nothing was kept."
            stage = self.settings.stage
            spelling = f"{stage}.learning_rate in --settings" if stage else "--learning-rate"
            raise UserError(
                f"The loss became {means['loss']} by step {self.schedule.steps:,}. {kept} "
                f"Try a lower {spelling}, or --precision fp32."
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
        trained = None
        if self.initial_weights:
            trained = _copy_of_weights(network)
            network.load_state_dict(self.initial_weights)
        score = budget.first_score(
            self._dev_score,
            len(self.dev_rows),
            seconds_run=60 * schedule.minutes,
            progress=schedule.progress(),
            extra=1 if trained else 0,
        )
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
        """Score this many evenly spaced dev examples. Each process scores its share of them."""
        rows = [self.dev_rows[number * len(self.dev_rows) // examples] for number in range(examples)]
        with autocast(self.task.device, self.optimiser.in_bf16):
            return self.task.dev_score(rows[distributed.rank() :: distributed.world_size()])

    def _record(self, step: int, score: float) -> None:
        """Log a dev score, and keep the weights if it is the best. Step 0 stands for the initial weights."""
        best = self.writer.best.get(self.stage)
        if step == 0:
            self._log(dev=score, step=0, examples=0)
        else:
            self._log(dev=score)
        self.scored.append(step)
        is_best = not best or score > best["dev"]
        if is_best:
            self.writer.keep(self.task.network, {"step": step, "dev": score}, self.stage)
        self.bar.write(f"step {step:,}: dev {score:.2f}{', kept' if is_best else ''}")

    def _announce_time(self) -> None:
        """Print the expected duration once, as soon as the first steps give an estimate."""
        schedule, progress = self.schedule, self.schedule.progress()
        if not self.has_announced and progress < 1 and (schedule.minutes >= 0.5 or progress >= 0.1):
            minutes = math.ceil(schedule.minutes / progress / (1 - dev_budget.SHARE))
            unit = "minute" if minutes == 1 else "minutes"
            self.bar.write(f"Expect it to take about {minutes:,} {unit}.")
            self.has_announced = True

    def _scores_since_best(self) -> int:
        return sum(step > self.writer.best[self.stage]["step"] for step in self.scored)

    def _log(self, **values: float) -> None:
        schedule = self.schedule
        position = {"step": schedule.steps, "examples": schedule.examples, "minutes": schedule.minutes}
        self.writer.log({"stage": self.stage, **position, **values})
