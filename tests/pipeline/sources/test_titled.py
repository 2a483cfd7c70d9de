"""A user's own documents, with titles."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CASES, REAL_DATA, needs_real_data, rows_of
from support.multihop import question
from support.raw import outcomes, quick_preprocess

from hopgraph.model.graph.edges import adjacency
from hopgraph.pipeline.annotate.hierarchy import build_hierarchy
from hopgraph.pipeline.annotate.tokens import split_example
from hopgraph.pipeline.shards import EDGE_TYPES
from hopgraph.pipeline.user_input import example_of
from hopgraph.search.documents.user_input import texts_of

PAIRS = [["Pump", "It leaks. Mend it."], ["Valve", "It shuts."]]


def read(folder, *documents):
    records = [{"id": number, "question": "Why?", "document": text} for number, text in enumerate(documents)]
    (path := folder / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    return outcomes("custom", path)


def sentences_by_title(example):
    split = split_example(example)
    return [
        (split.titles[number], text) for number, text in zip(split.paragraphs, split.sentences, strict=True)
    ]


def test_the_four_spellings_give_one_row_with_title_and_hyperlink_edges(tmp_path):
    quick_preprocess(dataset="custom", input=CASES / "records/titled.jsonl", output=tmp_path)
    row, *others = (row | {"id": ""} for row in rows_of(tmp_path))
    assert others == [row] * 3
    assert (row["titles"], row["support"]) == (["Kestrel pump", "Aldous Works"], [0, 3])
    hyperlink = EDGE_TYPES.index("hyperlink")
    assert (row["edge_sources"][hyperlink], row["edge_targets"][hyperlink]) == ([1], [6])
    linked = adjacency(row, 4, ["title"])[0]
    assert [linked[node].nonzero()[0].tolist() for node in (0, 1)] == [[0, 1, 2], [0, 1, 3, 4]]


@pytest.mark.parametrize(
    "document",
    [
        str(dict(PAIRS)),  # as pandas prints it into a cell
        str(list(map(tuple, PAIRS))),
        json.dumps(PAIRS),
        ["# Pump", "It leaks. Mend it.", "# Valve", "It shuts."],
        [{"Title": title, "Text": text, "score": 1} for title, text in PAIRS],
        {"title": ["Pump", "Valve"], "sentences": [["It leaks.", " Mend it."], ["It shuts."]]},
        "# Pump\r\nIt leaks. Mend it.\r\n## Valve ##\r\n\r\nIt shuts.",
    ],
)
def test_other_spellings(tmp_path, document):
    (example,) = read(tmp_path, document)
    assert sentences_by_title(example) == [
        ("Pump", "It leaks."),
        ("Pump", "Mend it."),
        ("Valve", "It shuts."),
    ]


def test_parquet_gives_no_record_the_titles_of_another(tmp_path):
    records = [{"question": "Why?", "document": dict([pair])} for pair in PAIRS]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    assert [example.titles for example in outcomes("custom", tmp_path / "a.parquet")] == [["Pump"], ["Valve"]]


def test_a_list_under_a_title_is_of_paragraphs_if_its_items_have_several_sentences(tmp_path):
    (example,) = read(tmp_path, {"Pump": ["It leaks. Mend it.", "Test it. Then stop."]})
    assert split_example(example).paragraphs == [0, 0, 1, 1]


def test_headings_lose_no_text_and_a_comment_in_code_is_no_heading(tmp_path):
    (example,) = read(tmp_path, "Read on.\n\n# Manual\n\n## Start\n\n```\n# not a title\n```\n\n#1 is best.")
    assert example.titles == ["", "Manual", "Start", "Start"]
    assert [text for _, text in sentences_by_title(example)] == ["Read on.", "# not a title", "#1 is best."]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([["It leaks.", "Mend it."], ["It shuts.", "Test it."]], "may be two sentences"),
        ([{"heading": "Pump", "text": "It leaks."}], "'heading', and no `title`"),
        ([{"title": "Pump", "body": "It leaks."}], "no `text`"),
        ({"title": ["Pump", "Valve"], "text": ["It leaks."]}, "one length"),
        ([["Pump", "It leaks.", "Mend it."]], "not text"),
    ],
)
def test_a_doubtful_document_is_rejected_with_the_cause(tmp_path, document, cause):
    (rejected,) = read(tmp_path, document)
    assert cause in rejected.detail


@pytest.mark.parametrize("document", [PAIRS, "# Pump\nIt leaks. Mend it.\n# Valve\nIt shuts."])
def test_a_question_in_python_reads_titles_as_a_record_does(tmp_path, document):
    asked = example_of("Why?", [(given.title, given.text) for given in texts_of(document)])
    assert sentences_by_title(asked) == sentences_by_title(read(tmp_path, document)[0])


def assert_same_graphs_as_hotpotqa(path):
    official, own = outcomes("hotpotqa", path), outcomes("custom", path, {"document_column": "context"})
    expected, found = (
        [build_hierarchy(split_example(e), []) for e in side[:200]] for side in (official, own)
    )
    assert sum(len(graph["edge_sources"][EDGE_TYPES.index("hyperlink")]) for graph in found) > len(found)
    assert found == expected


def test_hotpotqa_records_read_as_custom_get_the_same_edges(tmp_path):
    records = list(map(question, range(4)))
    records[0]["context"][0][1].insert(0, " ")
    (tmp_path / "a.json").write_text(json.dumps(records))
    assert_same_graphs_as_hotpotqa(tmp_path / "a.json")


@needs_real_data
def test_real_hotpotqa_records_read_as_custom_get_the_same_edges():
    assert_same_graphs_as_hotpotqa(REAL_DATA / "hotpotqa/hotpot_train_v1.1.json")


def test_the_questions_on_a_document_share_a_split(tmp_path):
    papers = [f"Paper {number} says so." for number in range(60)]
    splits = [
        example.split for example in read(tmp_path, *papers, *(f" {paper.upper()}" for paper in papers))
    ]
    assert splits[:60] == splits[60:]
    assert set(splits) == {"train", "dev", "test"}
