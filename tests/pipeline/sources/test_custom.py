import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CASES
from support.raw import outcomes

from hopgraph.errors import UserError
from hopgraph.pipeline.annotate.sentences import split_paragraphs

RECORDS = [
    {"id": 1, "question": "Why, then?", "document": 'It is "so"; yes.\n\nCafé is\nopen.', "answer": "So."},
    {"id": 2, "question": "How many?", "document": "There are 3.", "answer": "3"},
]


def read(path, content, **columns):
    path.write_bytes(content.encode())
    return outcomes("custom", path, columns)


def as_csv(records, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([records[0], *(record.values() for record in records)])
    return text.getvalue()


def test_every_format_gives_the_same_examples(tmp_path):
    clean = read(tmp_path / "a.jsonl", "\n".join(map(json.dumps, RECORDS)))
    assert [(e.id, e.texts, e.answer) for e in clean] == [
        ("1", ['It is "so"; yes.', "Café is open."], "So."),
        ("2", ["There are 3."], "3"),
    ]
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    assert outcomes("custom", tmp_path / "a.parquet") == clean
    typed = [RECORDS[0] | {"document": RECORDS[0]["document"].split("\n\n")}, RECORDS[1] | {"answer": 3}]
    assert read(tmp_path / "a.json", json.dumps(typed)) == clean
    windows = [{f" {k.upper()}": str(v).replace("\n", "\r\n") for k, v in r.items()} for r in RECORDS]
    for delimiter in ",;\t":
        saved = f"\ufeffMy questions\r\n\r\n{as_csv(windows, delimiter=delimiter)}{delimiter * 3}\r\n"
        assert read(tmp_path / "a.csv", saved) == clean


def test_columns_can_be_renamed_and_a_named_one_must_be_there(tmp_path):
    path, content = tmp_path / "a.csv", "Query,Text,SpanAnswer,question\nWhy?,It is so.,So.,Not this?\n"
    names = {"question_column": "query", "document_column": "TEXT"}
    (example,) = read(path, content, **names, answer_column="SpanAnswer")
    assert (example.question, example.texts, example.answer) == ("Why?", ["It is so."], "So.")
    with pytest.raises(UserError, match=r"found 'query', 'text'.*--document-column"):
        read(path, content)
    with pytest.raises(UserError, match=r"expected the fields \(query, text, replay\)"):
        read(path, content, **names, answer_column="replay")
    with pytest.raises(UserError, match="--question-column goes with --dataset custom"):
        outcomes("wikihow", path, names)


def test_two_columns_of_one_name_are_refused(tmp_path):
    with pytest.raises(UserError, match="more than one column named 'answer'"):
        read(tmp_path / "a.csv", "question,document,answer,Answer\nWhy?,So.,A,B\n")


def test_splits_and_missing_answers(tmp_path):
    splits = ["Train", "validation", " test", "holdout"]
    records = [{"question": "Why?", "document": f"Text {s}.", "split": s} for s in splits]
    *examples, rejected = read(tmp_path / "a.csv", as_csv(records))
    assert [(e.split, e.label_faults) for e in examples] == [
        (s, ["no_answer"]) for s in ("train", "dev", "test")
    ]
    assert rejected.reason == "unknown_split"


def test_without_ids_only_the_same_question_on_the_same_text_is_a_duplicate(tmp_path):
    records = [{"question": "Why?", "document": text} for text in ("One.", "Two.", " One.\n")]
    one, two, again = read(tmp_path / "a.json", json.dumps(records))
    assert one.id != two.id
    assert again.reason == "duplicate_id"


SEAL = "Close the valve and change the seal."
SQUAD = {"document_column": "context", "answer_column": "answers"}


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("nan-answer.jsonl", [SEAL, "", SEAL, SEAL]),
        ("year-answer.jsonl", ["1932", "", "1970"]),
        ("squad-flat.csv", ["a new seal", "a new seal", ""]),
        ("squad-flat.jsonl", ["a new seal", "a new seal", ""]),
        ("comma-space.csv", ["Yes.", "No."]),
        (
            "repeated-header.csv",
            ["It opens at seven.", "Yes, it is baked daily.", "Anna owns it.", "On Friday."] * 2,
        ),
    ],
)
def test_answers_as_data_frames_save_them(name, answers):
    examples = outcomes("custom", CASES / "records" / name, SQUAD if "squad" in name else {})
    assert [example.answer for example in examples] == answers


def test_a_list_in_a_cell_is_its_paragraphs():
    paragraphs = ["The pump needs a new seal.", "Close the valve first.", "Undo the four bolts."]
    assert [example.texts for example in outcomes("custom", CASES / "records/list-in-cell.csv")] == [
        paragraphs
    ] * 2


@pytest.mark.parametrize(
    ("document", "answer", "expected"),
    [
        ("In 1932.", "1932.0", "1932"),
        ("Version 2.0 is out.", 2.0, "2.0"),
        ("So.", "nan", ""),
        ("It gives NaN.", "NaN", "NaN"),
        ("So.", "{'text': array(['it\\'s', 'b'], dtype=object), 'at': array([1, 2], dtype=int32)}", "it's"),
        ("So.", '[{"text": "a", "answer_start": 1}]', "a"),
        ("So.", "['a', 'a']", "a"),
        ("So.", "[]", ""),
        ("So.", "[1, 2]", "[1, 2]"),
        ("So.", '["No," he said. See [1]]', '["No," he said. See [1]]'),
        ("So.", "['a', 'b']", "wrong_type"),
        ("['a' 'b' ... 'y' 'z']", "a", "malformed"),
        ("{'title': 'a'}", "a", "wrong_type"),
    ],
)
def test_a_cell_is_read_for_what_it_means_or_rejected(tmp_path, document, answer, expected):
    (outcome,) = read(
        tmp_path / "a.jsonl", json.dumps({"question": "Why?", "document": document, "answer": answer})
    )
    assert (getattr(outcome, "reason", None) or outcome.answer) == expected


def test_a_folders_other_files_are_named(tmp_path, capsys):
    for name, record in zip(("a.jsonl", "b.ndjson", "c.xls", ".hidden"), RECORDS * 2, strict=True):
        (tmp_path / name).write_text(json.dumps(record))
    (tmp_path / "more").mkdir()
    assert [example.id for example in outcomes("custom", tmp_path)] == ["1", "2"]
    assert "Left out c.xls, more. Files must" in capsys.readouterr().err


FULL_LINE = "This line was filled to its width, and then it met"


@pytest.mark.parametrize(
    ("text", "paragraphs"),
    [
        ("One.\r\n \r\n\r\nTwo.\r\rThree.", ["One.", "Two.", "Three."]),
        (f"{FULL_LINE}\nAnna.", [f"{FULL_LINE} Anna."]),
        ("A heading\nThe text\ngoes on.", ["A heading\nThe text goes on."]),
        (f"{FULL_LINE}\n- milk\na) eggs\n2. flour", [f"{FULL_LINE}\n- milk\na) eggs\n2. flour"]),
        ("An \x1b[2J\x9b2Jescape", ["An [2J2Jescape"]),
    ],
)
def test_line_breaks(text, paragraphs):
    assert split_paragraphs(text) == paragraphs
