import json

import pytest

from hopgraph.model.prediction import extracted
from hopgraph.model.scoring.baselines import FACT_BASELINES
from hopgraph.model.scoring.multihop import MusiqueScorecard, TwoWikiScorecard

ROW = {
    "id": "a",
    "question": "Where is the band behind Amber from?",
    "titles": ["Amber (song)", "Tern", "Raven"],
    "plain_titles": ["Amber (song)", "Tern", "Raven"],
    "sentences": ["It is by Tern.", "It sold.", "It is from Avon.", "The band is from Brill."],
    "paragraphs": [0, 0, 1, 2],
    "relevance": [0.1, 0, 0.2, 0.5],
    "answer": ["Avon"],
    "aliases": ["Avon City", "no where"],
    "answerable": True,
    "support": [0, 2],
    "facts": [{"title": "Amber (song)", "sentence": 0}, {"title": "Tern", "sentence": 0}],
    "kind": "2 hops",
}
UNANSWERABLE = ROW | {"answer": [], "aliases": [], "answerable": False, "support": []}


def predicted(answer, *sentences):
    return extracted(ROW, dict.fromkeys(sentences, 1)) | {"answer": answer}


def test_musique_scores_paragraphs_aliases_and_pairs(tmp_path):
    scorecard = MusiqueScorecard()
    scorecard.add(ROW, predicted("the avon city", 0, 1, 2))
    scorecard.add(UNANSWERABLE | {"id": "a#2"}, predicted("", 0))
    scorecard.add(UNANSWERABLE | {"id": "b"}, predicted("Brill", 3))
    scorecard.add(ROW | {"id": "b#2"}, predicted("no", 1, 3))
    metrics = scorecard.finish(tmp_path)
    assert (metrics["scored"], metrics["answer_em"], metrics["support_f1"]) == (2, 50, 75)
    assert metrics["answer_f1"] == pytest.approx((100 + 200 / 3) / 2, abs=0.01)
    assert (metrics["group_answer_sufficiency_f1"], metrics["unanswerable"]["declined"]) == (50, 50)
    assert json.loads((tmp_path / "musique_predictions.jsonl").read_text().splitlines()[-1]) == {
        "id": "b",
        "predicted_answer": "no",
        "predicted_support_idxs": [0, 2],
        "predicted_answerable": True,
    }


def test_2wiki_scores_sentences_and_aliases(tmp_path):
    scorecard = TwoWikiScorecard()
    scorecard.add(ROW, predicted("Avon City", 1, 2))
    metrics = scorecard.finish(tmp_path)
    assert (metrics["em"], metrics["sp_f1"], metrics["baselines"]["title-links"]["sp_em"]) == (100, 50, 100)
    assert json.loads((tmp_path / "2wiki_predictions.json").read_text()) == {
        "answer": {"a": "Avon City"},
        "sp": {"a": [["Amber (song)", 1], ["Tern", 0]]},
        "evidence": {"a": []},
    }


def test_the_fact_baselines_choose_their_sentences_and_answer_with_a_title():
    by_tf_idf = FACT_BASELINES["tf-idf-facts"](ROW)
    assert [fact["title"] for fact in by_tf_idf["evidence"]] == ["Tern", "Raven"]
    assert by_tf_idf["answer"] == "Tern"
    assert FACT_BASELINES["title-links"](ROW) == predicted("Tern", 0, 2)
