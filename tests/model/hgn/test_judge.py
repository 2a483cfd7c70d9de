"""The judge is fine-tuned, stored with the run, and rescores the reader's answers."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from support import rows_of
from support.backbones import save_backbone

from hopgraph.errors import UserError
from hopgraph.model.data.arrays import stack
from hopgraph.model.hgn.graph import identity
from hopgraph.model.hgn.system import _judge_task
from hopgraph.model.prompts import NO_ANSWER, Prompt
from hopgraph.model.systems import load_predictor
from hopgraph.model.training.run import Run, read_log
from hopgraph.train import train


@pytest.fixture(scope="module")
def flags(hotpot, language_model, tmp_path_factory):
    judge = save_backbone("t5", hotpot, tmp_path_factory.mktemp("judge"))
    encoders = dict.fromkeys(("selector_encoder", "reader_encoder"), str(language_model))
    reader = {"reader_judge": judge, "reader_layers": 1, "reader_precision": "fp32"}
    return {"model": "hgn", "data": [str(hotpot)], "max_steps": 6} | encoders | reader


@pytest.fixture(scope="module")
def run(flags, tmp_path_factory):
    train(**flags, output=(folder := tmp_path_factory.mktemp("judged")) / "run")
    return shutil.move(folder / "run", folder / "moved")


@pytest.fixture
def system(run, monkeypatch):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)
    return load_predictor(Run(str(run)), {})


def test_a_run_stores_only_the_tuned_layers_and_answers_with_them(flags, run, system):
    assert json.loads((run / "run.json").read_text())["stages"][-2:] == ["judge", "reader"]
    assert all(name.startswith("layers.") for name in load_file(run / "judge.safetensors"))
    before = transformers.AutoModelForSeq2SeqLM.from_pretrained(flags["reader_judge"]).state_dict()
    after = system.reader.tuned_judge.model.state_dict()
    changed = {name for name in before if not before[name].equal(after[name])}
    assert changed == {name for name in before if ".block." in name}
    for_comparisons = system.reader.judge.model.state_dict()
    assert all(before[name].equal(for_comparisons[name]) for name in before)


def test_the_judge_scores_an_answer_by_its_log_likelihood_whatever_the_padding(system):
    judge, prompt = system.reader.tuned_judge, Prompt("What city?", "Tern: It is from Avon.", [])
    answers = ["Avon", "It is from Avon"]
    for answer, weight in zip(answers, judge.weigh(prompt, answers), strict=True):
        labels = judge.tokenizer(answer, return_tensors="pt")["input_ids"]
        with torch.no_grad():
            loss = judge.model(**judge.tokenizer(prompt.text, return_tensors="pt"), labels=labels).loss
        assert weight == pytest.approx(-loss.item() * labels.numel(), rel=1e-4)


def test_the_judge_can_overrule_the_reader(hotpot, system):
    rows, offered = rows_of(hotpot, "dev")[:1], []

    def prefer_the_last(prompt, answers):
        offered.extend(answers)
        return [-50.0] * (len(answers) - 1) + [0.0]

    system.reader.tuned_judge.weigh = prefer_the_last
    assert next(system.predict(rows))["answer"] == offered[-1] != offered[0]


def test_it_learns_to_decline_only_where_the_answer_is_withheld(hotpot, system):
    batcher, row = _judge_task(system.reader).batcher, rows_of(hotpot)[0]
    batcher.passages.rankings[identity(row)] = row["support"]
    batch = batcher.training_batch(stack([batcher.encode(row)] * 100), np.random.default_rng(0))
    prompts, answers = (
        batcher.tokenizer.batch_decode(ids.clamp(min=0), skip_special_tokens=True)
        for ids in (batch.input_ids, batch.labels)
    )
    assert {
        (answer, row["answer"][0] in prompt) for prompt, answer in zip(prompts, answers, strict=True)
    } == {
        (row["answer"][0], True),
        (NO_ANSWER, False),
    }


def test_fine_tuning_starts_from_the_tuned_judge(flags, run, tmp_path):
    train(model="hgn", data=flags["data"], init=run, max_steps=1, output=tmp_path)
    (first,) = (e["dev"] for e in read_log(str(tmp_path)) if (e["stage"], e["step"]) == ("judge", 0))
    assert first == pytest.approx(Run(str(run)).description["best"]["judge"]["dev"], rel=1e-3)


def test_a_judge_that_cannot_rescore_is_refused(flags, language_model, tmp_path):
    with pytest.raises(UserError, match=r"Set reader\.rescores to false"):
        train(**flags | {"reader_judge": str(language_model)}, output=tmp_path)
