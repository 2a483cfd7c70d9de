"""Two CPU processes under torchrun, on loopback, against one process."""

import pytest
import torch
from safetensors.torch import load_file
from support import SAMPLE, hopgraph, logged, torchrun

from hopgraph.pipeline import staging
from hopgraph.pipeline.launch import preprocess
from hopgraph.pipeline.shards import ShardFolder


def test_two_processes_train_as_one_does_on_shards_that_do_not_divide_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK_SIZE", 7)
    shards = str(tmp_path / "shards")
    preprocess(
        dataset="wikihow", input=str(SAMPLE), output=shards, coreference="lexical", limit=16, workers=1
    )
    assert [shard.rows for shard in ShardFolder(shards).shards("train")] == [7, 7, 2]

    # Batches of 5 split into 3 and 2, and the epoch's last has one example: none for the second process.
    flags = ["--model", "gmqs-abs-joint", "--preset", "tiny", "--data", shards, "--batch-size", 5]
    flags += ["--dropout", 0, "--precision", "fp32", "--epochs", 2, "--max-answer-words", 12]
    hopgraph("train", *flags, "--output", tmp_path / "one")
    printed = torchrun(*flags, "--output", tmp_path / "two")
    assert printed.count("on 2 × cpu") == printed.count("Finished after 8 steps") == 1

    one, two = (
        [entry["loss"] for entry in logged(tmp_path / run) if "loss" in entry] for run in ("one", "two")
    )
    assert two == pytest.approx(one, rel=1e-4)
    one, two = (load_file(tmp_path / run / "gmqs.safetensors") for run in ("one", "two"))
    # Adam turns the rounding of a gradient near zero into a whole step, so single weights may stray.
    differences = torch.cat([(one[name] - two[name]).abs().flatten() for name in one])
    assert differences.quantile(0.99) < 1e-5


def test_the_process_group_is_freed_before_python_ends(tmp_path):
    script = tmp_path / "step.py"
    script.write_text("""
import weakref
import torch
from hopgraph.model.training.distributed import joining

with joining() as team:
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.optim.AdamW([torch.nn.Parameter(torch.ones(2))]).step()
    team.meet()
print("freed" if group() is None else "kept")
""")
    assert torchrun(script=script).count("freed") == 2
