"""The models' peers: transformers' BART and PyTorch Geometric's attention layers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..model.gmqs.features import Features
from ..model.gmqs.settings import Settings
from ..model.graph.edges import RELATIONS
from ..model.graph.rgat import Edges
from ..pipeline.shards import END, PAD, START, UNKNOWN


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
        pad_token_id=PAD,
        bos_token_id=START,
        eos_token_id=END,
        decoder_start_token_id=START,
    )
    model: Any = BartForConditionalGeneration(config)
    assert model.config._attn_implementation == "sdpa"
    return model


def bart_batch(examples: list[Features], vocabulary_size: int, device: torch.device) -> dict[str, Tensor]:
    """The same truncated text as ours, padded to the longest."""

    def padded(sequences: list, padding: int) -> Tensor:
        tensors = [torch.from_numpy(sequence).long() for sequence in sequences]
        ids = pad_sequence(tensors, batch_first=True, padding_value=padding)
        return ids.masked_fill(ids >= vocabulary_size, UNKNOWN).to(device)

    words = padded([example.words for example in examples], PAD)
    labels = padded([example.answer for example in examples], -100)
    return {"input_ids": words, "attention_mask": words != PAD, "labels": labels}


class GatPerRelation(nn.Module):
    """The same parameters and shapes as eq. 16: each head is as wide as the node, and heads are averaged."""

    def __init__(self, settings: Settings, edges: Edges) -> None:
        from torch_geometric.nn import GATConv

        super().__init__()
        options = {"heads": settings.graph_heads, "concat": False, "add_self_loops": False, "bias": False}
        self.layers = nn.ModuleList(GATConv(settings.width, settings.width, **options) for _ in RELATIONS)
        ends = torch.stack([edges.sources, edges.targets])
        self.ends = [ends[:, edges.relations == relation] for relation in range(len(RELATIONS))]

    def forward(self, nodes: Tensor, _edges: Edges) -> Tensor:
        return (
            torch.stack([layer(nodes, e) for layer, e in zip(self.layers, self.ends, strict=True)])
            .sum(0)
            .relu()
        )


class NarrowRgatConv(nn.Module):
    """`RGATConv` copies a matrix for every edge. Its heads share the width, to fit in memory."""

    def __init__(self, settings: Settings, edges: Edges) -> None:
        from torch_geometric.nn import RGATConv

        super().__init__()
        heads = settings.graph_heads
        self.layer = RGATConv(
            settings.width,
            settings.width // heads,
            len(RELATIONS),
            heads=heads,
            attention_mechanism="within-relation",
        )

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        return self.layer(nodes, torch.stack([edges.sources, edges.targets]), edges.relations).relu()
