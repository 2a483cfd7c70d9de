import math

import numpy as np
import pytest
from scipy.special import expit, logit

from hopgraph.model.hgn.candidates import Candidate, choose
from hopgraph.model.hgn.confidence import Confidence, ConfidenceFeatures, chain_doubt
from hopgraph.model.scoring.confidence import calibration


def test_an_overconfident_reader_is_calibrated():
    random, confidence = np.random.default_rng(0), Confidence()
    assert confidence.of(ConfidenceFeatures(is_span=1)) is None
    odds = random.normal(1, 3, 4_000)
    confidence.fit(
        [(ConfidenceFeatures(is_span=1, reader=x), random.random() < expit(x / 4 - 1)) for x in odds]
    )
    assert [confidence.of(ConfidenceFeatures(is_span=1, reader=x)) for x in (-4, 4, 8)] == pytest.approx(
        expit([-2, 0, 1]), abs=0.04
    )


def test_a_few_right_answers_do_not_make_it_certain_and_wrong_verdicts_count():
    confidence = Confidence()
    confidence.fit(
        [(ConfidenceFeatures(is_span=1), True)] * 3 + [(ConfidenceFeatures(is_settled=1), False)] * 30
    )
    assert 0.5 < confidence.of(ConfidenceFeatures(is_span=1)) < 0.8
    assert confidence.of(ConfidenceFeatures(is_settled=1)) < 0.2


def test_a_small_held_out_set_with_no_wrong_answer_leaves_room_for_doubt():
    confidence, sure = Confidence(), ConfidenceFeatures(is_span=1, reader=6, judge=6)
    confidence.fit([(sure, True)] * 18)
    assert confidence.of(sure) == pytest.approx(19 / 20, abs=0.01)


def test_a_close_call_on_any_paragraph_casts_doubt_on_the_chain():
    assert [chain_doubt(odds) for odds in ([], [20, -20], [20, 0], [0, 0, 0])] == pytest.approx(
        [0, 0, 0.5, 1], abs=1e-6
    )


def test_the_judge_counts_as_much_as_the_reader_and_similar_answers_pool_their_probability():
    candidates = [
        Candidate("Oregon", [0], 0.5),
        Candidate("Phil Knight", [1], 0.3),
        Candidate("Knight", [1], 0.15),
    ]
    assert choose(candidates) == (candidates[0], ConfidenceFeatures(is_span=1, reader=0))
    best, signs = choose(candidates, [math.log(chance) for chance in (0.1, 0.6, 0.3)])
    assert best == candidates[1]
    assert (signs.reader, signs.judge) == pytest.approx(logit([0.3 + 0.15 * 2 / 3, 0.6 + 0.3 * 2 / 3]))


def test_calibration_is_scored_by_band():
    metrics = calibration([(0.2, 0), (0.4, 50), (0.9, 100), (1.0, 100), (0.85, 49)])
    assert metrics["bands"] == [
        {"from": 0, "to": 0.5, "scored": 2, "mean": 30, "right": 50},
        {"from": 0.85, "to": 1, "scored": 3, "mean": 91.67, "right": 66.67},
    ]
    assert (metrics["mean"], metrics["right"], metrics["auc"]) == (67, 60, 83.33)
    assert "auc" not in calibration([(0.2, 100)])
