"""Builds indexes with a stand-in embedder, so that no pretrained model is needed."""

from unittest import mock

import numpy as np

from hopgraph.search.index.launch import build_index
from hopgraph.search.index.lookup import Index
from hopgraph.search.index.passages import file_document

EMBEDDED = []  # the texts embedded in this process since the last `build`


class Lengths:
    """An embedder whose vector for a text is (its length, 1)."""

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
