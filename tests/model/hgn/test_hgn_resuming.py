import signal

import pytest
from support import hopgraph, interrupt_at, logged, torchrun, weights_of

from hopgraph.model.hgn.answering import ReaderTask
from hopgraph.model.hgn.chain.ranker import RankerTask
from hopgraph.model.hgn.chain.shortlist import ShortlistTask
from hopgraph.model.hgn.selector import SelectorTask


@pytest.fixture
def flags(hotpot, language_model):
    """Each stage's epoch is 6 steps. The reader releases its layers as it goes."""
    flags = ["--model", "hgn", "--data", hotpot, "--max-steps", 10, "--reader-layers", 1]
    for stage in ("selector", "reader"):
        flags += [
            f"--{stage}-encoder",
            language_model,
            f"--{stage}-batch-size",
            16,
            f"--{stage}-dropout",
            0.2,
        ]
    return flags


def test_every_stage_resumes_bit_for_bit(flags, tmp_path, monkeypatch, capsys):
    scores = iter(range(1_000))  # so that the weights which are kept are the last
    for system in (ShortlistTask, RankerTask, SelectorTask, ReaderTask):
        monkeypatch.setattr(system, "dev_score", lambda system, rows: next(scores))
    hopgraph("train", *flags, "--output", tmp_path / "whole")
    for steps in (
        4,
        9,
        15,
        3,
    ):  # to the shortlist's step 4, the ranker's 3, the selector's 8 and the reader's 1
        with interrupt_at(steps, signal.SIGINT), pytest.raises(SystemExit, match="130"):
            hopgraph("train", *flags, "--output", tmp_path / "cut")
    hopgraph("train", *flags, "--output", tmp_path / "cut")
    resumed = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Resuming")]
    assert resumed == [f"Resuming from step {step}." for step in (4, 3, 8, 1)]
    assert len(weights_of(tmp_path / "cut")) == 4
    assert weights_of(tmp_path / "cut") == weights_of(tmp_path / "whole")


def test_two_processes_train_every_stage(flags, tmp_path, monkeypatch):
    monkeypatch.setenv("HOPGRAPH_CACHE", str(tmp_path / "cold"))
    torchrun(*flags, "--reader-learning-rate", 1e-3, "--output", tmp_path / "run")
    for stage in ("shortlist", "selector", "reader"):
        first, last = (e for e in logged(tmp_path / "run") if e["stage"] == stage and "loss" in e)
        assert (first["examples"], last["step"]) == (84, 10)
        assert last["loss"] < first["loss"]
