"""Ids, codes and versions, and mistyped words."""

import pytest
from support import CASES, read_json_lines
from support.indexes import index_of

from hopgraph.answer import Answerer
from hopgraph.search.identifiers import Identifier, look_up
from hopgraph.search.spelling import corrected

KINDS = ("id", "bare-id", "absent", "code", "code-respelt", "version", "typo", "spelt")
LOOKUPS = [case for case in read_json_lines(CASES / "lookups/questions.jsonl") if case["kind"] in KINDS]
RELEASES = (
    "# Changes\n\n## 2.3\n\nIt has a dark theme.\n\n## 3.2\n\nIt starts faster.\n\n## 3.3\n\nIt undoes 3.2."
)


@pytest.fixture(scope="module")
def folder(handbook):
    answerer = Answerer(documents=CASES / "lookups/folder")
    vars(answerer)["_search"] = handbook._search
    return answerer


@pytest.mark.parametrize("case", LOOKUPS, ids=lambda case: case["question"])
def test_each_case_is_right(folder, case):
    explanation = folder.explain(case["question"])
    prediction = explanation.prediction
    assert prediction["question"] == case["question"]
    if not case["right"]:
        missing = next(word for word in case["question"].strip("?").split() if word[-1].isdigit())
        assert explanation.text() == f"The documents do not say.\n\nNo document has {missing}."
        assert not any(other in explanation.page() for other in ("Order:", "washer", "Fixed"))
        return
    assert case["right"] in prediction["answer"]
    if case["kind"] in ("id", "bare-id"):
        assert explanation.text().count("Order:") == 1
    if case["kind"] == "typo":
        spelt = LOOKUPS[LOOKUPS.index(case) + 1]["question"]
        assert prediction["searched_for"] == spelt
        assert all(f"Searched for: {spelt}" in shown for shown in (explanation.text(), explanation.page()))


def test_retrieval_offers_no_other_codes_entry(folder):
    passages = folder.retrieve("What does error E-4019 mean?")
    assert "errors.md" not in [passage["source"] for passage in passages]


def test_each_of_two_codes_gets_its_passage(folder):
    answer = folder.answer("What do E4054 and 4020 mean?")["answer"]
    assert [answer.count(words) for words in ("belt sends no", "drain pump is blocked", "Switch")] == [
        1,
        1,
        2,
    ]


def test_a_version_of_two_parts_is_looked_up_where_sections_are_named_so(tmp_path, handbook):
    (tmp_path / "changes.md").write_text(RELEASES)
    answerer = Answerer(documents=tmp_path)
    assert answerer.answer("What changed in 3.2?")["answer"].startswith("It starts faster.")
    assert answerer.answer("What changed in 2.2?")["reason"] == "No document has 2.2."
    assert answerer.retrieve("What changed in 2.2?") == []


def test_a_plain_number_is_looked_up_where_it_opens_a_heading(tmp_path, handbook):
    (tmp_path / "a.md").write_text(
        "# Codes\n\n## 404 Not Found\n\nIt is gone.\n\n## 403 Forbidden\n\nLog in."
    )
    answerer = Answerer(documents=tmp_path)
    assert answerer.answer("What does 404 mean?")["answer"] == "It is gone."
    assert answerer.answer("What does 418 mean?")["reason"] == "No document has 418."


def test_all_the_parts_of_a_versions_notes_are_quoted_and_no_others(tmp_path, handbook):
    notes = "## 1.4.0\n\n### Features\n\nA dark theme.\n\n### Fixes\n\nNo crash on exit.\n\n## 1.3.0\n\nFax."
    (tmp_path / "notes.md").write_text(f"# Releases\n\n{notes}")
    (tmp_path / "options.md").write_text(
        "# Ledgerly options\n\nChanged in version 1.2.0: Ledgerly is faster."
    )
    answer = Answerer(documents=tmp_path).answer("What changed in Ledgerly 1.4.0?")["answer"]
    assert sorted(answer.split("\n\n")) == ["A dark theme.", "No crash on exit."]


@pytest.mark.parametrize(
    ("asked", "having", "lacking"),
    [
        ("E4054", ["(E-4054)", "e4054.", "E‑4054", "E 4054"], ["E-40541", "XE-4054", "E-4054B", "F-4054"]),
        ("v2.1.10", ["2.1.10.", "V2.1.10", "tool-2.1.10.tar"], ["2.10.1", "2.1.101", "12.1.10", "1.2.1.10"]),
        ("2.1.1", ["v2.1.1,"], ["2.1.10", "2.1.1.4", "211"]),
        ("7100440149", ["#7100440149", "710-044-0149"], ["71004401490", "17100440149", "0.7100440149"]),
        ("INV/2024/0032", ["INV/2024/0032", "INV-2024-0032"], ["INV/2024/0031"]),
        ("A12", ["A-12"], ["a 12 month term"]),
    ],
)
def test_an_identifier_is_one_term_however_it_is_spelled(asked, having, lacking):
    index = index_of(
        {f"{name}.txt": f"See {text} here" for name, text in zip("bcdefghj", having + lacking, strict=False)}
    )
    assert index.matching(Identifier(asked).pattern).tolist() == list(range(len(having)))
    assert [text for text in having + lacking if Identifier(asked).spelling_in(text)] == having


@pytest.mark.parametrize(
    ("words", "is_looked_up"),
    [
        *(
            (code, True)
            for code in (
                "ORA-00942",
                "INV/2024/0032",
                "F21",
                "v2.1",
                "1.2.3",
                "48213",
                "555-123-4567",
                "8f30c7a",
            )
        ),
        *(
            (word, False)
            for word in (
                "bzip2",
                "top-100",
                "2.5 kg",
                "404",
                "1995",
                "100000",
                "2024-03-01",
                "10GB",
                "A" * 200 + "1",
            )
        ),
    ],
)
def test_amounts_dates_and_words_are_no_identifiers(words, is_looked_up):
    index = index_of({"a.md": "# Guide\n\n## 2.1 Weights\n\nKeep it light."})
    assert bool(look_up(f"What about {words}?", index, index.passage(0))) == is_looked_up


def test_a_source_that_is_filtered_out_lends_no_identifier_and_no_word(folder):
    assert folder.answer("What is E-4054?", source="staff.md")["reason"] == "No document has E-4054."
    assert "searched_for" not in folder.answer("How long is berevement leave?", source="errors.md")


@pytest.mark.parametrize(
    ("typed", "searched"),
    [
        ("Is the acomodation enclsoed?", "Is the accommodation enclosed?"),
        ("Is it unclosed?", None),
        ("Is it reachable?", None),
        ("Where is Marta?", None),
        ("What does readble() do in docs/readble.md?", None),
    ],
)
def test_only_slips_are_corrected(typed, searched):
    index = index_of({"a.txt": "The accommodation of Marty is enclosed and readable."})
    assert corrected(typed, index, [0]) == (searched or typed)
