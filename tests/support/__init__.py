"""Paths and builders that several test files use. They need only the trainer's libraries."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, product
from pathlib import Path

import pytest
import torch
from safetensors.numpy import load_file

from hopgraph.cli import main
from hopgraph.model.data.arrays import stack
from hopgraph.model.devices import inference
from hopgraph.model.gmqs.batch import collate
from hopgraph.model.gmqs.settings import tiny
from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.systems import SYSTEMS
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.pipeline.shards import VOCABULARY, ShardFolder, Vocabulary, checksum, read_rows

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "sample"
CASES = ROOT / "tests" / "cases"
REAL_DATA = ROOT.parent / "shared" / "data"
CPU = torch.device("cpu")
_SCRATCH = tempfile.TemporaryDirectory()  # removed when the tests end

needs_real_data = pytest.mark.skipif(not REAL_DATA.exists(), reason=f"no real data in {REAL_DATA}")


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def trial_records(column="decision"):
    """Invented trials, whose wording gives away yes, no or maybe."""
    findings = {
        "yes": "It significantly improved {}.",
        "no": "It did not change {}.",
        "maybe": "Only some had {}.",
    }
    splits = {"sleep": "train", "growth": "train", "mood": "train", "appetite": "dev", "memory": "test"}
    return [
        {
            "question": f"Does {drink} help {effect}?",
            "document": f"We gave {drink} to adults. {findings[decision].format(effect)}",
            "answer": f"That is the effect of {drink}.",
            column: decision,
            "split": splits[effect],
        }
        for drink, effect, decision in product(["tea", "milk"], splits, findings)
    ]


def rows_of(shards, split="train"):
    return list(read_rows(ShardFolder(str(shards)).shards(split)))


def vocabulary_of(shards):
    return Vocabulary.from_json(ShardFolder(str(shards)).fitted_files()[VOCABULARY])


def untrained(shards, model="gmqs-abs-joint", device=CPU, **changes):
    torch.manual_seed(0)
    settings = replace(tiny(), **changes)
    system = WordTask(SYSTEMS[model].variant, settings, vocabulary_of(shards), device)
    system.network.eval()
    return system


def with_open_gates(system):
    """Over a backbone, an untrained network's hops pass nothing on."""
    if (gates := system.network.multi_hop.gates) is not None:
        torch.nn.init.ones_(gates)
    return system


def batch_of(system, rows, shape=None):
    return collate(stack([system.batcher.encode(row) for row in rows]), shape)


def answered(system, rows):
    with inference():
        return system.answer_batch(rows, [system.encode(row) for row in rows])


def hopgraph(*arguments):
    main([str(argument) for argument in arguments])


def settings_file(**settings):
    """The words `--settings FILE`, for a new file that holds these settings."""
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=_SCRATCH.name, delete=False) as file:
        json.dump(settings, file)
    return "--settings", file.name


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT)


def start_torchrun(*flags, script="train.py"):
    """`hopgraph train`, or a script, on two CPU processes, which meet on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command += [f"--master-port={port}", str(script), *map(str, flags)]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | loopback, text=True, cwd=ROOT, **pipes)


def torchrun(*flags, script="train.py"):
    """Gives what the processes print."""
    process = start_torchrun(*flags, script=script)
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed


@contextmanager
def interrupt_at(steps, *signals):
    """Send real signals to this process, in the middle of its `steps`th step from now."""
    step, taken = Optimiser.step, count(1)

    def interrupted(*arguments):
        for number in signals if next(taken) == steps else ():
            signal.raise_signal(number)
        return step(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Optimiser, "step", interrupted)
        yield


def weights_of(run):
    """A checksum for each stage. Not of the file: safetensors orders its header at random."""
    stages = {path.stem: sorted(load_file(path).items()) for path in run.glob("*.safetensors")}
    return {stage: checksum(b"".join(w.tobytes() for _, w in weights)) for stage, weights in stages.items()}


def logged(run):
    """The entries of a run's log, without their timings."""
    entries = read_json_lines(run / "log.jsonl")
    return [{k: v for k, v in entry.items() if k not in ("minutes", "seconds_waited")} for entry in entries]


def is_compared(entry):
    """Whether a line of a log has the loss that tests/released holds later code to."""
    return "loss" in entry and entry["stage"] in ("gmqs", "selector")


def loaded_after(code):
    result = python("-c", f"{code}\nimport sys; print(*sys.modules)")
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


def evaluate(shards, output, *flags):
    hopgraph("evaluate", "--data", shards, "--output", output, *flags)
    return json.loads((output / "metrics.json").read_text()), read_json_lines(output / "predictions.jsonl")
