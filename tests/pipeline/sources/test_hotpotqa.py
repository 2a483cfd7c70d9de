import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import REAL_DATA, needs_real_data, rows_of
from support.raw import outcomes, quick_preprocess

from hopgraph.errors import UserError
from hopgraph.pipeline.annotate.support import support_labels
from hopgraph.pipeline.annotate.tokens import split_example
from hopgraph.pipeline.example import Example
from hopgraph.report.statistics import describe_counts

RECORD = {
    "_id": "a1",
    "question": "Who founded it?",
    "answer": "Ann St. Clair",
    "type": "bridge",
    "supporting_facts": [["Tern &amp; Co (firm)", 2], ["Tern &amp; Co (firm)", 3], ["Boats", 0]],
    "context": [
        ["Boats", ["Tern & Co makes boats. It is\xa0small.\n", ""]],
        ["Empty", []],
        ["Tern &amp; Co (firm)", [" ", "", "It was founded by Ann St.", " Clair in 1900."]],
    ],
}


def read(folder, record=RECORD, name="train.json"):
    (folder / name).write_text(json.dumps([record]))
    (outcome,) = outcomes("hotpotqa", folder / name)
    return outcome


def test_sentences_keep_their_indexes_and_lose_non_breaking_spaces(tmp_path):
    document = split_example(read(tmp_path))
    assert document.sentences[:4] == ["Tern & Co makes boats. It is small.", "", "", ""]
    assert document.paragraphs == [0, 0, 2, 2, 2, 2]
    assert document.answer == ["Ann St. Clair"]
    labels = support_labels(document)
    assert (labels["support"], labels["label_faults"]) == ([0, 4, 5], [])


def test_hugging_faces_layout_gives_the_same_example(tmp_path):
    def columns(pairs, second):
        return {"title": [title for title, _ in pairs], second: [other for _, other in pairs]}

    record = {"id": "a1", **{name: RECORD[name] for name in ("question", "answer", "type")}}
    record["context"] = columns(RECORD["context"], "sentences")
    record["supporting_facts"] = columns(RECORD["supporting_facts"], "sent_id")
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "train-0.parquet")
    assert outcomes("hotpotqa", tmp_path / "train-0.parquet") == [read(tmp_path, record)] == [read(tmp_path)]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("hotpot_dev_v1.json", "dev"),
        ("Validation-00000.json", "dev"),
        ("test.json", "test"),
        ("latest_devices.json", "train"),
    ],
)
def test_the_file_name_gives_the_split(tmp_path, name, split):
    assert read(tmp_path, name=name).split == split


@pytest.mark.parametrize(
    ("changes", "support", "faults"),
    [
        ({"supporting_facts": [["Boats", 0], ["Boats", 2]], "answer": "no"}, [0], ["fact_past_paragraph"]),
        ({"supporting_facts": [["Ships", 0]]}, [], ["title_not_in_context"]),
        ({"supporting_facts": [["Boats", -1]]}, [], ["malformed_facts"]),
        ({"supporting_facts": "Boats"}, [], ["malformed_facts"]),
        ({"answer": "Bob"}, [0, 4, 5], ["answer_not_in_facts"]),
        ({"answer": ["Ann"]}, [0, 4, 5], ["malformed_answer"]),
        ({"answer": 1900}, [0, 4, 5], []),
        ({"answer": None, "supporting_facts": None}, [], []),
    ],
)
def test_an_unusable_label_is_named_and_the_question_is_kept(tmp_path, changes, support, faults):
    labels = support_labels(split_example(read(tmp_path, RECORD | changes)))
    assert (labels["support"], labels["label_faults"]) == (support, faults)


@pytest.mark.parametrize(
    ("context", "reason"),
    [
        ([], "empty_document"),
        ("text", "wrong_type"),
        ([["T", "text"]], "wrong_type"),
        ({"title": ["T"]}, "wrong_type"),
    ],
)
def test_a_bad_context_is_rejected(tmp_path, context, reason):
    assert read(tmp_path, RECORD | {"context": context}).reason == reason


def test_the_quirks_go_through_the_parser_and_the_manifest_counts_them(tmp_path):
    two_paragraphs = {"_id": "a2", "context": RECORD["context"][::2], "supporting_facts": [["Boats", 902]]}
    (tmp_path / "train.json").write_text(json.dumps([RECORD, RECORD | two_paragraphs]))
    folder = quick_preprocess(
        dataset="hotpotqa", input=str(tmp_path), output=str(tmp_path / "shards"), coreference="rules"
    )
    assert "cannot be used: fact_past_paragraph 1." in describe_counts(folder)
    first, second = rows_of(tmp_path / "shards")
    assert (first["titles"][2], first["plain_titles"][2]) == ("Tern &amp; Co (firm)", "Tern & Co (firm)")
    assert "Tern & Co" in first["entities"]
    assert "1900" not in first["entities"]
    assert len(first["topics"]) == len(first["neighbours"]) + 1 == 7
    assert second["facts"] == [{"title": "Boats", "sentence": 902}]


@needs_real_data
def test_every_real_layout_is_read_or_refused():
    files = sorted((REAL_DATA / "forms/hotpotqa").iterdir())
    for file in files[:-1]:
        assert [type(outcome) for outcome in outcomes("hotpotqa", file)] == [Example] * 4
    with pytest.raises(UserError, match=r"expected the fields \(question, context\); found 'question'"):
        outcomes("hotpotqa", files[-1])
