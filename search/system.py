"""The pretrained models of the search, loaded once. The reader loads only when it is first needed."""

from collections.abc import Collection, Sequence
from functools import cached_property

from ..model.prompts import Prompt, Reader, SpanAnswer
from .chain import ChainSearch
from .index.edges import EDGE_KINDS
from .index.lookup import Index
from .rankers import CrossEncoder, Embedder
from .reader import QuantizedReader


class SearchSystem:
    def __init__(self, device: str = "auto", reader: str | None = None, **embedder: str) -> None:
        """`embedder` has the name and the revision that an index was made with."""
        self.embedder, self.cross_encoder = Embedder(device, **embedder), CrossEncoder(device)
        self.reader_name, self.device = reader, device

    @cached_property
    def reader(self) -> Reader:
        if not self.reader_name:
            return QuantizedReader(self.device)
        from ..model.devices import choose_device  # imported late, since they load torch and transformers
        from ..model.readers import load_reader

        return load_reader(self.reader_name, choose_device(self.device))

    def read(self, prompts: Sequence[Prompt]) -> list[SpanAnswer]:
        return self.reader.read(prompts)

    def over(self, index: Index, edges: Collection[str] = EDGE_KINDS) -> ChainSearch:
        """A search of `index` that follows the given kinds of edge."""
        return ChainSearch(index, self.embedder, self.cross_encoder, edges)
