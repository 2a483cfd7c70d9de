"""What a run chooses with no flags: its backbone, and how much it trains on."""

import json
import signal
from itertools import count
from types import SimpleNamespace

import pytest
from support import hopgraph, interrupt_at, logged, weights_of
from support.backbones import save_backbone

from hopgraph.model.gmqs import defaults
from hopgraph.model.gmqs.defaults import choose_backbone
from hopgraph.model.gmqs.settings import from_preset
from hopgraph.model.systems import SYSTEMS
from hopgraph.model.training import dev_budget, loop

BASE, MANY = "google/flan-t5-base", 170_000


@pytest.mark.parametrize(
    ("model", "preset", "flags", "examples", "device", "backbone"),
    [
        ("gmqs-abs-joint", "small", {}, MANY, "cpu", BASE),
        ("gmqs-abs", "small", {"backbone": "auto"}, 300, "cpu", BASE),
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
    monkeypatch.setattr(defaults, "BACKBONE", save_backbone("t5", shards, tmp_path / "t5"))
    monkeypatch.setattr(defaults, "_BACKBONE_WORDS", 800)  # the sample's articles count for 100 each
    flags = ["--model", "gmqs-abs-joint", "--data", shards, "--output", tmp_path / "run", "--device", "cpu"]
    return ["train", *flags, "--max-answer-words", 10]


@pytest.mark.parametrize(
    ("preset", "backbone", "is_gated"), [("small", "", False), ("small", BASE, True), ("paper", BASE, False)]
)
def test_hops_are_gated_only_over_a_backbone(preset, backbone, is_gated):
    assert from_preset("gmqs-ext", preset, {"backbone": backbone}).gated_hops == is_gated


def test_a_default_run_says_and_saves_its_choice_and_trains_on_a_sample(command, tmp_path, capsys):
    with interrupt_at(1, signal.SIGINT), pytest.raises(SystemExit, match="130"):
        hopgraph(*command)
    hopgraph(*command)
    printed, saved = capsys.readouterr().out, json.loads((tmp_path / "run" / "run.json").read_text())
    assert saved["settings"]["backbone"] == str(tmp_path / "t5")
    assert saved["backbone_reason"] == "20 examples are too few to learn to write from"
    assert (saved["settings"]["by_paragraph"], saved["settings"]["backbone_frozen"]) == (True, 1)
    for said in (
        saved["backbone_reason"],
        "8 of the 20 examples",
        "each paragraph in turn",
        "Expect it to take",
    ):
        assert said in printed
    assert logged(tmp_path / "run")[-1]["examples"] == 8


def test_a_flag_for_how_long_to_train_lifts_the_budget(command, tmp_path, capsys):
    hopgraph(*command, "--epochs", 1)
    assert "has time for" not in capsys.readouterr().out
    assert logged(tmp_path / "run")[-1]["examples"] == 20


@pytest.mark.parametrize("flags", [(), ("--backbone", "none")])
def test_a_busy_machine_gives_the_same_weights(command, tmp_path, monkeypatch, flags):
    def outcome():
        return weights_of(tmp_path / "run"), [entry for entry in logged(tmp_path / "run") if "dev" in entry]

    monkeypatch.setattr(defaults, "_BACKBONE_WORDS", 4_000)
    monkeypatch.setattr(defaults, "_GENERATOR_WORDS", 6_000)
    hopgraph(*command, *flags)
    quiet, hours = outcome(), count(step=3_600)
    for module in (loop, dev_budget):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: next(hours)))
    hopgraph(*command, *flags, "--overwrite")
    assert outcome() == quiet
    assert len(quiet[1]) > 1


@pytest.mark.parametrize(
    ("flags", "labels", "by_paragraph", "forecast"),
    [
        ((), "contrast", True, False),
        (("--no-by-paragraph",), "contrast", False, False),
        (("--sentence-labels", "rouge"), "rouge", False, True),
        (("--preset", "paper", "--width", 16), "rouge", False, False),
    ],
)
def test_one_flag_gives_any_preset_the_papers_labels(shards, tmp_path, flags, labels, by_paragraph, forecast):
    hopgraph("train", "--model", "gmqs-ext", "--data", shards, "--output", tmp_path, "--max-steps", 1, *flags)
    saved = json.loads((tmp_path / "run.json").read_text())["settings"]
    assert [saved[name] for name in ("sentence_labels", "by_paragraph", "forecast")] == [
        labels,
        by_paragraph,
        forecast,
    ]
