"""2WikiMultiHopQA, MuSiQue, and a user's records that name their support."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import REAL_DATA, ROOT, needs_real_data
from support.multihop import musique_question, question
from support.raw import outcomes

from hopgraph.errors import UserError
from hopgraph.pipeline.annotate.support import support_labels
from hopgraph.pipeline.annotate.tokens import split_example


def read(dataset, path, *records):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return outcomes(dataset, path)


def supporting(example):
    document = split_example(example)
    return [document.sentences[sentence] for sentence in support_labels(document)["support"]]


def test_2wikis_layouts_agree_and_aliases_are_read(tmp_path):
    record = question(0) | {"answer_id": "Q1"}
    (tmp_path / "id_aliases.json").write_text(
        '{"Q_id": "Q1", "aliases": ["Old Town"], "demonyms": ["Townie"]}\n' * 2
    )
    (official,) = read("2wiki", tmp_path / "dev.jsonl", record)
    assert (official.split, official.aliases, len(supporting(official))) == ("dev", ["Old Town", "Townie"], 2)

    titles, sentences = zip(*record["context"], strict=True)
    facts = dict(zip(("title", "sent_id"), zip(*record["supporting_facts"], strict=True), strict=True))
    for changes in (
        {name: json.dumps(record[name]) for name in ("context", "supporting_facts")},
        {"context": {"title": titles, "content": sentences}, "supporting_facts": facts},
        {"context": {"title": titles, "sentences": sentences}, "supporting_facts": facts},
    ):
        assert read("2wiki", tmp_path / "dev.parquet", record | changes) == [official]
    shouted = [[title.upper(), sentence] for title, sentence in record["supporting_facts"]]
    assert read("2wiki", tmp_path / "dev.jsonl", record | {"supporting_facts": shouted}) == [official]

    (tmp_path / "id_aliases.json").write_text('{"Q_id": "Q1", "aliases": []}\n{"Q_id": "Q2", "aliases": 3}\n')
    with pytest.raises(UserError, match=r"id_aliases\.json, line 2"):
        outcomes("2wiki", tmp_path / "dev.jsonl")


def test_musiques_facts_are_the_sentences_with_each_hops_answer_or_else_the_paragraph(tmp_path):
    record = musique_question(1, hops=3)
    (example,) = read("musique", tmp_path / "train.jsonl", record)
    assert (example.kind, example.aliases) == ("3 hops", record["answer_aliases"])
    answers = [hop["answer"] for hop in record["question_decomposition"]]
    assert [text.split()[-1] for text in supporting(example)] == [f"{answer}." for answer in answers]

    columns = {
        name: [paragraph[name] for paragraph in record["paragraphs"]] for name in record["paragraphs"][0]
    }
    assert read("musique", tmp_path / "train.parquet", record | {"paragraphs": columns}) == [example]
    (whole,) = read("musique", tmp_path / "train.jsonl", record | {"question_decomposition": None})
    assert len(supporting(whole)) == 6


def test_musique_fulls_twins_are_both_kept_and_a_copy_is_not(tmp_path):
    records = [musique_question(1, answerable=answerable) for answerable in (False, True, True)]
    first, second, copy = read("musique", tmp_path / "musique_full_v1.0_dev.jsonl", *records)
    assert (first.id, first.answerable, first.answer, supporting(first)) == ("2hop__1", False, "", [])
    assert (second.id, second.answerable, copy.reason) == ("2hop__1#2", True, "duplicate_id")

    read("musique", tmp_path / "musique_ans_v1.0_dev.jsonl", records[1])
    with pytest.raises(UserError, match="both MuSiQue-Ans and MuSiQue-Full"):
        outcomes("musique", tmp_path)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"paragraphs": "text"}, "wrong_type"),
        ({"paragraphs": {"title": ["a"], "paragraph_text": []}}, "wrong_type"),
        ({"paragraphs": []}, "empty_document"),
        ({"answerable": "perhaps"}, "wrong_type"),
    ],
)
def test_a_bad_musique_record_is_named(tmp_path, changes, reason):
    (fault,) = read("musique", tmp_path / "dev.jsonl", musique_question(1) | changes)
    assert (fault.reason, fault.question) == (reason, {"id": "2hop__1", "split": "dev", "kind": "2 hops"})


DOCUMENT = "Tern sold 1990 boats. It’s by Dr. Wren.\n\nWren is 19. She sings."


@pytest.mark.parametrize(
    ("support", "sentences", "faults"),
    [
        (["It's by  Dr. Wren", "SHE SINGS."], ["It’s by Dr. Wren.", "She sings."], []),
        ("['boats. It’s', '19']", ["Tern sold 1990 boats.", "It’s by Dr. Wren.", "Wren is 19."], []),
        ("Wren is 19.\r\n\r\nShe sings.", ["Wren is 19.", "She sings."], []),
        (["She sings.", "She dances."], [], ["support_not_in_document"]),
        ([0, 2], [], ["malformed_support"]),
        ("nan", [], []),
    ],
)
def test_a_user_names_support_by_quoting_it(tmp_path, support, sentences, faults):
    record = {"question": "Who?", "document": DOCUMENT, "answer": "yes"}
    (example,) = read("custom", tmp_path / "own.jsonl", record | {"support": support})
    assert (supporting(example), support_labels(split_example(example))["label_faults"]) == (
        sentences,
        faults,
    )
    if sentences:
        with (tmp_path / "own.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([[*record, "Why"], [*record.values(), support]])
        assert outcomes("custom", tmp_path / "own.csv", {"support_column": "Why"}) == [example]


@needs_real_data
def test_every_real_supporting_paragraph_has_a_fact():
    for path in (
        REAL_DATA / "musique/musique_ans_v1.0_train.jsonl",
        *(REAL_DATA / "forms/musique").iterdir(),
    ):
        for record, example in zip(
            map(json.loads, path.read_bytes().splitlines()), outcomes("musique", path), strict=True
        ):
            document = split_example(example)
            wanted = {
                paragraph["idx"]
                for paragraph in record["paragraphs"]
                if paragraph["is_supporting"] and record["answerable"]
            }
            assert {
                document.paragraphs[sentence] for sentence in support_labels(document)["support"]
            } == wanted


@pytest.mark.parametrize("name", ["musique_dev.csv", "musique_string_flags_dev.jsonl"])
def test_musiques_flags_may_be_spelled_as_text(name):
    examples = outcomes("musique", ROOT / "tests/cases/records" / name)
    assert [(example.answerable, example.aliases) for example in examples] == [(True, ["Olsen"])] * 2
    assert [example.quotes for example in examples] == [[(0, "Quay Office"), (1, "Mara Olsen")]] * 2
