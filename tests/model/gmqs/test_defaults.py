"""What a run chooses with no flags: its backbone, and how much it trains on."""

import json
import signal

import pytest
from support import hopgraph, interrupt_at, logged
from support.backbones import save_backbone

from hopgraph.model.gmqs import defaults, system
from hopgraph.model.gmqs.defaults import choose_backbone
from hopgraph.model.systems import SYSTEMS

SMALL, BASE, MANY = defaults.BACKBONES["small"], defaults.BACKBONES["base"], 170_000


@pytest.mark.parametrize(
    ("model", "preset", "flags", "examples", "device", "backbone"),
    [
        ("gmqs-abs-joint", "small", {}, MANY, "cpu", SMALL),
        ("gmqs-abs", "small", {"backbone": "auto"}, 300, "cpu", SMALL),
        ("gmqs-abs-joint", "base", {}, 893, "cuda", BASE),
        ("gmqs-abs-joint", "base", {}, MANY, "cuda", ""),
        ("gmqs-abs-joint", "base", {"window": 256}, MANY, "cuda", BASE),
        ("gmqs-abs-joint", "paper", {}, 300, "cpu", ""),
        ("gmqs-abs-joint", "tiny", {}, 300, "cpu", ""),
        ("gmqs-abs-joint", "small", {"backbone": "none"}, 300, "cpu", ""),
        ("gmqs-abs-joint", "small", {"max_sentences": 32}, 300, "cpu", ""),
        ("gmqs-abs-joint", "tiny", {"backbone": "my/model"}, 300, "cpu", "my/model"),
        ("gmqs-ext", "small", {}, 300, "cpu", ""),
        ("gmqs-ext-joint", "small", {}, 300, "cpu", ""),
    ],
)
def test_a_backbone_is_taken_where_a_generator_could_not_learn_to_write(
    model, preset, flags, examples, device, backbone
):
    assert choose_backbone(SYSTEMS[model].variant, preset, flags, examples, device == "cpu").name == backbone


@pytest.fixture
def command(shards, tmp_path, monkeypatch):
    monkeypatch.setitem(defaults.BACKBONES, "small", save_backbone("t5", shards, tmp_path / "t5"))
    monkeypatch.setattr(system, "CPU_EXAMPLES", 8)
    flags = ["--model", "gmqs-abs-joint", "--data", shards, "--output", tmp_path / "run", "--device", "cpu"]
    return ["train", *flags, "--max-answer-words", 10]


def test_a_default_run_says_and_saves_its_choice_and_trains_on_a_sample(command, tmp_path, capsys):
    with interrupt_at(1, signal.SIGINT), pytest.raises(SystemExit, match="130"):
        hopgraph(*command)
    hopgraph(*command)
    printed, saved = capsys.readouterr().out, json.loads((tmp_path / "run" / "run.json").read_text())
    assert saved["settings"]["backbone"] == str(tmp_path / "t5")
    assert saved["backbone_reason"] == "20 examples are too few to learn to write from"
    for said in (saved["backbone_reason"], "8 of the 20 examples", "at most 35 minutes", "Expect it to take"):
        assert said in printed
    assert logged(tmp_path / "run")[-1]["examples"] == 8


def test_a_flag_for_how_long_to_train_lifts_the_budget(command, tmp_path, capsys):
    hopgraph(*command, "--epochs", 1)
    assert "at most" not in capsys.readouterr().out
    assert logged(tmp_path / "run")[-1]["examples"] == 20


def test_the_time_limit_ends_a_default_run(command, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "CPU_MINUTES", 1e-9)
    hopgraph(*command, "--backbone", "none")
    assert logged(tmp_path / "run")[-1]["step"] == 1
    assert not (tmp_path / "run" / "backbone").exists()
