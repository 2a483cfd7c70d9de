"""inspect, train and evaluate, as a user runs them."""

import json
import shutil
from configparser import ConfigParser

import pytest
import torch
from support import (
    ROOT,
    SAMPLE,
    evaluate,
    hopgraph,
    loaded_after,
    python,
    read_json_lines,
    rows_of,
    weights_of,
)
from support.raw import quick_preprocess

from hopgraph.model.gmqs.network import GMQS
from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.scoring.baselines import BASELINES
from hopgraph.model.scoring.rouge import ROUGE_TYPES
from hopgraph.model.systems import SYSTEMS, load_predictor
from hopgraph.model.training.run import Run


def train(shards, output, *flags, model="gmqs-ext"):
    flags = ("--preset", "tiny", *flags)
    hopgraph("train", "--model", model, "--data", shards, "--output", output, *flags)
    return json.loads((output / "run.json").read_text())


def test_inspect(shards, capsys):
    hopgraph("inspect", shards)
    table = {line[:34].strip(): line[34:].split() for line in capsys.readouterr().out.splitlines()}
    assert table["Examples"] == ["20", "4", "4"]
    assert table["Sentences per document"] == ["6.0"] * 3
    assert table["Tokens per question (QLen)"][2] == "4.8"  # 5, 4, 5 and 5
    assert 6 < float(table["Semantic edges per document"][0]) <= 12
    assert "28 records read" in table


@pytest.mark.parametrize("model", [name for name in SYSTEMS if name != "hgn"])
def test_every_variant_learns_and_answers(shards, tmp_path, model):
    train(shards, tmp_path / "run", "--max-steps", 24, model=model)
    losses = [entry["loss"] for entry in read_json_lines(tmp_path / "run/log.jsonl") if "loss" in entry]
    assert losses[-1] < 0.9 * losses[0]

    metrics, predictions = evaluate(shards, tmp_path / "test", "--run", tmp_path / "run")
    assert list(metrics["baselines"]) == list(BASELINES)
    assert all(
        metrics["intervals"][name][0] <= metrics[name] <= metrics["intervals"][name][1]
        for name in ROUGE_TYPES
    )
    for row, prediction in zip(rows_of(shards, "test"), predictions, strict=True):
        citations = ["citations"] * model.startswith("gmqs-abs")
        assert list(prediction) == ["id", "question", "answer", "evidence", *citations, "reference"]
        assert (prediction["id"], prediction["reference"]) == (row["id"], "\n".join(row["answer"]))
        evidence = [row["sentences"][2 * e["paragraph"] + e["sentence"]] for e in prediction["evidence"]]
        assert evidence == [e["text"] for e in prediction["evidence"]]
        cited = prediction.get("citations") or [[place] for place in range(len(evidence))]
        assert len(cited) == len(prediction["answer"].splitlines())
        assert {place for sources in cited for place in sources} == set(range(len(evidence)))
        assert citations or prediction["answer"] == "\n".join(evidence)
    _, predictions = evaluate(shards, tmp_path / "test", "--run", tmp_path / "run", "--top-k", 4)
    for prediction in predictions:  # a generated answer's sources are added to the best four
        cited = {place for sources in prediction.get("citations", []) for place in sources}
        assert 4 <= len(prediction["evidence"]) <= 4 + len(cited)


def test_the_joint_variants_differ_only_in_how_they_answer(shards, tmp_path):
    for model in ("gmqs-ext-joint", "gmqs-abs-joint"):
        train(shards, tmp_path / model, "--max-steps", 2, model=model)
    assert weights_of(tmp_path / "gmqs-ext-joint") == weights_of(tmp_path / "gmqs-abs-joint")


def test_the_best_checkpoint_is_kept_and_training_stops_when_dev_does_not_improve(
    shards, tmp_path, monkeypatch
):
    scores, weights = iter([1, 5, 3, 4]), []

    def dev_score(system, rows):
        weights.append(system.network.extractor.weight.clone())
        return next(scores)

    monkeypatch.setattr(WordTask, "dev_score", dev_score)
    assert train(shards, tmp_path, "--patience", 2)["best"]["gmqs"] == {"step": 6, "dev": 5}
    assert [entry["dev"] for entry in read_json_lines(tmp_path / "log.jsonl") if "dev" in entry] == [
        1,
        5,
        3,
        4,
    ]
    kept = load_predictor(Run(str(tmp_path)), {}).network.extractor.weight
    assert [kept.equal(weight) for weight in weights] == [False, True, False, False]


def test_a_seed_fixes_the_weights(shards, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(shards, tmp_path / name, "--max-steps", 4, "--seed", seed)
    a, b, c = ((tmp_path / name / "gmqs.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_a_non_finite_loss_stops_training_with_a_message(shards, tmp_path):
    with pytest.raises(SystemExit, match=r"The loss became nan by step 3\. Nothing was kept"):
        train(shards, tmp_path, "--learning-rate", 1e30)
    with pytest.raises(SystemExit, match="has no weights"):
        evaluate(shards, tmp_path / "test", "--run", tmp_path)


@pytest.mark.parametrize("model", ["gmqs-ext", "gmqs-abs", "gmqs-abs-joint"])
def test_dev_is_scored_in_the_training_precision(shards, tmp_path, monkeypatch, model):
    read, dtypes = GMQS.read, []

    def reading(network, batch):
        dtypes.append((network.training, torch.nn.functional.linear(*torch.ones(2, 1, 1)).dtype))
        return read(network, batch)

    monkeypatch.setattr(GMQS, "read", reading)
    assert (
        train(shards, tmp_path, "--max-steps", 1, "--precision", "bf16", model=model)["best"]["gmqs"]["dev"]
        > 0
    )
    evaluate(shards, tmp_path / "test", "--run", tmp_path)
    assert dtypes == [(True, torch.bfloat16), (False, torch.bfloat16), (False, torch.float32)]


def test_a_moved_run_gives_its_dev_score_again(shards, tmp_path):
    flags = ("--max-steps", 6, "--precision", "fp32", "--sentence-labels", "rouge")
    train(shards, tmp_path / "run", *flags, model="gmqs-abs-joint")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    metrics = evaluate(shards, tmp_path / "dev", "--run", moved, "--split", "dev")[0]
    best = json.loads((moved / "run.json").read_text())["best"]["gmqs"]
    assert (metrics["rouge1"] + metrics["rouge2"]) / 2 == pytest.approx(best["dev"], abs=0.01)


def test_a_baseline_can_be_evaluated_on_part_of_a_split(shards, tmp_path):
    metrics, predictions = evaluate(shards, tmp_path, "--baseline", "lead3", "--limit", 2)
    assert metrics["examples"] == len(predictions) == 2
    assert (
        metrics["rouge1"]
        == metrics["baselines"]["lead3"]["rouge1"]
        < metrics["baselines"]["oracle"]["rouge1"]
    )


def test_several_folders_train_together(shards, tmp_path, capsys):
    train(shards, tmp_path, "--max-steps", 1, "--data", shards, shards)
    assert "40 examples" in capsys.readouterr().out


def test_shards_with_another_vocabulary_are_refused(shards, run, tmp_path):
    other = tmp_path / "other"
    quick_preprocess(dataset="wikihow", input=str(SAMPLE), output=str(other), limit=3)
    with pytest.raises(SystemExit, match=f"--fitted {run}"):
        evaluate(other, tmp_path / "test", "--run", run)
    with pytest.raises(SystemExit, match=f"--fitted {shards}"):
        train(shards, tmp_path / "run", "--data", shards, other)


def test_a_run_is_not_overwritten_unasked_and_damage_is_named(shards, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    with pytest.raises(SystemExit, match="--overwrite"):
        train(shards, copy)
    with pytest.raises(SystemExit, match="not a run"):
        train(shards, tmp_path, "--overwrite")
    (copy / "gmqs.safetensors").write_bytes(b"cut")
    with pytest.raises(SystemExit, match=r"gmqs\.safetensors cannot be loaded"):
        evaluate(shards, tmp_path / "test", "--run", copy)
    assert train(shards, copy, "--overwrite", "--max-steps", 1)["model"] == "gmqs-ext"


@pytest.mark.parametrize(
    "script", [["train.py", "--model", "gmqs-ext"], ["evaluate.py", "--baseline", "mmr"]]
)
def test_a_mistake_ends_in_one_line_and_no_traceback(script, tmp_path):
    result = python(*script, "--data", tmp_path / "missing", "--output", tmp_path / "out")
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert "is not a finished output of `hopgraph preprocess`" in result.stderr


def test_training_and_evaluating_import_neither_beam_nor_spacy_nor_gensim(shards, tmp_path):
    loaded = loaded_after(
        "from hopgraph.train import train; from hopgraph.evaluate import evaluate\n"
        f"train(model='gmqs-abs', data=['{shards}'], output='{tmp_path}', preset='tiny', max_steps=1)\n"
        f"evaluate(run='{tmp_path}', data='{shards}', output='{tmp_path}/test', judge='none')"
    )
    assert "torch" in loaded
    assert not loaded & {"apache_beam", "spacy", "gensim", "coreferee", "transformers"}


def test_the_pipeline_imports_neither_torch_nor_the_model():
    assert not loaded_after("import hopgraph.pipeline.launch") & {"torch", "hopgraph.model"}


def test_the_command_line_imports_no_library_to_parse_its_flags():
    loaded = loaded_after(
        "from hopgraph.cli import parse\n"
        "assert parse('train --model hgn --data a --output b --top-n 2'.split())[1]['top_n'] == 2"
    )
    assert not loaded & {"numpy", "pyarrow", "torch"}


def test_every_package_is_in_the_wheel():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = [
        path.parent
        for top in ("commands", "pipeline", "model", "search", "report")
        for path in (ROOT / top).rglob("__init__.py")
    ]
    names = {".".join(["hopgraph", *folder.relative_to(ROOT).parts]) for folder in folders}
    assert set(setup["options"]["packages"].split()) == names | {"hopgraph"}
