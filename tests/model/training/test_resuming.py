"""An interrupted run goes on, and ends where it would have ended."""

import json
import os
import resource
import signal
from dataclasses import replace

import pytest
from support import evaluate, interrupt_at, logged, python, read_json_lines, weights_of

from hopgraph.errors import UserError
from hopgraph.model.gmqs.settings import PRESETS, tiny
from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.training import loop
from hopgraph.train import train

# Two folders of 20 examples in batches of 7 make epochs of 6 steps. `tiny` has dropout.
FLAGS = {"model": "gmqs-abs-joint", "preset": "tiny", "max_steps": 14, "max_answer_words": 12, "dropout": 0.2}
FLAGS |= {"batch_size": 7}


def run(shards, output, **changes):
    return train(data=[str(shards)] * 2, output=str(output), **FLAGS | changes)


@pytest.fixture(scope="module")
def whole(shards, tmp_path_factory):
    run(shards, folder := tmp_path_factory.mktemp("whole"))
    return folder


@pytest.fixture
def later_is_better(monkeypatch):
    """So that the weights which are kept, and compared, are the last."""
    scores = iter(range(1_000))
    monkeypatch.setattr(WordTask, "dev_score", lambda system, rows: next(scores))


@pytest.mark.usefixtures("later_is_better")
def test_after_ctrl_c_and_sigterm_the_weights_are_the_same_bit_for_bit(shards, tmp_path, capsys):
    run(shards, tmp_path / "whole")
    with interrupt_at(4, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path / "cut")
    with interrupt_at(4, signal.SIGTERM), pytest.raises(SystemExit, match="143"):
        run(shards, tmp_path / "cut")
    assert run(shards, tmp_path / "cut")["gmqs"]["step"] == 14
    assert weights_of(tmp_path / "cut") == weights_of(tmp_path / "whole")
    printed = capsys.readouterr().out
    assert all(f"{verb} step {n}." in printed for verb in ("Saved at", "Resuming from") for n in (4, 8))
    assert sorted(os.listdir(tmp_path / "cut")) == sorted(os.listdir(tmp_path / "whole"))


KILLED_WHILE_SAVING = """
import os, sys
from hopgraph.model.training import checkpoint
from hopgraph.train import train

def save(path, optimiser, place, save=checkpoint.save):
    save(path, optimiser, place)
    if place["steps"] == 12:
        os.truncate(path, 1000)
        os.kill(os.getpid(), 9)

checkpoint.save = save
train(data=[sys.argv[1]] * 2, output=sys.argv[2], **{flags})
"""


@pytest.mark.system
def test_a_kill_during_a_save_leaves_the_last_one(shards, whole, tmp_path, capsys):
    folder = tmp_path / "run"
    assert python("-c", KILLED_WHILE_SAVING.format(flags=FLAGS), shards, folder).returncode == -signal.SIGKILL
    assert evaluate(shards, tmp_path / "test", "--run", folder)[0]["examples"] == 4
    assert "has not finished training" in capsys.readouterr().err
    run(shards, folder)
    assert "Resuming from step 6." in capsys.readouterr().out
    assert (weights_of(folder), logged(folder)) == (weights_of(whole), logged(whole))


def test_a_full_disk_leaves_the_last_save(shards, whole, tmp_path, capsys):
    with interrupt_at(6, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path)
    before, limits = (tmp_path / "gmqs.checkpoint").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))  # writes past this size fail
    try:
        with pytest.raises(UserError, match=r"gmqs\.checkpoint could not be written.*Make room"):
            run(shards, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "gmqs.checkpoint").read_bytes() == before
    run(shards, tmp_path)
    assert (weights_of(tmp_path), logged(tmp_path)) == (weights_of(whole), logged(whole))


def test_a_long_epoch_is_saved_on_the_way(shards, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    with interrupt_at(3, signal.SIGINT, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path)  # the second Ctrl-C does not wait for a save
    run(shards, tmp_path)
    assert "Resuming from step 2." in capsys.readouterr().out


def test_a_time_limit_counts_the_time_before_the_interruption(shards, tmp_path):
    with interrupt_at(3, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path, max_minutes=60)
    before = read_json_lines(tmp_path / "log.jsonl")[-1]["minutes"]
    with interrupt_at(1, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path, max_minutes=60)
    assert read_json_lines(tmp_path / "log.jsonl")[-1]["minutes"] > before


def test_another_command_never_takes_over_a_checkpoint(shards, tmp_path, capsys):
    with interrupt_at(2, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path)
    for change, flags in (
        ({"seed": 1}, "with --seed 0"),
        ({"learning_rate": 0.5}, r"with --learning-rate 0\.0\d+"),
        ({"max_minutes": 5}, "without --max-minutes"),
    ):
        with pytest.raises(UserError, match=f"was trained {flags}. Repeat that"):
            run(shards, tmp_path, **change)
    run(shards, tmp_path, max_steps=1, overwrite=True)
    assert "Resuming" not in capsys.readouterr().out
    assert [entry["step"] for entry in logged(tmp_path)] == [1, 1]


def test_a_finished_run_is_trained_again_only_with_overwrite(shards, tmp_path, capsys):
    best, log = run(shards, tmp_path, max_steps=2), (tmp_path / "log.jsonl").read_text()
    assert (
        run(shards, tmp_path, max_steps=2) == best == json.loads((tmp_path / "run.json").read_text())["best"]
    )
    assert "holds this run, finished" in capsys.readouterr().out
    assert (tmp_path / "log.jsonl").read_text() == log
    run(shards, tmp_path, max_steps=2, overwrite=True)
    assert (tmp_path / "log.jsonl").read_text() != log


def test_a_run_resumes_with_its_own_settings_after_its_preset_has_changed(
    shards, whole, tmp_path, monkeypatch
):
    for _ in range(2):
        with interrupt_at(2, signal.SIGINT), pytest.raises(KeyboardInterrupt):
            run(shards, tmp_path)
        monkeypatch.setitem(PRESETS, "tiny", lambda: replace(tiny(), width=16, cues=False))
    run(shards, tmp_path)
    assert weights_of(tmp_path) == weights_of(whole)


def test_a_command_that_leaves_out_a_flag_is_another_command(shards, tmp_path):
    run(shards, tmp_path, max_steps=1, hops=1, heads=4)
    with pytest.raises(UserError, match="with --hops 1, and with heads = 4 in its --settings file"):
        run(shards, tmp_path, max_steps=1)


def test_a_damaged_checkpoint_is_named(shards, tmp_path):
    with interrupt_at(2, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path)
    os.truncate(tmp_path / "gmqs.checkpoint", 5_000)
    with pytest.raises(UserError, match=r"gmqs\.checkpoint is damaged"):
        run(shards, tmp_path)


def test_a_run_goes_on_with_less_memory_and_the_same_batches(shards, whole, tmp_path, capsys):
    with interrupt_at(2, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        run(shards, tmp_path)
    run(shards, tmp_path, batch_tokens=160)
    assert "Resuming from step 2." in capsys.readouterr().out
    places = [
        [(e["step"], e["examples"]) for e in logged(folder) if "dev" in e] for folder in (tmp_path, whole)
    ]
    assert places[0] == places[1]
