"""`evaluate --entailment`, with the real model."""

import pytest
from support import CPU, evaluate
from support.backbones import save_backbone

from hopgraph.errors import UserError
from hopgraph.model.scoring.entailment import SupportScorecard
from hopgraph.model.settings import ENTAILMENT_MODEL

STUDY = [
    "We followed 300 patients after an injury.",
    "Women had a lower risk of death than men.",
    "The wards were painted blue.",
]


@pytest.fixture(scope="module")
def scorecard():
    try:
        return SupportScorecard(ENTAILMENT_MODEL, CPU)
    except UserError as error:
        pytest.skip(f"needs Hugging Face: {error}")


def test_a_paraphrase_is_supported_and_its_opposite_is_not(scorecard):
    sentences = [
        "Women were less likely to die than men.",
        "Women had a higher risk of death than men.",
        "We followed 900 patients.",
        "Xyzzy.",
    ]
    assert scorecard.supported(sentences, STUDY) == [True, False, False, False]


def test_advice_that_reverses_a_warning_is_not_supported(scorecard):
    document = ["Washing your skin too often can dry it out.", "Drinking plenty of water keeps it moist."]
    assert scorecard.supported(["Wash your skin too often.", "Drink plenty of water."], document) == [
        False,
        True,
    ]


def test_extracts_are_supported_by_their_own_document_alone(scorecard, shards, tmp_path):
    metrics, predictions = evaluate(shards, tmp_path, "--baseline", "lead3", "--entailment")
    shares = {
        texts: scores["supported"] for texts, scores in metrics["entailment"].items() if texts != "model"
    }
    assert shares["answers"] > 90 > 20 > shares["wrong_documents"]
    assert [len(prediction["supported"]) for prediction in predictions] == [3] * 4
    assert f"{shares['references']:.1f} (" in (tmp_path / "report.html").read_text()


def test_a_model_that_was_not_trained_for_it_is_refused(shards, tmp_path):
    with pytest.raises(SystemExit, match="no `entailment` label"):
        evaluate(
            shards,
            tmp_path,
            "--baseline",
            "mmr",
            "--entailment",
            save_backbone("bert", shards, tmp_path / "m"),
        )
