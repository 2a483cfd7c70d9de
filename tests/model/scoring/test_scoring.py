import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from support import rows_of

from hopgraph.model.scoring.baselines import BASELINES
from hopgraph.model.scoring.intervals import summarise
from hopgraph.model.scoring.rouge import ROUGE_TYPES, Rouge

ROW = {
    "id": "x",
    "question": "Why?",
    "titles": ["Aim", "Empty", "Results"],
    "sentences": ["A.", "B.", "C.", "D.", "E."],
    "paragraphs": [0, 0, 2, 2, 2],
    "relevance": [0.1, 0.6, 0.5, 0.0, 0.3],
    "neighbours": [[], [2], [1], [], []],
    "similarities": [[], [1.0], [1.0], [], []],
    "oracles": [[4, 1], [1]],
}


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("lead3", "A.\nB.\nC."),
        ("first-of-paragraph", "A.\nC."),
        ("question-lead", "Why?\nA."),
        ("mmr", "A.\nB.\nE."),  # C is relevant, but repeats B
        ("oracle", "B.\nE."),
    ],
)
def test_baselines(name, answer):
    assert BASELINES[name](ROW)["answer"] == answer


def test_evidence_is_numbered_within_its_paragraph():
    expected = {"title": "Results", "paragraph": 2, "sentence": 2, "text": "E.", "score": 1.0}
    assert BASELINES["oracle"](ROW)["evidence"][1] == expected


def test_rouge_is_rouge_scores_with_stemming(shards):
    stock = RougeScorer(ROUGE_TYPES, use_stemmer=True)
    for row in rows_of(shards):
        texts = "\n".join([*row["answer"], "Cafés—3.5%"]), "\n".join([*row["sentences"][::-1], "café 3"])
        assert Rouge()(*texts) == [100 * stock.score(*texts)[name].fmeasure for name in ROUGE_TYPES]


def test_intervals_match_the_standard_error():
    scores = np.random.default_rng(1).normal(30, 10, (400, 4))
    summary = summarise(scores.tolist(), ROUGE_TYPES)
    assert summary["rouge2"] == pytest.approx(scores[:, 1].mean(), abs=0.005)
    margin = 1.96 * scores[:, 1].std() / 20
    assert summary["intervals"]["rouge2"] == pytest.approx(
        scores[:, 1].mean() + np.array([-margin, margin]), abs=0.1
    )
