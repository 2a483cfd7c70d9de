"""Two CPU processes under torchrun, on loopback, against one process."""

import os
import signal
import time

import pytest
import torch
from safetensors.torch import load_file
from support import SAMPLE, hopgraph, logged, start_torchrun, torchrun, weights_of
from support.backbones import save_backbone
from support.raw import quick_preprocess

from hopgraph.pipeline.sharding import staging
from hopgraph.pipeline.shards import ShardFolder

pytestmark = pytest.mark.system


def test_two_processes_train_as_one_does_on_shards_that_do_not_divide_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK_SIZE", 7)
    shards = str(tmp_path / "shards")
    quick_preprocess(dataset="wikihow", input=str(SAMPLE), output=shards, limit=16)
    assert [shard.rows for shard in ShardFolder(shards).shards("train")] == [7, 7, 2]

    # Batches of 5 split into 3 and 2, and the epoch's last has one example: none for the second process.
    flags = ["--model", "gmqs-abs-joint", "--preset", "tiny", "--data", shards, "--batch-size", 5]
    flags += ["--dropout", 0, "--precision", "fp32", "--epochs", 2, "--max-answer-words", 12]
    hopgraph("train", *flags, "--output", tmp_path / "one")
    # Three examples pass this limit, so the ranks take different numbers of micro-batches.
    printed = torchrun(*flags, "--batch-tokens", 160, "--output", tmp_path / "two")
    assert printed.count("on 2 × cpu") == printed.count("Finished after 8 steps") == 1

    for name, tolerance in (("loss", 1e-4), ("dev", 1e-2)):
        one, two = (
            [entry[name] for entry in logged(tmp_path / run) if name in entry] for run in ("one", "two")
        )
        assert two == pytest.approx(one, rel=tolerance)
    one, two = (load_file(tmp_path / run / "gmqs.safetensors") for run in ("one", "two"))
    # Adam turns the rounding of a gradient near zero into a whole step, so single weights may stray.
    differences = torch.cat([(one[name] - two[name]).abs().flatten() for name in one])
    assert differences.quantile(0.99) < 1e-5


WITH_LOADER_WORKERS = """
import os, sys, time
from pathlib import Path
from hopgraph.cli import main
from hopgraph.model.data import loader
from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.training.optimiser import Optimiser

def score(task, rows, dev_score=WordTask.dev_score):
    print(f"rank {os.environ['RANK']} scores {len(rows)}", file=sys.__stdout__, flush=True)
    return dev_score(task, rows)

def step(optimiser, *arguments, step=Optimiser.step):
    if optimiser.adam.state and (signs := Path(os.environ["SIGNS"])).exists():
        (signs / os.environ["RANK"]).touch()
        time.sleep(1)
    return step(optimiser, *arguments)

loader.loader_workers, WordTask.dev_score, Optimiser.step = lambda device: 2, score, step
main(["train", *sys.argv[1:]])
"""


def test_sigterm_spares_the_loader_workers_so_the_run_is_saved_and_goes_on(shards, tmp_path, monkeypatch):
    """With workers, as on a GPU. torchrun passes the signal on to each rank's whole process group."""
    (script := tmp_path / "with_workers.py").write_text(WITH_LOADER_WORKERS)
    flags = [
        "--model",
        "gmqs-ext",
        "--preset",
        "tiny",
        "--data",
        shards,
        "--max-steps",
        30,
        "--batch-size",
        2,
    ]
    monkeypatch.setenv("SIGNS", str(signs := tmp_path / "signs"))
    printed = torchrun(*flags, "--output", tmp_path / "whole", script=script)
    assert printed.count("rank 0 scores 2") == printed.count("rank 1 scores 2") == 3

    signs.mkdir()
    process = start_torchrun(*flags, "--output", tmp_path / "cut", script=script)
    while len(os.listdir(signs)) < 2 and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGTERM)
    printed, errors = process.communicate(timeout=100)
    assert "Saved at step" in printed, errors
    assert "DataLoader worker" not in errors

    monkeypatch.setenv("SIGNS", str(tmp_path / "absent"))
    assert "Resuming from step" in torchrun(*flags, "--output", tmp_path / "cut", script=script)
    assert weights_of(tmp_path / "cut") == weights_of(tmp_path / "whole")


def test_a_backbone_with_unused_weights_trains_on_two_processes(shards, tmp_path):
    flags = [
        "--model",
        "gmqs-ext",
        "--backbone",
        save_backbone("bert", shards, tmp_path / "bert"),
        "--data",
        shards,
    ]
    # One dev example leaves a rank with none.
    assert "Finished after 3 steps" in torchrun(
        *flags, "--max-steps", 3, "--dev-examples", 1, "--output", tmp_path / "run"
    )


def test_the_process_group_is_freed_before_python_ends(tmp_path):
    script = tmp_path / "step.py"
    script.write_text("""
import weakref
import torch
from hopgraph.model.training.distributed import barrier, process_group

with process_group(torch.device("cpu")):
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.optim.AdamW([torch.nn.Parameter(torch.ones(2))]).step()
    barrier()
print("freed" if group() is None else "kept")
""")
    assert torchrun(script=script).count("freed") == 2
