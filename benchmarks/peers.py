"""The models that ours are timed against: transformers' BART and PyTorch Geometric's attention layers."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..model.data.arrays import Columns, Example
from ..model.data.loader import Batcher
from ..model.gmqs.batch import WordBatcher
from ..model.gmqs.settings import Settings
from ..model.graph.rgat import Edges
from ..model.training.optimiser import Task
from ..pipeline.row import Row
from ..pipeline.shards import END, PAD, START, UNKNOWN

_IGNORED = -100  # cross-entropy's ignore_index
_PAD_MULTIPLE = 32  # when compiling, lengths are padded to a multiple of this


class BartBatch(NamedTuple):
    words: Tensor
    mask: Tensor
    labels: Tensor


class BartBatcher(Batcher):
    """Gives BART the same examples in the same batches as our model, padded to the longest."""

    def __init__(self, ours: WordBatcher) -> None:
        self.ours, self.columns, self.key = ours, ours.columns, ours.key

    def encode(self, row: Row) -> Example:
        encoded = self.ours.encode(row)
        return {
            "words": np.concatenate([encoded["question"], encoded["document"]]),
            "answer": encoded["answer"],
            "size": encoded["size"],
        }

    def fits(self, sizes: np.ndarray) -> bool:
        return self.ours.fits(sizes)

    def training_batch(self, examples: Columns, random: np.random.Generator | None = None) -> BartBatch:
        def padded(name: str, padding: int) -> Tensor:
            values, counts = examples[name]
            ids = pad_sequence(list(torch.from_numpy(values).long().split(counts.tolist())), True, padding)
            if self.ours.settings.compile:  # like our model, BART is compiled for only a few shapes
                ids = nn.functional.pad(ids, (0, -ids.size(1) % _PAD_MULTIPLE), value=padding)
            return ids.masked_fill(ids >= self.ours.vocabulary_size, UNKNOWN)

        words = padded("words", PAD)
        return BartBatch(words, words != PAD, padded("answer", _IGNORED))


class BartNetwork(nn.Module):
    def __init__(self, settings: Settings, vocabulary_size: int) -> None:
        super().__init__()
        self.bart = bart(settings, vocabulary_size)

    def forward(self, batch: BartBatch) -> dict[str, Tensor]:
        return {"loss": self.bart(batch.words, batch.mask, labels=batch.labels, use_cache=False).loss}


class BartTask(Task):
    """Trains BART through our loader and step, with the same optimiser, precision and attention kernels."""

    network: BartNetwork
    batcher: BartBatcher

    def __init__(self, settings: Settings, ours: WordBatcher, device: torch.device) -> None:
        self.settings, self.device, self.is_compiled = settings, device, settings.compile
        self.batcher, self.network = BartBatcher(ours), BartNetwork(settings, ours.vocabulary_size).to(device)

    def dev_score(self, rows: list[Row]) -> float:
        raise NotImplementedError("BART is only timed.")


def bart(settings: Settings, vocabulary_size: int) -> Any:
    from transformers import BartConfig, BartForConditionalGeneration

    config = BartConfig(
        vocab_size=vocabulary_size,
        d_model=settings.width,
        encoder_layers=settings.sentence_layers + 1,
        decoder_layers=settings.decoder_layers,
        encoder_attention_heads=settings.heads,
        decoder_attention_heads=settings.heads,
        encoder_ffn_dim=settings.feed_forward,
        decoder_ffn_dim=settings.feed_forward,
        activation_function="relu",
        dropout=settings.dropout,
        max_position_embeddings=(settings.max_sentences + 1) * settings.max_sentence_words + _PAD_MULTIPLE,
        pad_token_id=PAD,
        bos_token_id=START,
        eos_token_id=END,
        decoder_start_token_id=START,
    )
    model: Any = BartForConditionalGeneration(config)
    assert model.config._attn_implementation == "sdpa"
    return model


class GatPerRelation(nn.Module):
    """A `GATConv` for each relation, shaped as in eq. 16: heads are as wide as the node, and are averaged."""

    def __init__(self, settings: Settings, edges: Edges) -> None:
        from torch_geometric.nn import GATConv

        super().__init__()
        options = {"heads": settings.graph_heads, "concat": False, "add_self_loops": False, "bias": False}
        self.layers = nn.ModuleList(
            GATConv(settings.width, settings.width, **options) for _ in settings.relation_names
        )
        ends = torch.stack([edges.sources, edges.targets])
        self.ends = [ends[:, edges.relations == relation] for relation in range(len(self.layers))]

    def forward(self, nodes: Tensor, _edges: Edges) -> Tensor:
        by_relation = [layer(nodes, ends) for layer, ends in zip(self.layers, self.ends, strict=True)]
        return torch.stack(by_relation).sum(0).relu()


class NarrowRgatConv(nn.Module):
    """`RGATConv` with the width divided among its heads.

    Full-width heads would not fit in memory, because it copies a weight matrix for every edge.
    """

    def __init__(self, settings: Settings, edges: Edges) -> None:
        from torch_geometric.nn import RGATConv

        super().__init__()
        heads = settings.graph_heads
        self.layer = RGATConv(
            settings.width,
            settings.width // heads,
            len(settings.relation_names),
            heads=heads,
            attention_mechanism="within-relation",
        )

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        return self.layer(nodes, torch.stack([edges.sources, edges.targets]), edges.relations).relu()
