"""Indexes with an embedder that only counts."""

from unittest import mock

import numpy as np

from hopgraph.search.index.launch import build_index
from hopgraph.search.index.lookup import Index
from hopgraph.search.index.passages import file_document

EMBEDDED = []  # in this process


class Lengths:
    most_copies = None

    def __init__(self, device="cpu"):
        self.identity = {"name": "lengths", "revision": "1"}

    def embed(self, texts):
        EMBEDDED.extend(texts)
        return np.array([[len(text), 1] for text in texts], np.float32).reshape(-1, 2)


def build(input, output, exclude=(), embedder=Lengths, forget_exclusions=False):
    EMBEDDED.clear()
    with mock.patch("hopgraph.search.index.launch.Embedder", embedder):
        return build_index(str(input), str(output), exclude, "cpu", 2, [], forget_exclusions)


def index_of(files):
    return Index.of([file_document(name, text.encode()) for name, text in files.items()], Lengths())
