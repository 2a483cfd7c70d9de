"""A run that is damaged, in use or shared with a user's files is never misread, and loses nothing."""

import json
import os
import shutil
import signal

import pytest
import torch
from support import evaluate, hopgraph, interrupt_at
from support.backbones import save_backbone

from hopgraph.answer import Answerer
from hopgraph.errors import UserError, explaining_failures
from hopgraph.pipeline.beam.files import locked
from hopgraph.train import train


def fit(shards, output, **changes):
    return train(
        model="gmqs-ext", data=[str(shards)], output=str(output), preset="tiny", **{"max_steps": 12} | changes
    )


def zero_the_last_half(path):
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


@pytest.fixture
def copy(extractive_run, tmp_path):
    return shutil.copytree(extractive_run, tmp_path / "run")


def test_zeroed_weights_neither_answer_nor_count_as_finished(copy, shards):
    zero_the_last_half(copy / "gmqs.safetensors")
    with pytest.raises(UserError, match="its checksum has changed"):
        Answerer(copy)
    with pytest.raises(UserError, match=r"gmqs\.safetensors is missing or damaged"):
        fit(shards, copy)
    fit(shards, copy, overwrite=True)
    assert Answerer(copy).answer("Why?", "So.")["answer"] == "So."


def test_resuming_without_the_best_weights_ends_with_weights(shards, tmp_path, monkeypatch):
    scores = iter(range(99, 0, -1))
    monkeypatch.setattr("hopgraph.model.gmqs.task.WordTask.dev_score", lambda task, rows: next(scores))
    with interrupt_at(7, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        fit(shards, tmp_path)
    (tmp_path / "gmqs.safetensors").unlink()
    assert fit(shards, tmp_path)["gmqs"]["step"] > 7
    assert Answerer(tmp_path).answer("Why?", "So.")["answer"] == "So."


def test_a_zeroed_checkpoint_is_named(shards, tmp_path):
    with interrupt_at(2, signal.SIGINT), pytest.raises(KeyboardInterrupt):
        fit(shards, tmp_path)
    zero_the_last_half(tmp_path / "gmqs.checkpoint")
    with pytest.raises(UserError, match=r"gmqs\.checkpoint is damaged"):
        fit(shards, tmp_path)


@pytest.mark.parametrize(
    "change", [{"best": None}, {"stages": 3}, {"settings": {"wdith": 1}}, {"settings": {"width": "a"}}]
)
def test_a_damaged_description_is_named(copy, change):
    (copy / "run.json").write_text(json.dumps(json.loads((copy / "run.json").read_text()) | change))
    with pytest.raises(UserError, match=r"run\.json (is|are) damaged"):
        Answerer(copy)


def test_a_damaged_log_costs_only_its_lines(copy, shards, tmp_path, capsys):
    (copy / "log.jsonl").write_bytes(b'\xff\0\n[1]\n{"stage": "gmqs"}\n' + (copy / "log.jsonl").read_bytes())
    assert evaluate(shards, tmp_path / "test", "--run", copy)[0]["scored"] == 4
    assert "has 3 damaged lines" in capsys.readouterr().err


def test_a_second_command_is_refused_and_a_fork_does_not_keep_the_lock(shards, tmp_path):
    (started, starting), (ended, ending) = os.pipe(), os.pipe()
    with locked(str(tmp_path)):
        with pytest.raises(UserError, match="Another hopgraph command"):
            fit(shards, tmp_path)
        if not (child := os.fork()):
            os.write(starting, b"1")
            os._exit(len(os.read(ended, 1)))
        os.read(started, 1)
    try:
        assert fit(shards, tmp_path, max_steps=1)
    finally:
        os.write(ending, b"1")
        os.waitpid(child, 0)


def test_overwriting_deletes_only_what_training_wrote(shards, tmp_path):
    backbone, run = save_backbone("bert", shards, tmp_path / "bert"), tmp_path / "run"
    fit(shards, run, backbone=str(backbone), max_steps=1)
    (run / "gmqs").mkdir()
    mine = [run / "gmqs/notes.txt", run / "backbone/model.safetensors"]
    for path in mine:
        path.write_text("mine")
    with pytest.raises(UserError, match="which is --backbone"):
        fit(shards, run, backbone=str(run / "backbone"), overwrite=True)
    fit(shards, run, max_steps=1, overwrite=True)
    assert [path.read_text() for path in mine] == ["mine", "mine"]
    assert not (run / "backbone/config.json").exists()


def test_a_model_too_large_for_memory_is_a_message(shards, tmp_path):
    with pytest.raises(SystemExit, match="--width must be at most 4,096"):
        hopgraph("train", "--model=gmqs-ext", "--data", shards, "--output", tmp_path, "--width", 1_600_000)
    with pytest.raises(UserError, match="Memory ran out"), explaining_failures():
        torch.empty(1 << 50)
