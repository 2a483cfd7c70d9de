"""`make paper-experiment`: the GMQS paper's Tables II and III, beside the published figures.

It trains the four variants with each seed, on every GPU, and scores them on the test split. The same command
goes on after an interruption. Any other flag goes to each training, such as --max-steps or --settings.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..ablate import ROUGE_MEASURES, ROUGE_TYPES
from ..commands.flags import parse
from ..errors import UserError
from ..model.devices import choose_device
from ..model.scoring.intervals import summarise_seeds
from ..model.scoring.rouge import Rouge
from ..model.training.run import DESCRIPTION, read_log
from ..pipeline.sharding.estimate import format_duration
from ..pipeline.shards import ShardFolder
from ..report.ablation import describe_intervals

MODELS = ("gmqs-ext", "gmqs-ext-joint", "gmqs-abs", "gmqs-abs-joint")
# The published ROUGE-1, ROUGE-2 and "RL" of those four models, from Deng et al. 2024.
_WIKIHOW = ((28.6, 7.9, 26.1), (29.0, 8.1, 26.4), (31.5, 11.2, 30.7), (32.2, 11.6, 31.2))
_PUBMEDQA = ((33.2, 11.8, 27.6), (33.5, 11.9, 27.7), (38.1, 15.3, 31.0), (38.8, 15.7, 31.6))
PUBLISHED = {
    "wikihow": (_WIKIHOW, "168,000 training articles"),
    "pubmedqa-paper": (_PUBMEDQA, "169,000 training examples"),
    "pubmedqa": (_PUBMEDQA, "169,000 training examples, on another split; pubmedqa-paper has that kind"),
}
_BASELINES = ("lead3", "first-of-paragraph", "question-lead")
_TRIAL_MINUTES = 0.25


@dataclass(frozen=True, kw_only=True)
class Experiment:
    shards: ShardFolder
    output: Path
    seeds: int
    processes: int  # how many share each training
    gpus: int
    limit: int | None  # the most test examples to score
    flags: list[str]  # passed to every training

    def runs(self) -> list[tuple[str, int, Path]]:
        pairs = product(range(self.seeds), MODELS)
        return [(model, seed, self.output / f"seed-{seed}" / model) for seed, model in pairs]

    def train(self, model: str, seed: int, run: Path, *more: str, **options: Any) -> None:
        """Train or resume one run. `train` skips a finished run, and refuses one that had other flags."""
        torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        torchrun.append(f"--nproc-per-node={self.processes}")
        command = [
            "train",
            "--preset=paper",
            "--backbone=none",
            "--sentence-labels=rouge",
            *self.flags,
            *more,
        ]
        command += [f"--model={model}", f"--seed={seed}", f"--data={self.shards.path}", f"--output={run}"]
        _hopgraph(command, torchrun if self.processes > 1 else [], **options)

    def cost(self, asked: dict[str, Any]) -> str:
        """Say how long the unfinished trainings will take. `asked` holds the parsed training flags.

        Two short trials are timed: one with a generator, which three of the models have, and one without.
        """
        left = [model for model, _, run in self.runs() if not _is_finished(run)]
        kinds = [model if model == "gmqs-ext" else "gmqs-abs-joint" for model in left]
        minutes = {kind: self._minutes(kind, asked) for kind in dict.fromkeys(kinds)}
        status = f"{len(left)} of the {len(self.runs())} trainings are left."
        if not left:
            return status
        time = format_duration(60 * sum(minutes[kind] for kind in kinds))
        noun = "process" if self.processes == 1 else "processes"
        processes = f"{self.processes} {'GPU' if self.gpus else 'CPU'} {noun}"
        return (
            f"{status} Expect their steps to take at most about {time} on {processes}. Scoring dev adds up "
            "to 15%, and answering the test split comes after that."
        )

    def _minutes(self, model: str, asked: dict[str, Any]) -> float:
        print(f"Timing a few steps of {model}.", flush=True)
        with tempfile.TemporaryDirectory() as trial:
            trial_flags = f"--max-minutes={_TRIAL_MINUTES}", "--dev-examples=1"
            self.train(model, 0, Path(trial), *trial_flags, stdout=subprocess.DEVNULL)
            settings = json.loads(Path(trial, DESCRIPTION).read_text())["settings"]
            last = [entry for entry in read_log(trial) if "loss" in entry][-1]
        examples = settings["epochs"] * sum(shard.rows for shard in self.shards.shards("train"))
        examples = min(examples, asked.get("max_steps", np.inf) * settings["batch_size"])
        return min(examples * last["minutes"] / last["examples"], asked.get("max_minutes", np.inf))

    def evaluate(self) -> None:
        """Score the runs that have no current scores, sharing them among the processes."""
        left = [run for _, _, run in self.runs() if not self._is_scored(run)]

        def score_share(process: int) -> None:
            device = f"cuda:{process}" if self.gpus else "cpu"
            flags = [f"--data={self.shards.path}", "--split=test", f"--device={device}"]
            if self.limit:
                flags.append(f"--limit={self.limit}")
            for run in left[process :: self.processes]:
                _hopgraph(["evaluate", f"--run={run}", f"--output={run / 'test'}", *flags], [])

        with ThreadPoolExecutor(self.processes) as pool:
            list(pool.map(score_share, range(self.processes)))

    def _is_scored(self, run: Path) -> bool:
        metrics = run / "test/metrics.json"
        available = sum(shard.rows for shard in self.shards.shards("test"))
        return (
            metrics.exists()
            and metrics.stat().st_mtime >= (run / "gmqs.safetensors").stat().st_mtime
            and json.loads(metrics.read_text())["examples"] == min(available, self.limit or available)
        )

    def table(self) -> Iterator[str]:
        published, trained_on = PUBLISHED.get(self.shards.manifest["settings"]["dataset"], ((), ""))
        yield f"| | {' | '.join(ROUGE_MEASURES)} | Published | Minutes a run |\n" + "|---" * 6 + "|"
        for number, model in enumerate(MODELS):
            runs = [run for name, _, run in self.runs() if name == model]
            scores = np.array([_example_scores(run / "test/predictions.jsonl") for run in runs])
            summary = summarise_seeds(scores, ROUGE_TYPES)
            layout = "{:.1f} ({:.1f} to {:.1f})"
            cells = [layout.format(summary[name], *summary["intervals"][name]) for name in ROUGE_TYPES]
            cells.append(" / ".join(map(str, published[number])) if published else "")
            cells.append(f"{np.mean([_described(run)['finished']['gmqs'] for run in runs]):.1f}")
            yield f"| `{model}` | {' | '.join(cells)} |"
        baselines = json.loads((runs[0] / "test/metrics.json").read_text())["baselines"]
        for name in _BASELINES:
            yield f"| `{name}` | {' | '.join(f'{baselines[name][kind]:.1f}' for kind in ROUGE_TYPES)} | | |"
        yield f"\n{describe_intervals(*scores.shape[:2])}"
        if published:
            yield f"The published figures are after {trained_on}."


def _hopgraph(command: list[str], launcher: list[str], **options: Any) -> None:
    if subprocess.run([sys.executable, *launcher, "-m", "hopgraph", *command], **options).returncode:
        raise UserError(f"`hopgraph {command[0]}` stopped. The same command goes on from there.")


def _described(run: Path) -> dict[str, Any]:
    return json.loads((run / DESCRIPTION).read_text())


def _is_finished(run: Path) -> bool:
    return (run / DESCRIPTION).exists() and bool(_described(run)["finished"])


def _example_scores(predictions: Path) -> list[list[float]]:
    rouge, lines = Rouge(ROUGE_TYPES), map(json.loads, predictions.read_text().splitlines())
    return [rouge(line["reference"], line["answer"]) for line in lines if line["reference"]]


def run_experiment(arguments: argparse.Namespace, flags: list[str]) -> None:
    _, asked, _ = parse(["train", *flags, f"--model={MODELS[0]}", "--data=.", "--output=."])
    device, shards = choose_device(asked.get("device", "auto")), ShardFolder(arguments.data)
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    if shards.scorer != "rouge" or not shards.shards("test"):
        raise UserError(f"The paper's tables need a test split of long answers, and {shards.path} has none.")
    if min(arguments.seeds, arguments.limit or 1, arguments.processes or 1) < 1:
        raise UserError("--seeds, --limit and --processes must be at least 1.")
    experiment = Experiment(
        shards=shards,
        output=arguments.output,
        seeds=arguments.seeds,
        processes=arguments.processes or max(1, gpus),
        gpus=gpus,
        limit=arguments.limit,
        flags=flags,
    )
    print(experiment.cost(asked), flush=True)
    if arguments.cost_only:
        return
    for model, seed, run in experiment.runs():
        print(f"\n{model}, seed {seed}", flush=True)
        experiment.train(model, seed, run)
    experiment.evaluate()
    path, table = arguments.output / "table.md", "\n".join(experiment.table()) + "\n"
    path.write_text(table)
    print(f"\n{table}\nWritten to {path}.")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="make paper-experiment", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--data", required=True, metavar="SHARDS")
    add("--output", required=True, type=Path, help="the folder for the runs and table.md")
    add("--seeds", type=int, default=3, metavar="N", help="trainings of each variant (default: 3)")
    add("--processes", type=int, metavar="N", help="processes in each training (default: one for each GPU)")
    add("--limit", type=int, metavar="N", help="score N test examples, evenly spaced (default: all)")
    add("--cost-only", action="store_true", help="say how long it would take, and stop")
    try:
        run_experiment(*parser.parse_known_args(words))
    except UserError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
