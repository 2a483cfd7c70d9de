"""Yes, no or maybe: from a user's records to the scores."""

import json

import numpy as np
import pytest
from support import evaluate, hopgraph, rows_of, trial_records
from support.backbones import save_backbone, untrained
from support.raw import outcomes, quick_preprocess

from hopgraph.answer import Answerer
from hopgraph.model.scoring.decisions import decision_scores
from hopgraph.model.systems import load_predictor
from hopgraph.model.training.run import Run
from hopgraph.train import train


@pytest.fixture(scope="module")
def trials(extractive_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trials")
    (folder / "trials.json").write_text(json.dumps(trial_records("verdict")))
    options = {
        "fitted": str(extractive_run),
        "decision_column": "verdict",
    }
    quick_preprocess(
        dataset="custom", input=str(folder / "trials.json"), output=str(folder / "shards"), **options
    )
    return folder / "shards"


@pytest.fixture(scope="module")
def deciding_run(trials, tmp_path_factory):
    path = tmp_path_factory.mktemp("deciding") / "run"
    train(model="gmqs-ext", data=[str(trials)], output=str(path), preset="tiny", max_steps=1)
    return path


@pytest.mark.parametrize(
    ("given", "decision", "faults"),
    [
        (" Yes", "yes", []),
        ("NO.", "no", []),
        ("maybe", "maybe", []),
        (True, "yes", []),
        ("FALSE", "no", []),
        (None, "", []),
        ("approved", "", ["unknown_decision"]),
        (1, "", ["unknown_decision"]),
    ],
)
def test_both_readers_take_the_label_as_people_write_it(tmp_path, given, decision, faults):
    records = {
        "custom": {"question": "Is it?", "document": "It is.", "answer": "So.", "decision": given},
        "pubmedqa": {
            "question": "Is it?",
            "contexts": ["It is."],
            "long_answer": "So.",
            "final_decision": given,
        },
    }
    for dataset, record in records.items():
        (tmp_path / "a.jsonl").write_text(json.dumps(record))
        (example,) = outcomes(dataset, tmp_path / "a.jsonl")
        assert (example.decision, example.label_faults) == (decision, faults)


def test_always_yes_scores_what_pubmedqas_paper_gives_it():
    labels = np.repeat([0, 1, 2], [276, 169, 55])
    assert decision_scores(labels, np.zeros(500, int)) == pytest.approx((55.2, 23.71), abs=0.01)


def test_macro_f1_is_over_the_decisions_that_occur():
    assert decision_scores(np.array([0, 0, 1]), np.array([0, 1, 1])) == pytest.approx((200 / 3, 200 / 3))
    assert decision_scores(np.array([0, 0, 1]), np.array([0, 2, 1])) == pytest.approx((200 / 3, 500 / 9))


def test_the_decision_is_learned_scored_and_shown(trials, deciding_run, tmp_path, capsys):
    metrics, predictions = evaluate(trials, tmp_path, "--run", deciding_run)
    assert (metrics["accuracy"], metrics["macro_f1"]) == (100, 100)
    assert metrics["decisions"]["always_yes"] == {"accuracy": 33.33, "macro_f1": 16.67}
    assert json.loads((tmp_path / "decisions.json").read_text()) == {
        p["id"]: p["decision"] for p in predictions
    }
    for shown in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "accuracy 100.0 (100.0-100.0)" in shown
    explanation = Answerer(deciding_run).explain("Does juice help sight?", "It did not change sight.")
    assert "Decision: no" in explanation.text()


def test_a_question_that_yes_cannot_answer_gets_no_decision(deciding_run):
    answerer, document = Answerer(deciding_run), "It did not change sight."
    for question in ("How does juice help sight?", "In which trials was juice given?", "How to Make Juice"):
        assert "decision" not in answerer.answer(question, document)
    for question in ("Juice: a help to sight?", "When it is fresh, does juice help sight?"):
        assert answerer.answer(question, document)["decision"] == "no"


def test_a_run_that_reads_what_the_search_finds_gives_its_decision(
    deciding_run, handbook, tmp_path, monkeypatch
):
    monkeypatch.setattr(Answerer, "_search", handbook._search)
    (tmp_path / "juice.txt").write_text("We gave juice to adults. It did not change sight.")
    prediction = Answerer(deciding_run, documents=tmp_path).answer("Does juice help sight?")
    assert (prediction["decision"], prediction["passages"][0]["source"]) == ("no", "juice.txt")


def test_the_label_is_not_read_when_answering(trials, deciding_run, extractive_run):
    rows = rows_of(trials, "test")
    predict = load_predictor(Run(str(deciding_run)), {}).predict
    assert list(predict(row | {"decision": "maybe"} for row in rows)) == list(predict(rows))
    assert "decision" not in next(load_predictor(Run(str(extractive_run)), {}).predict(rows))


def test_a_backbone_is_told_the_predicted_decision_and_not_the_label(shards, trials, tmp_path, monkeypatch):
    system, told = untrained(save_backbone("t5", shards, tmp_path), decision=True, max_answer_words=8), []
    encode = system.encode
    monkeypatch.setattr(system, "encode", lambda row: told.append(encode(row)) or told[-1])
    system.network.decision.fit(rows_of(trials))
    list(system.predict([rows_of(trials, "test")[1] | {"decision": "yes"}]))
    assert system.tokenizer.decode(told[0]["question"]).endswith("The answer is no.")


def test_fine_tuning_adds_the_decision_keeps_it_or_drops_it(
    shards, trials, extractive_run, deciding_run, tmp_path
):
    for name, (start, data, flags, accuracy) in {
        "adds": (extractive_run, trials, [], 100),
        "keeps": (deciding_run, shards, [], 100),
        "drops": (deciding_run, trials, ["--no-decision"], None),
    }.items():
        tuning = ["--init", start, "--data", data, "--output", tmp_path / name, "--max-steps", 1, *flags]
        hopgraph("train", "--model", "gmqs-ext", *tuning)
        assert evaluate(trials, tmp_path / "scores", "--run", tmp_path / name)[0].get("accuracy") == accuracy
    assert not (tmp_path / "scores" / "decisions.json").exists()


def test_a_decision_without_labels_is_refused(shards, tmp_path):
    with pytest.raises(SystemExit, match="No training example has a decision"):
        hopgraph("train", "--model", "gmqs-ext", "--data", shards, "--output", tmp_path, "--decision")
