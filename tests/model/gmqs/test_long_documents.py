"""Training keeps the labelled sentences of a document that has more than --max-sentences."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import hopgraph, rows_of
from support.raw import quick_preprocess

from hopgraph.model.gmqs.features import encode
from hopgraph.model.gmqs.settings import tiny


@pytest.fixture(scope="module")
def long_shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    sentences = [f"Pump {number} holds {'oil' if number % 3 else 'water'}." for number in range(30)]
    record = {"question": "Which pump holds oil?", "answer": sentences[28], "support": sentences[28]}
    record["document"] = [" ".join(sentences[first : first + 5]) for first in range(0, 30, 5)]
    records = [record | {"id": split, "split": split} for split in ("train", "dev")]
    (folder / "a.json").write_text(json.dumps(records))
    return quick_preprocess(dataset="custom", input=folder / "a.json", output=folder / "shards").path


@pytest.mark.parametrize(
    "changes",
    [
        {"supporting_facts": True},
        {"sentence_labels": "rouge"},
        {"sentence_labels": "findings"},
        {"multi_hop": "hgn"},
    ],
)
def test_the_kept_sentences_have_the_labels_features_and_edges_of_the_whole_document(long_shards, changes):
    (row,), settings = rows_of(long_shards), replace(tiny(), **changes)
    whole, part = (encode(row, replace(settings, max_sentences=cap), 50) for cap in (30, 6))
    read = [0, 5, 11, 17, 23, 28]
    assert part["labels"].tolist() == [0, 0, 0, 0, 0, 1]
    assert np.array_equal(part["sentence_features"], whole["sentence_features"][read])
    assert np.array_equal(part["document"], whole["document"].reshape(30, -1)[read].ravel())
    nodes = [0, *(1 + np.array(read)), *range(31, whole["edges"].max() + 1)]
    expected = [[kind, *map(nodes.index, ends)] for kind, *ends in whole["edges"] if set(ends) <= set(nodes)]
    assert part["edges"].tolist() == expected


@pytest.mark.parametrize(
    ("flag", "kept", "facts"),
    [("--whole-documents", "labelled sentences", 0), ("--no-whole-documents", "start", 1)],
)
def test_training_counts_what_is_cut(long_shards, tmp_path, capsys, flag, kept, facts):
    flags = ["--preset=tiny", "--max-steps=1", "--max-sentences=6", "--supporting-facts", flag]
    hopgraph("train", "--model=gmqs-ext", "--data", long_shards, "--output", tmp_path, *flags)
    printed = capsys.readouterr().out
    assert (
        f"1 of 1 training documents have over 6 sentences (--max-sentences), so each trains on its {kept}"
        in printed
    )
    assert f"leaves out 24 of 30 sentences, and {facts} supporting facts." in printed
