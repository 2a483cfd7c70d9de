"""An index of each format version still opens, whole. Each is `hopgraph index` on sample/handbook."""

import json
import shutil
from pathlib import Path

import pytest
from support.documents import HANDBOOK

from hopgraph.answer import Answerer
from hopgraph.search.index.edges import edges_from
from hopgraph.search.index.lookup import Index


@pytest.fixture(params=["index-1", "index-2"])
def folder(request, tmp_path, monkeypatch):
    """A copy, away from its documents."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "index")


def test_it_opens_whole(folder):
    index, manifest = Index.open(str(folder)), json.loads((folder / "manifest.json").read_text())
    assert (len(index.documents), index.vectors.shape) == (6, (manifest["passages"], 384))
    passages = [index.passage(id) for id in range(len(index))]
    kept = " ".join(passage.text for passage in passages if passage.source == "reviews.txt")
    assert kept.split() == (HANDBOOK / "reviews.txt").read_text().split()
    assert {"title", "hyperlink"} <= {
        edge.kind for passage in passages for edge in edges_from(index, passage)
    }


@pytest.mark.usefixtures("handbook_index")
def test_it_answers(folder):
    question = "Which team maintains the service that turns invoices into PDF files?"
    prediction = Answerer(index=folder, form="quote").answer(question)
    assert [passage["source"] for passage in prediction["passages"][:2]] == [
        "billing.md",
        "services/quillpress.md",
    ]
    assert "maintained by the Documents team" in prediction["answer"]
