import json
from collections import Counter

import pytest
from support import REAL_DATA, needs_real_data
from support.raw import outcomes

from hopgraph.errors import UserError
from hopgraph.pipeline.example import Example
from hopgraph.pipeline.fields import MAX_DOCUMENT_CHARACTERS

OFFICIAL = {
    "QUESTION": "Does it work?",
    "CONTEXTS": ["We\u2009tried\xa0it\u2029twice.", "It\nworked."],
    "LABELS": ["METHODS", "RESULTS"],
    "LONG_ANSWER": "It does.",
    "YEAR": None,
}


def read(folder, records):
    (folder / "data.json").write_text(json.dumps(records))
    return outcomes("pubmedqa", folder)


def test_both_layouts_give_the_same_example(tmp_path):
    context = {"contexts": OFFICIAL["CONTEXTS"], "labels": OFFICIAL["LABELS"]}
    nested = {"context": context, "pubid": 12, "question": "Does it work?", "long_answer": "It does."}
    (example,) = read(tmp_path, {"12": OFFICIAL})
    assert read(tmp_path, [nested]) == read(tmp_path, nested) == [example]
    assert (example.id, example.titles) == ("12", ["METHODS", "RESULTS"])
    assert example.texts == ["We tried it twice.", "It worked."]


def test_labels_are_optional(tmp_path):
    assert read(tmp_path, {"1": OFFICIAL | {"LABELS": None}})[0].titles == ["", ""]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"QUESTION": None}, "empty_question"),
        ({"QUESTION": 3}, "wrong_type"),
        ({"QUESTION": "Half \ud800?"}, "malformed"),
        ({"LONG_ANSWER": " "}, "empty_answer"),
        ({"CONTEXTS": None}, "empty_document"),
        ({"CONTEXTS": "Not a list."}, "wrong_type"),
        ({"CONTEXTS": ["a" * MAX_DOCUMENT_CHARACTERS, "b"]}, "too_long"),
        ({"LONG_ANSWER": "a" * 20_001}, "too_long"),
        ({"LABELS": ["ONE"]}, "malformed"),
    ],
)
def test_bad_records_are_rejected_by_name(tmp_path, change, reason):
    (tmp_path / "data.jsonl").write_text(json.dumps(OFFICIAL | change))
    assert outcomes("pubmedqa", tmp_path)[0].reason == reason


def test_the_official_ids_are_exactly_the_test_split(tmp_path):
    records = {str(number): OFFICIAL for number in range(300)}
    assert 15 < Counter(example.split for example in read(tmp_path, records))["test"] < 45
    (tmp_path / "test_ground_truth.json").write_text('{"5": "yes", "6": "no"}')
    examples = read(tmp_path, records)
    assert [example.id for example in examples if example.split == "test"] == ["5", "6"]
    assert 15 < Counter(example.split for example in examples)["dev"] < 45


def test_official_ids_that_no_record_has_do_not_empty_the_test_split(tmp_path, capsys):
    records = {str(number): OFFICIAL for number in range(100)}
    alone = read(tmp_path, records)
    (tmp_path / "test_ground_truth.json").write_text('{"555": "yes"}')
    assert read(tmp_path, records) == alone
    assert "chosen by hash" in capsys.readouterr().err


@needs_real_data
@pytest.mark.parametrize(
    "name", ["hf_nested.jsonl", "hf_nested.parquet", "pqaa_official_layout.json", "pqau_official_layout.json"]
)
def test_real_forms_are_read(name):
    examples = outcomes("pubmedqa", REAL_DATA / "forms/pubmedqa" / name)
    assert all(isinstance(example, Example) and example.id.isdigit() for example in examples)


@needs_real_data
def test_an_instruction_file_is_refused():
    with pytest.raises(UserError, match="found 'instruction', 'input'"):
        outcomes("pubmedqa", REAL_DATA / "forms/pubmedqa/alpaca_instruction.jsonl")


def test_the_papers_kind_of_split_is_of_pqa_a_alone_whatever_the_test_ids(tmp_path):
    (tmp_path / "ori_pqaa.json").write_text(json.dumps(dict.fromkeys(range(2_000), OFFICIAL)))
    (tmp_path / "ori_pqal.json").write_text(json.dumps({"a": OFFICIAL, "b": OFFICIAL}))
    (tmp_path / "test_ground_truth.json").write_text('{"a": "yes"}')
    found = Counter(
        getattr(outcome, "split", str(outcome)) for outcome in outcomes("pubmedqa-paper", tmp_path)
    )
    assert found.pop("expert_labelled") == 2
    assert found == pytest.approx({"train": 1_600, "dev": 200, "test": 200}, rel=0.15)
