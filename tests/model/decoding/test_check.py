"""The check: what is shown of the written sentences, or in their place. The texts are model-written."""

from dataclasses import replace

import pytest
import support.backbones
import torch
from support import CASES, SAMPLE, evaluate, untrained

from hopgraph.answer import Answerer
from hopgraph.model.decoding.check import Draft, WrittenSentence, check
from hopgraph.model.decoding.claims import as_claim, is_advice
from hopgraph.model.entailment import Verdict
from hopgraph.model.gmqs.predicting import WrittenText
from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.scoring.faults import find_faults

CHECKED = ("--checked-search", "--judge", "none")
SOURCE = ["Late infection rose by 12.5% in 1,200 men (p<.05), and by -7 in two wards at 10⁶ cells."]
TRIAL = [
    "We asked whether green tea improves sleep.",
    "We gave green tea or water to 300 adults.",
    "Women had a lower risk of headache than men.",
    "Sleep did not differ between the groups.",
]


def checked(entailment, written, document=TRIAL, question="Does green tea improve sleep?", extracted=2):
    """Checks the `written` sentences, with an extractor that scores later sentences higher."""
    ranking = list(range(len(document)))[::-1]
    draft = Draft(
        question=question,
        sentences=document,
        paragraphs=[0, *[1] * (len(document) - 1)],
        written=[WrittenSentence(text, ranking) for text in written],
        extracted=ranking[:extracted],
        opens_with_aim=True,
    )
    return check([draft], entailment)[0]


def shown(*arguments, **options):
    """Each line of the checked answer with whether it is a quote, and the reason for each refusal."""
    lines, refused = checked(*arguments, **options)
    return [(line.text, line.is_quoted) for line in lines], [reason for _, reason in refused]


@pytest.mark.parametrize(
    ("sentence", "reasons"),
    [
        ("It rose by 12.5%.", []),
        ("It rose by 12%.", ["new_number"]),
        ("It rose in 1200 men (p < 0.05).", []),
        ("It rose in 1200 men (p>0.05).", ["new_number"]),
        ("It rose in 200 men.", ["new_number"]),
        ("It rose by 7 in wards.", ["new_number"]),
        ("It rose in 2 wards.", []),
        ("It rose in three wards.", ["new_number"]),
        ("It rose at 106 cells.", ["new_number"]),
        ("One infection rose.", []),
        ("It rose in late…", ["broken"]),
        ("It rose (p\ufffd.05).", ["broken"]),
        ("It rose in the the men.", ["repeated"]),
        ("It rose in men and men.", ["repeated"]),
        ("It rose in late infection more than in late infection.", ["repeated"]),
        ("It rose in the men, or in the wards.", []),
        ("Xyzzy.", ["unsupported"]),
    ],
)
def test_what_is_refused_with_no_model(sentence, reasons):
    assert shown(None, [sentence], SOURCE, "Why?")[1] == reasons


@pytest.mark.parametrize("sentence", (CASES / "text/copied-words.txt").read_text().splitlines())
def test_a_copied_sentence_has_no_new_number_and_no_repeat(sentence):
    assert shown(None, [sentence], [sentence]) == ([(sentence, False)], [])


def test_a_sentence_that_repeats_another_is_left_out_and_a_parallel_one_is_not():
    assert shown(None, ["Women had a lower risk.", "Women had a lower risk too."], extracted=1) == (
        [("Women had a lower risk.", False)],
        ["repeated"],
    )
    steps = [f"Let the new gauge warm up in a dry room for {minutes} minutes." for minutes in (28, 43)]
    assert shown(None, steps, ["The gauge must warm up for 28 or 43 minutes."])[1] == []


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


def test_a_conclusion_is_followed_by_the_best_finding_and_otherwise_two_are_quoted(entailment):
    true, false = "Women had fewer headaches than men.", "Women had a higher risk of headache."
    assert shown(entailment, [true]) == ([(true, False), (TRIAL[3], True)], [])
    assert checked(entailment, [true]).lines[0].sources == [2]
    findings = [(TRIAL[2], True), (TRIAL[3], True)]
    assert shown(entailment, [false]) == (findings, ["unsupported"])
    assert shown(entailment, []) == (findings, [])


@pytest.mark.parametrize("sentence", ["Green tea improves sleep.", "Larger trials of green tea are needed."])
def test_neither_the_aim_nor_silence_supports_a_sentence(entailment, sentence):
    assert shown(entailment, [sentence])[1] == ["unsupported"]


def test_the_aim_is_no_support_in_an_abstract_of_one_paragraph():
    written = WrittenSentence("Green tea improves sleep.", [0, 1, 2, 3])
    draft = Draft(question="Why?", sentences=TRIAL, paragraphs=[0] * 4, written=[written], extracted=[3])
    assert draft.premise(written) == [0, 1, 2, 3]
    assert replace(draft, opens_with_aim=True).premise(written) == [1, 2, 3]


def test_a_long_premise_keeps_the_sentence_that_has_the_words():
    sentences = [*["Nothing else of note was seen in it at all."] * 99, "Tea improves sleep."]
    written = WrittenSentence("Tea improves sleep.", list(range(100)))
    draft = Draft(
        question="Why?", sentences=sentences, paragraphs=[0] * 100, written=[written], extracted=[0]
    )
    assert draft.premise(written) == [*range(29), 99]


@pytest.mark.parametrize(("enough", "sources"), [(0.9, [2]), (0.7, [1, 2, 3])])
def test_the_support_that_is_shown_is_enough_to_entail_the_sentence(enough, sources):
    def entailment(claims):
        return {claim: Verdict(enough if claim[0] == TRIAL[2] else 0.9, 0) for claim in claims}

    entailment.is_word = lambda word: False
    assert checked(entailment, ["Women had a lower risk."]).lines[0].sources == sources


@pytest.mark.parametrize(
    ("sentence", "claim"),
    [
        ("Our results suggest that tea helps.", "Tea helps."),
        ("The results of this study show that tea helps.", "Tea helps."),
        ("The study does not show that tea helps.", "The study does not show that tea helps."),
        ("Don't boil it.", "You should not boil it."),
    ],
)
def test_a_sentence_is_judged_as_a_plain_statement(sentence, claim):
    assert as_claim(sentence, "Why?", lambda word: False) == claim


def test_a_refused_step_keeps_its_place_as_the_best_sentence_of_its_paragraph(entailment):
    document = [
        "Fill the kettle with water.",
        "Tea needs time.",
        "Steep it for 3 minutes.",
        "Pour it into cups.",
    ]
    written = [("Fill the kettle.", [0]), ("Throw the tea away.", [2, 1]), ("Pour the tea into cups.", [3])]
    draft = Draft(
        question="How to Make Tea",
        sentences=document,
        paragraphs=[0, 1, 1, 2],
        written=[WrittenSentence(*sentence) for sentence in written],
        extracted=[0, 2, 3],
        by_paragraph=True,
    )
    assert check([draft], entailment)[0].lines[:2] == [
        ("Fill the kettle.", [0], False),
        (document[2], [2], True),
    ]


@pytest.mark.parametrize(
    ("warning", "reversed_advice", "advice"),
    [
        (
            "Washing your skin too often can dry it out.",
            "Wash your skin too often.",
            "Avoid washing your skin too often.",
        ),
        (
            "Stay away from carcinogens at work, as they raise the risk of lung cancer.",
            "Work with carcinogens to reduce the risk of lung cancer.",
            "Don't work with carcinogens.",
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
    assert shown(entailment, [reversed_advice], **asked) == ([(warning, True)], ["unsupported"])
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
    assert any(prediction["replaced"] or True in prediction["quoted"] for prediction in predictions)


def test_the_extractor_chooses_the_quotes_of_the_papers_own_generator(shards, rows, monkeypatch):
    system, row = untrained(shards, checked_search=True, judge="none"), rows[0]
    monkeypatch.setattr(system, "texts", lambda *_: [])
    for best in (0, 5):
        logits = torch.full([6], -9.0).index_fill(0, torch.tensor(best), 9)
        monkeypatch.setattr(system.network, "sentence_logits", lambda reading, logits=logits: logits)
        assert next(system.predict([row]))["answer"] == row["sentences"][best]


@pytest.fixture
def half_invented(monkeypatch):
    def texts(task, answer, row):
        sentences = [row["sentences"][0], f"{row['sentences'][-1]} 987654."]
        return [WrittenText(sentences, False, list(range(len(row["sentences"]))))]

    monkeypatch.setattr(WordTask, "texts", texts)


@pytest.mark.usefixtures("half_invented")
def test_evaluate_scores_both_texts_and_answer_marks_the_quote_and_hides_the_rest(
    shards, run, tmp_path, capsys
):
    metrics, predictions = evaluate(shards, tmp_path, "--run", run, *CHECKED)
    assert metrics["replaced"] == {"all": 50, "broken": 0, "new_number": 50, "repeated": 0, "unsupported": 0}
    assert metrics["faults"]["answers"]["unsupported_numbers"] == metrics["keep_written"] == 100
    assert metrics["rouge1"] != metrics["as_generated"]["rouge1"]
    assert all(
        prediction["quoted"] == [False, True] and "987654" not in prediction["answer"]
        for prediction in predictions
    )
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "The check refused 50.0% of the written sentences" in text
        assert "as generated" in text

    answerer = Answerer(run, checked_search=True, judge="none")
    explanation = answerer.explain("How to Bake Bread", (SAMPLE / "bread.txt").read_text())
    for text in (explanation.text(), explanation.page()):
        assert text.count("” (quoted)") == 1
    assert explanation.text().splitlines()[0].endswith(" [S1]")
    assert "987654" not in f"{explanation.prediction}{explanation.page()}"


def test_a_sentence_that_is_written_from_a_search_is_shown_with_its_support(
    run, handbook, tmp_path, monkeypatch
):
    monkeypatch.setattr(Answerer, "_search", handbook._search)
    monkeypatch.setattr(WordTask, "texts", lambda *_: [WrittenText(["Steep the leaves."], False, [0, 1])])
    (tmp_path / "tea.txt").write_text("To make tea, boil water. Steep the leaves for a while.")
    explanation = Answerer(run, documents=tmp_path, checked_search=True, judge="none").explain(
        "How to make tea?"
    )
    prediction = explanation.prediction
    ((cited,),) = prediction["citations"]
    assert (prediction["quoted"], prediction["evidence"][cited]["text"]) == (
        [False],
        "Steep the leaves for a while.",
    )
    assert "Steep the leaves. [S2]" in explanation.text()
    assert "[S2, tea] Steep the leaves for a while." in explanation.text()


def test_a_judge_that_cannot_be_loaded_is_named_with_the_way_round_it(shards, run, tmp_path):
    with pytest.raises(SystemExit, match=r"cannot be loaded.*--judge none"):
        evaluate(shards, tmp_path, "--run", run, "--checked-search", "--judge", SAMPLE)
