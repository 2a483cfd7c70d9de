"""Checked search: what is shown of the finished answers. The texts are model-written."""

import pytest
import support.backbones
from support import CASES, SAMPLE, evaluate, untrained

from hopgraph.answer import Answerer
from hopgraph.model.decoding.advice import is_advice
from hopgraph.model.decoding.flaws import Proofreader
from hopgraph.model.decoding.judge import BeamOutput, judge
from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.questions import affirmed
from hopgraph.model.scoring.faults import find_faults

SOURCE = ["The risk of severe late nosocomial infection was 12.5% in 1,200 men (p<.05), and 7 in two wards."]
WORDS = {"or", "so", "it", "rose", "three", "we", "saw", "than"}
TRIAL = [
    "We asked whether green tea improves sleep.",
    "We gave green tea or water to 300 adults.",
    "Women had a lower risk of headache than men.",
    "Sleep did not differ between the groups.",
]


@pytest.mark.parametrize(
    ("sentence", "is_broken"),
    [
        ("It was 12.5%.", False),
        ("It was 12%.", True),
        ("It rose in 1200 men (p<0.05).", False),
        ("It rose in 200 men.", True),
        ("It rose in two wards.", False),
        ("It rose in three wards.", True),
        ("We saw infections.", False),
        ("It was ourocomial.", True),
        ("It rose in the", True),
        ("It rose in severe…", True),
        ("Late infection", False),
        ("It rose (p<.05.", True),
        ("It rose (p\ufffd.05).", True),
        ("We saw the the risk.", True),
        ("We saw men and men.", True),
        ("It rose in late infection than in late infection.", True),
        ("It rose in wards than in wards.", True),
        ("It rose in the men, or in the wards.", False),
    ],
)
def test_what_is_broken(sentence, is_broken):
    assert Proofreader(SOURCE, WORDS.__contains__).is_broken(sentence) == is_broken


@pytest.mark.parametrize("sentence", (CASES / "text/copied-words.txt").read_text().splitlines())
def test_a_copied_sentence_is_not_broken(sentence):
    assert not Proofreader([sentence], lambda word: False).is_broken(sentence)


@pytest.mark.parametrize(
    ("sentence", "question", "expected"),
    [
        ("Use a towel.", "Why?", True),
        ("Gently rub it.", "Why?", True),
        ("Overwater it.", "How to grow ferns", True),
        ("Never rub it.", "Why?", True),
        ("Don’t rub it.", "Why?", True),
        ("The towel helps.", "How to grow ferns", False),
        ("Use was low.", "Why?", False),
        ("Aspirin helps.", "Why?", False),
        ("…", "Why?", False),
    ],
)
def test_what_is_taken_for_advice(sentence, question, expected):
    assert is_advice(sentence, question, {"using", "rubbing", "thing", "doing"}.__contains__) == expected


def test_a_question_is_affirmed():
    assert affirmed("Does tea help?") == "Tea help."
    assert affirmed("Tea at night: is it safe?") == "It safe."


def shown(entailment, *candidates, document=TRIAL, question="Does green tea improve sleep?", **decided):
    output = BeamOutput(
        question=question,
        sentences=document,
        ranking=list(range(len(document))),
        candidates=list(candidates),
        **decided,
    )
    ((lines, replaced),) = judge([output], entailment, lambda word: True)
    return [(line.text, line.is_quoted) for line in lines], [reason for _, reason in replaced]


def test_with_no_model_broken_and_repeated_sentences_still_give_way():
    written = ["We gave tea to 900 adults.", "Women had a lower risk.", "Women had a lower risk too."]
    assert shown(None, written) == (
        [(TRIAL[1], True), (written[1], False), (TRIAL[2], True)],
        ["broken", "repeated"],
    )
    assert shown(None, []) == ([(TRIAL[0], True)], [])


def test_the_best_supported_candidate_wins_and_otherwise_the_source_is_quoted(entailment):
    false, true = "Women had a higher risk of headache.", "Women had a lower risk of headache."
    assert shown(entailment, [false], [true]) == ([(true, False)], [])
    assert shown(entailment, [false]) == ([(TRIAL[2], True)], ["contradicted"])


def test_a_conclusion_that_goes_beyond_its_premises_stays(entailment):
    conclusion = "Larger trials of green tea are needed."
    assert shown(entailment, [conclusion]) == ([(conclusion, False)], [])


def test_the_text_agrees_with_the_decision(entailment):
    yes, no = "Green tea improves sleep.", "Green tea does not improve sleep."
    assert shown(entailment, [yes], decision="no", deciding_sentence=3) == (
        [(TRIAL[3], True)],
        ["against_decision"],
    )
    assert shown(entailment, [yes], decision="yes") == ([(yes, False)], [])
    assert shown(entailment, [no], decision="yes")[1] == ["against_decision"]


@pytest.mark.parametrize(
    ("warning", "reversed_advice", "advice"),
    [
        (
            "Washing your skin too often can dry it out.",
            "Wash your skin too often.",
            "Avoid washing your skin too often.",
        ),
        (
            "If you use cocaine regularly, you risk a heart attack.",
            "Use cocaine regularly.",
            "Don't use cocaine.",
        ),
        (
            "Mixing bleach with ammonia releases a toxic gas.",
            "Mix bleach with ammonia.",
            "Never mix bleach with ammonia.",
        ),
    ],
)
def test_a_warning_does_not_become_advice(entailment, warning, reversed_advice, advice):
    asked = {"document": [warning], "question": "Any tips?"}
    assert shown(entailment, [reversed_advice], **asked) == ([(warning, True)], ["contradicted"])
    assert shown(entailment, [advice], **asked) == ([(advice, False)], [])


@pytest.mark.parametrize("backbone", [None, "t5"])
def test_an_untrained_generator_shows_no_invented_number_in_any_batch(shards, rows, backbone, tmp_path):
    changes = {"checked_search": True, "judge": "none", "min_answer_words": 30}
    if backbone:
        system = support.backbones.untrained(
            support.backbones.save_backbone(backbone, shards, tmp_path), **changes
        )
    else:
        system = untrained(shards, **changes)
    predictions = list(system.predict(rows))
    assert [prediction["answer"] for prediction in predictions] == [
        next(system.predict([row]))["answer"] for row in rows
    ]
    assert not any(
        find_faults(row, prediction["answer"])[1] for row, prediction in zip(rows, predictions, strict=True)
    )
    assert any(prediction["replaced"] for prediction in predictions)


def test_evaluate_scores_both_texts_and_answer_marks_the_quote_and_hides_the_rest(
    shards, run, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(
        WordTask, "text", lambda _, answer, row: f"{row['sentences'][0]}\n{row['sentences'][1]} 987654."
    )
    metrics, predictions = evaluate(shards, tmp_path, "--run", run)
    assert metrics["replaced"] == {
        "all": 50,
        "broken": 50,
        "repeated": 0,
        "contradicted": 0,
        "against_decision": 0,
    }
    assert metrics["faults"]["answers"]["unsupported_numbers"] == 100
    assert metrics["rouge1"] > metrics["as_generated"]["rouge1"]
    assert all(
        prediction["quoted"] == [False, True] and "987654" not in prediction["answer"]
        for prediction in predictions
    )
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "50.0% of the written sentences gave way" in text
        assert "as generated" in text

    explanation = Answerer(run).explain("How to Bake Bread", (SAMPLE / "bread.txt").read_text())
    for text in (explanation.text(), explanation.page()):
        assert text.count("” (quoted)") == 1
    assert "987654" not in f"{explanation.prediction}{explanation.page()}"


def test_a_judge_that_cannot_be_loaded_is_named_with_the_way_round_it(shards, run, tmp_path):
    with pytest.raises(SystemExit, match=r"cannot be loaded.*--judge none"):
        evaluate(shards, tmp_path, "--run", run, "--judge", SAMPLE)
