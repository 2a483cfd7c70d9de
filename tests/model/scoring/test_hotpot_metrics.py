import json

import numpy as np
import pytest
from support import REAL_DATA, needs_real_data

from hopgraph.model.scoring.hotpotqa import NAMES, answer_scores
from hopgraph.model.scoring.multihop import HotpotScorecard


def all_scores(answer, facts, reference, reference_facts):
    given, wanted = (
        [{"title": title, "sentence": sentence} for title, sentence in pairs]
        for pairs in (facts, reference_facts)
    )
    row = {"answer": [reference], "aliases": [], "facts": wanted}
    return HotpotScorecard().score(row, {"answer": answer, "evidence": given})


@pytest.mark.parametrize(
    ("answer", "reference", "em", "f1"),
    [
        ("The U.S.", "us", 100, 100),
        ("New York", "New York City", 0, 80),
        ("yes sir", "yes", 0, 0),
        ("no", "no doubt", 0, 0),
        ("", "Paris", 0, 0),
        ("the", "a", 100, 0),
    ],
)
def test_answers(answer, reference, em, f1):
    scores = answer_scores(answer, reference)
    assert (scores["em"], scores["f1"]) == pytest.approx((em, f1))


def test_joint_scores_multiply_precisions_and_recalls():
    scores = all_scores("New York", [("A", 0), ("A", 1)], "New York City", [("A", 0)])
    assert scores[-4:] == pytest.approx([0, 100 * 4 / 7, 50, 100 * 2 / 3])


@needs_real_data
def test_the_official_scorers_figures_are_reproduced():
    names = (
        "scorer_check/predictions.json",
        "scorer_check/expected.json",
        "hotpotqa/hotpot_dev_distractor_v1.json",
    )
    predicted, expected, gold = (json.loads((REAL_DATA / name).read_text()) for name in names)
    table = [
        all_scores(
            predicted["answer"].get(record["_id"], ""),
            [tuple(fact) for fact in predicted["sp"].get(record["_id"], [])],
            record["answer"],
            [tuple(fact) for fact in record["supporting_facts"]],
        )
        for record in gold
    ]
    assert dict(zip(NAMES, np.mean(table, axis=0), strict=True)) == pytest.approx(expected, abs=1e-9)
