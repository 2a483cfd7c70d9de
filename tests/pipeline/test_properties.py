"""Property tests: any text, in any reader, gives a valid graph or a rejection that the manual names."""

import csv
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT

from hopgraph.errors import UserError
from hopgraph.model.gmqs.features import encode
from hopgraph.model.gmqs.settings import paper, small
from hopgraph.pipeline.annotate.coreference import load_resolver
from hopgraph.pipeline.annotate.fitted import Fitted
from hopgraph.pipeline.annotate.rows import annotate
from hopgraph.pipeline.annotate.tokens import split_example
from hopgraph.pipeline.beam.storage import read_json
from hopgraph.pipeline.example import Example, Rejected, Skipped
from hopgraph.pipeline.sharding.staging import stage
from hopgraph.pipeline.sharding.workspace import Workspace
from hopgraph.pipeline.shards import EDGE_TYPES, NO_TOPIC, as_stored, read_fitted
from hopgraph.pipeline.sources.layout import Layout
from hopgraph.pipeline.sources.raw_input import RawInput
from hopgraph.pipeline.sources.records import read_records

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
MANUAL = (ROOT / "docs/preprocessing.md").read_text()

WORDS = [
    "the tea",
    "The Tea",
    "it",
    "They",
    "Dr.",
    "U.S.",
    "(TP)",
    "Tea Pot",
    "kettle",
    "3.5",
    "&amp;",
    "<s>",
]
MARKS = [
    ". ",
    ".",
    "? ",
    " ",
    " ",
    ",",
    "\n",
    "\n\n",
    ".\n,",
    '"',
    "\u00a0",
    "\u2029",
    "\u200b",
    "\0",
    "İ",
    "\ud83d",
]
texts = st.lists(st.sampled_from(WORDS + MARKS) | st.text(max_size=4), max_size=25).map("".join)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=5,
)
lists = st.lists(texts, max_size=4)
titles = st.sampled_from(WORDS) | texts
FIELDS = {
    "custom": {"question": texts, "document": texts | lists, "answer": texts},
    "wikihow": {"title": texts, "text": texts, "headline": texts},
    "pubmedqa": {"QUESTION": texts, "CONTEXTS": lists, "LABELS": lists, "LONG_ANSWER": texts},
    "hotpotqa": {
        "_id": texts,
        "question": texts,
        "context": st.lists(st.tuples(titles, lists), max_size=4),
        "supporting_facts": st.lists(st.tuples(titles, st.integers(-1, 4)), max_size=3),
        "answer": texts,
    },
}


@st.composite
def records(draw, dataset):
    record = draw(st.fixed_dictionaries(FIELDS[dataset]))
    return record | draw(st.dictionaries(st.sampled_from(list(record)), anything, max_size=1))


def assert_valid(row):
    sentences, texts = len(row["sentences"]), [row["question"], *row["sentences"]]
    assert sentences == len(row["paragraphs"]) == len(row["neighbours"]) == len(row["relevance"]) > 0
    assert list(map(len, row["tokens"])) == list(map(len, row["word_ids"]))
    assert len(row["tokens"]) == len(row["topics"]) == sentences + 1
    assert row["paragraphs"] == sorted(row["paragraphs"])
    assert row["paragraphs"][-1] < len(row["titles"])
    assert all(NO_TOPIC <= topic < 10 for topic in row["topics"])
    for sentence, others in enumerate(row["neighbours"]):
        assert set(others) <= set(range(sentences)) - {sentence}
    for chosen in (*row["oracles"], row["support"]):
        assert set(chosen) <= set(range(sentences))
    for cluster in row["clusters"]:
        assert len({mention["node"] for mention in cluster}) > 1
        assert all(0 <= m["start"] < m["end"] <= len(texts[m["node"]]) for m in cluster)

    sizes = {
        "question": 1,
        "sentence": sentences,
        "paragraph": len(row["titles"]),
        "entity": len(row["entities"]),
    }
    kinds = [kind for kind, size in sizes.items() for _ in range(size)]
    for name, sources, targets in zip(EDGE_TYPES, row["edge_sources"], row["edge_targets"], strict=True):
        edges = [frozenset(edge) for edge in zip(sources, targets, strict=True)]
        assert len(set(edges)) == len(edges)
        ends = sorted(name.replace("hyperlink", "paragraph-sentence").split("-"))
        assert all(sorted(kinds[node] for node in edge) == ends for edge in edges)

    for preset in (small(), paper()):
        features = encode(row, preset, 100)
        assert features["sentence_lengths"].min() > 0
        assert np.isfinite(features["edge_weights"]).all()


def check_file(dataset, path, fitted, resolve):
    outcomes = [outcome for _, _, outcome in RawInput(dataset, str(path)).outcomes("")]
    for outcome in outcomes:
        try:
            if not isinstance(outcome, Example):
                raise outcome
            (row,) = as_stored(annotate([split_example(outcome)], fitted, resolve))
        except (Rejected, Skipped) as dropped:
            assert f"`{getattr(dropped, 'reason', dropped)}`" in MANUAL  # noqa: PT017
        else:
            assert_valid(row)
    return len(outcomes)


@pytest.fixture(scope="module")
def fitted(shards):
    return Fitted.from_files(read_fitted(str(shards)))


@pytest.mark.parametrize(("dataset", "mode"), [*((name, "lexical") for name in FIELDS), ("custom", "rules")])
def test_any_record_gives_a_valid_graph_or_a_named_reject(dataset, mode, fitted, tmp_path):
    resolve = load_resolver(mode)

    @seeded
    @given(st.lists(records(dataset), min_size=1, max_size=3))
    def check(given_records):
        (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, given_records)))
        assert check_file(dataset, tmp_path / "a.jsonl", fitted, resolve) == len(given_records)

    check()


@seeded
@given(document=texts.filter(lambda text: "\ud83d" not in text))
def test_csv_and_json_give_the_same_outcome(tmp_path, document):
    record = {"id": "a", "question": "Why?", "document": document, "answer": "So."}
    (tmp_path / "a.json").write_text(json.dumps([record]))
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([record, record.values()])
    (one,), (other,) = (RawInput("custom", str(tmp_path / name)).outcomes("") for name in ("a.csv", "a.json"))
    assert repr(one[2]) == repr(other[2])


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "jsonl.gz"])
@seeded
@given(cut=st.integers(0, 80), noise=st.binary(max_size=8))
def test_any_damage_to_a_file_gives_records_or_a_message(fitted, tmp_path, suffix, cut, noise):
    record = b'{"question": "Why?", "document": "It is. So it goes.", "answer": "So."}\n'
    whole = b'question,document,answer\nWhy?,"It is. So it goes.",So.\n' if suffix == "csv" else record
    (path := tmp_path / f"a.{suffix}").write_bytes(whole[:cut] + noise + whole[cut + 1 :])
    try:
        assert check_file("custom", path, fitted, load_resolver("lexical"))
    except UserError as error:
        assert str(path) in str(error)  # noqa: PT017


@pytest.mark.parametrize("delimiter", ",;\t")
@seeded
@given(
    rows=st.lists(st.tuples(*[texts.filter(lambda text: "\ud83d" not in text)] * 2), min_size=1, max_size=4)
)
def test_a_csv_file_gives_every_cell_as_it_was_or_names_a_quote(tmp_path, delimiter, rows):
    rows = [
        (f"row {number}", *(cell.replace("\r", "") for cell in cells)) for number, cells in enumerate(rows)
    ]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "a", "b"), *rows])
    try:
        records = list(read_records(str(tmp_path / "a.csv"), Layout(name="toy", alternatives=(("id",),))))
    except UserError as error:
        assert "a stray quote" in str(error)  # noqa: PT017
    else:
        assert [tuple(record.values()) for _, record in records] == rows


@settings(seeded, max_examples=30)
@given(st.lists(records("custom"), min_size=1, max_size=8), st.sampled_from([None, 1]))
def test_every_record_that_is_read_is_staged_rejected_or_skipped(tmp_path, given_records, limit):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, given_records)))
    workspace = Workspace(str(tmp_path / "out"))
    staged = stage(RawInput("custom", str(tmp_path / "a.jsonl")), workspace, limit)
    written, rejected = (
        sum(len(read_json(workspace.staged(digest))) for digest in digests)
        for digests in (staged.examples.values(), staged.rejects)
    )
    assert written + rejected + sum(staged.skipped.values()) == staged.read == len(given_records)
