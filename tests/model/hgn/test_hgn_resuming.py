import re
import signal

import pytest
import torch
from support import hopgraph, interrupt_at, logged, settings_file, torchrun, weights_of

from hopgraph.model.hgn.answering import ReaderTask
from hopgraph.model.hgn.chain.ranker import RankerTask
from hopgraph.model.hgn.chain.shortlist import ShortlistTask
from hopgraph.model.hgn.reader import SpanReader
from hopgraph.model.hgn.selector import SelectorTask

LOOP = {"batch_size": 16, "dropout": 0.2}
READER = LOOP | {"layers": 1}


@pytest.fixture
def flags(hotpot, language_model):
    """Each stage's epoch is 6 steps. The reader releases its layers as it goes."""
    flags = ["--model", "hgn", "--data", hotpot, "--max-steps", 10]
    flags += ["--selector-encoder", language_model, "--reader-encoder", language_model]
    return [*flags, *settings_file(selector=LOOP, reader=READER)]


def test_every_stage_resumes_bit_for_bit(flags, tmp_path, monkeypatch, capsys):
    scores = iter(range(1_000))  # so that the weights which are kept are the last
    for system in (ShortlistTask, RankerTask, SelectorTask, ReaderTask):
        monkeypatch.setattr(system, "dev_score", lambda system, rows: next(scores))
    hopgraph("train", *flags, "--output", tmp_path / "whole")
    # These stop it at the shortlist's step 4, the ranker's 3, the selector's 8 and the reader's 1.
    for steps in (4, 9, 15, 3):
        with interrupt_at(steps, signal.SIGINT), pytest.raises(SystemExit, match="130"):
            hopgraph("train", *flags, "--output", tmp_path / "cut")
    hopgraph("train", *flags, "--output", tmp_path / "cut")
    resumed = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Resuming")]
    assert resumed == [f"Resuming from step {step}." for step in (4, 3, 8, 1)]
    assert len(weights_of(tmp_path / "cut")) == 4
    assert weights_of(tmp_path / "cut") == weights_of(tmp_path / "whole")


def test_out_of_memory_the_reader_goes_on_in_smaller_parts_and_no_stage_is_repeated(
    flags, tmp_path, monkeypatch, capsys
):
    forward, sizes = SpanReader.forward, []

    def within_memory(reader, batch):
        if batch.input_ids.numel() > 300:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        sizes.append(len(batch.input_ids))
        return forward(reader, batch)

    monkeypatch.setattr(SpanReader, "forward", within_memory)
    command = ["train", *flags, "--max-steps", 1, "--output", tmp_path]
    with pytest.raises(SystemExit, match="--batch-tokens"):
        hopgraph(*command)
    capsys.readouterr()
    smaller = settings_file(selector=LOOP, reader=READER | {"batch_size": 12})
    hopgraph(*command, "--batch-tokens", 300, *smaller)
    assert capsys.readouterr().out.count("Training the") == 1
    assert max(sizes) < sum(sizes) == logged(tmp_path)[-1]["examples"]


COUNTING_SELECTIONS = """
import os, sys
from hopgraph.cli import main
from hopgraph.model.hgn.selector import SelectorTask

def select(task, rows, select=SelectorTask.select, **options):
    rows = list(rows)
    if options.get("use_gold_chain"):
        print(f"selected for {len(rows)} rows", file=sys.__stdout__, flush=True)
    return select(task, rows, **options)

SelectorTask.select = select
main(["train", *sys.argv[1:]])
"""


@pytest.mark.system
def test_two_processes_train_every_stage_and_select_for_each_row_once(flags, tmp_path, monkeypatch):
    (script := tmp_path / "counting.py").write_text(COUNTING_SELECTIONS)
    monkeypatch.setenv("HOPGRAPH_CACHE", str(tmp_path / "cold"))
    faster = settings_file(selector=LOOP, reader=READER | {"learning_rate": 1e-3})
    printed = torchrun(*flags, *faster, "--output", tmp_path / "run", script=script)
    assert sum(map(int, re.findall(r"selected for (\d+)", printed))) == 84
    for stage in ("shortlist", "selector", "reader"):
        first, last = (e for e in logged(tmp_path / "run") if e["stage"] == stage and "loss" in e)
        assert (first["examples"], last["step"]) == (84, 10)
        assert last["loss"] < first["loss"]
