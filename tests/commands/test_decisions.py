"""Yes, no or maybe: from a user's records to the scores."""

import json
from unittest.mock import Mock

import numpy as np
import pytest
from support import evaluate, hopgraph, rows_of, trial_records
from support.raw import outcomes, quick_preprocess

from hopgraph.answer import Answerer
from hopgraph.model.gmqs.decision import DecisionModel
from hopgraph.model.scoring.confidence import auc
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
    probability = explanation.prediction["decision_probability"]
    assert f"Decision: no, with a probability of {probability:.2f}" in explanation.text()
    assert (metrics["decisions"]["sure"]["scored"], metrics["decisions"]["sure"]["accuracy"]) == (6, 100)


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
    assert prediction["decision_probability"] > 0.6


def test_the_label_is_not_read_when_answering(trials, deciding_run, extractive_run):
    rows = rows_of(trials, "test")
    predict = load_predictor(Run(str(deciding_run)), {}).predict
    assert list(predict(row | {"decision": "maybe"} for row in rows)) == list(predict(rows))
    assert "decision" not in next(load_predictor(Run(str(extractive_run)), {}).predict(rows))


def noisy_trials(count, seed):
    """Rows whose wording either means "no" 90% of the time, or says nothing about the decision.

    Each row also has a unique word, which a model could memorise.
    """
    random = np.random.default_rng(seed)
    for number in range(count):
        is_clear = number % 2
        decision = random.choice(["no", "yes"], p=[0.9, 0.1] if is_clear else [0.5, 0.5])
        sentence = f"Drug x{seed}x{number} {'did not change sight' if is_clear else 'was given'}."
        yield {"question": "Does it help?", "sentences": [sentence], "relevance": [0.5], "decision": decision}


def test_the_probability_is_calibrated_on_the_preferred_rows_alone():
    model = DecisionModel()
    model.fit(noisy_trials(400, seed=0), (row | {"decision": "yes"} for row in noisy_trials(100, seed=1)))
    vague, clear = map(model, noisy_trials(2, seed=2))
    assert (clear["decision"], clear["unsure"], vague["unsure"]) == ("no", False, True)
    assert clear["decision_probability"] == pytest.approx(0.9, abs=0.05)
    assert vague["decision_probability"] == pytest.approx(0.5, abs=0.07)


def test_a_guess_is_shown_as_unsure(deciding_run):
    answerer = Answerer(deciding_run)
    answerer._run.system.network.decision.weights *= 0.01
    explanation = answerer.explain("Does juice help sight?", "It did not change sight.")
    assert (explanation.prediction["decision"], explanation.prediction["unsure"]) == ("no", True)
    for shown in (explanation.text(), explanation.page()):
        assert "Decision: unsure. The likeliest is no, with a probability of 0.3" in shown


def test_auc_counts_the_pairs_in_order_and_half_of_the_ties():
    assert auc(np.array([3, 2, 0]), np.array([1, 2])) == pytest.approx(100 * 3.5 / 6)


def test_the_reader_tells_yes_from_no_by_a_finding_and_not_by_the_aim(trials, tmp_path, capsys):
    try:
        scored = {
            name: evaluate(trials, tmp_path, "--baseline", name, "--reader-test")[0]
            for name in ("lead3", "question-lead")
        }
    except SystemExit as error:
        if "cannot be loaded" not in str(error):
            raise
        pytest.skip(f"needs Hugging Face: {error}")
    finding, aim = (metrics["reader_test"] for metrics in scored.values())
    assert (finding["scored"], finding["auc"], aim["auc"]) == (4, 100, pytest.approx(50, abs=13))
    assert "tells yes from no with an AUC of 100.0" in capsys.readouterr().out


def test_an_evaluation_that_is_interrupted_in_the_readers_test_can_be_repeated(
    trials, deciding_run, tmp_path, monkeypatch
):
    reader = Mock(**{"finish.side_effect": [KeyboardInterrupt, {}]})
    monkeypatch.setattr("hopgraph.evaluate._reader_scorecard", lambda *_: reader)
    with pytest.raises(SystemExit, match="130"):
        evaluate(trials, tmp_path, "--run", deciding_run, "--reader-test")
    assert evaluate(trials, tmp_path, "--run", deciding_run, "--reader-test")[0]["accuracy"] == 100


def test_the_readers_test_needs_decisions(shards, tmp_path):
    with pytest.raises(SystemExit, match="--reader-test needs decisions"):
        evaluate(shards, tmp_path, "--baseline", "lead3", "--reader-test")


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
