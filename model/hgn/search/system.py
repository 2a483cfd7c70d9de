"""The pretrained models of the search, loaded once."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch

from ....pipeline.index.tables import Index
from .answering import Answer, best_answer
from .chain import ChainSearch, Found
from .rankers import CrossEncoder, Embedder
from .readers import Reader, load_reader


class SearchSystem:
    def __init__(self, embedder: dict[str, str | None], reader: str | None, device: torch.device) -> None:
        """`embedder` has the name and the revision that an index was made with."""
        self.embedder, self.cross_encoder = Embedder(device, **embedder), CrossEncoder(device)
        self.reader_name, self.device = reader, device

    @cached_property
    def reader(self) -> Reader:
        return load_reader(self.reader_name, self.device)

    def index_of(self, rows: Iterable[dict[str, Any]]) -> Index:
        return Index.of(rows, self.embedder)

    def find(self, question: str, index: Index) -> Found:
        return ChainSearch(index, self.embedder, self.cross_encoder).search(question)

    def read(self, found: Found) -> Answer:
        return best_answer(found, self.reader)
