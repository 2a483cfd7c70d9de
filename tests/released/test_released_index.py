"""An index of each format version still opens, whole. index-1 is `hopgraph index` on sample/handbook."""

import json
from pathlib import Path

from hopgraph.answer import Answerer
from hopgraph.pipeline.index.tables import Index

FOLDER = Path(__file__).parent / "index-1"


def test_it_opens_whole():
    index, manifest = Index.open(str(FOLDER)), json.loads((FOLDER / "manifest.json").read_text())
    assert (len(index.documents), len(index)) == (6, manifest["passages"])
    assert sum(len(index.edges_from(id)) for id in range(len(index))) == sum(manifest["edges"].values()) > 0
    assert index.matrix.shape == (len(index), 384)


def test_it_is_searched(handbook_index):
    passages = Answerer(index=FOLDER).retrieve(
        "Which team maintains the service that turns invoices into PDF files?"
    )
    assert [passage["source"] for passage in passages[:2]] == ["billing.md", "services/quillpress.md"]
