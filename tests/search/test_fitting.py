from hopgraph.search.fitting.questions import Question, calibration
from hopgraph.search.fitting.regression import fit_probability, fit_ranking


def test_fitting_finds_the_feature_that_tells():
    ranking = [({"tells": 1, "noise": 1}, True), ({"tells": 0, "noise": 1}, False)]
    for weights in (fit_ranking([ranking]), fit_probability(ranking)):
        assert weights["tells"] > 2
        assert weights["noise"] < 0.01


def test_answers_are_judged_by_their_words():
    short, long = Question("", ["8443"], ""), Question("", ["Open the valve, and drain the pump."], "", True)
    assert [short.is_answered_by(quote) for quote in ("It is 8443.", "It is 84430.")] == [True, False]
    assert long.is_answered_by("First open the valve. Then drain the tank.")  # 5 of its 7 words
    assert not long.is_answered_by("Open the valve and wait.")
    assert (
        calibration([(0.8, True), (0.9, False), (0.1, False)]) == "AUC 50; 0% of 1 at 0.10; 50% of 2 at 0.85"
    )
