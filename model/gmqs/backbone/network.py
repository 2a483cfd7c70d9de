"""GMQS with a pretrained backbone in place of the paper's encoder and generator.

The backbone's encoder gives token states. The graph's nodes are pooled from them, and the backbone's decoder
attends to them directly. windows.py explains windows and passages.
Shapes: g passage, s token of a passage, t answer step, a packed steps, D the backbone's width, v vocabulary.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_outputs import BaseModelOutput

from ..encoder import FeatureEmbedding
from ..heads import Reading, Reasoner
from ..settings import Settings, Variant
from .windows import NO_SENTENCE, WindowBatch, WindowBatcher

_TOKENS_AT_ONCE = 8_192  # a larger batch is encoded in chunks, with activation checkpointing, to bound memory
_DECODED_AT_ONCE = 2_048  # padded passage tokens in one call of the decoder, when training on a CPU


class Passages(NamedTuple):
    """The encoder states that the decoder attends to, one row for each passage."""

    states: Tensor  # [g, s, D]
    mask: Tensor  # [g, s], with the padding last

    def as_inputs(self, chosen: Tensor | slice) -> dict[str, Any]:
        """The `chosen` passages as keyword arguments for transformers. On a CPU, spare padding is trimmed."""
        mask = self.mask[chosen]
        longest = int(mask.sum(dim=1).max()) if mask.is_cpu else mask.size(1)
        states = BaseModelOutput(last_hidden_state=self.states[chosen, :longest])
        return {"encoder_outputs": states, "attention_mask": mask[:, :longest]}

    def by_length(self, chosen: Tensor, most_tokens: int) -> Iterator[Tensor]:
        """Splits the `chosen` indexes into groups of similar length, each within `most_tokens` padded."""
        lengths, order = self.mask[chosen].sum(dim=1).sort(descending=True, stable=True)
        start = 0
        while start < len(order):
            end = start + max(1, most_tokens // int(lengths[start]))
            yield chosen[order[start:end]]
            start = end


class BackboneNetwork(Reasoner):
    def __init__(self, variant: Variant, settings: Settings, backbone: Any, batcher: WindowBatcher) -> None:
        super().__init__(variant, settings)
        self.backbone, self.window, self.generates = backbone, batcher.window, variant.has_generator
        self.has_segments = "token_type_ids" in batcher.tokenizer.model_input_names
        self.projection = nn.Linear(backbone.config.hidden_size, settings.width)
        self.state_norm = nn.LayerNorm(backbone.config.hidden_size)  # backbones' states differ in scale
        self.cues = FeatureEmbedding(settings) if settings.cues else None
        self.dropout = nn.Dropout(settings.dropout)
        if self.generates:
            self.prompt = [backbone.config.decoder_start_token_id, *batcher.answer_opening]
        if settings.backbone_frozen:
            self._freeze(settings.backbone_frozen)

    def train(self, mode: bool = True) -> Self:
        """On a CPU the backbone runs without dropout, whose masks are slow to draw there."""
        super().train(mode)
        self.backbone.train(mode and not self.projection.weight.is_cpu)
        return self

    def read(self, batch: WindowBatch) -> tuple[Reading, Tensor]:
        """Runs the encoder and the hops. Returns their output, and the backbone's packed token states."""
        states = self._encode_windows(batch)
        words = self.projection(self.state_norm(states.index_select(0, batch.word_indexes))).float()
        if self.cues is not None:
            words = words + self.cues(batch.graph)
        words = self.dropout(words)
        return self.reason(words, batch.graph.nodes.mean(words), batch.graph), states

    def passages(self, reading: Reading, states: Tensor, batch: WindowBatch) -> Passages:
        """Gathers each passage's token states for the decoder.

        A passage that is longer than the window keeps the question and its best-scored whole sentences.
        """
        indexes, sentences, mask = batch.passage_indexes, batch.passage_sentences, batch.passages.mask
        if mask.size(1) > self.window:
            # Rank the tokens by their sentence's score, with the question first and the padding last.
            priorities = self.sentence_logits(reading).float()[sentences.clamp(min=0)]
            priorities = priorities.masked_fill(sentences == NO_SENTENCE, torch.inf)
            order = priorities.masked_fill(~mask, -torch.inf).argsort(dim=1, descending=True, stable=True)
            is_kept = mask & (order.argsort(dim=1) < self.window)
            # A sentence that the window would cut is left out, unless it is the only one.
            is_cut = (sentences == sentences.gather(1, order[:, self.window, None])) & (sentences >= 0)
            has_whole = (is_kept & ~is_cut & (sentences >= 0)).any(dim=1, keepdim=True)
            is_kept &= ~(is_cut & has_whole)
            # Move the kept tokens to the front, in the document's order.
            kept = (~is_kept).byte().argsort(dim=1, stable=True)[:, : self.window]
            indexes, mask = indexes.gather(1, kept), is_kept.gather(1, kept)
        return Passages(F.embedding(indexes, states), mask)

    def log_likelihoods(self, passages: Passages, batch: WindowBatch) -> Tensor:
        """The log-likelihood [a] of each token of the reference answers, given the tokens before it."""
        targets, is_real = batch.targets.pad(batch.graph.answer_words), batch.targets.mask
        if not is_real.is_cpu:
            return batch.targets.pack(self._decode(passages.as_inputs(slice(None)), targets))
        # A CPU pays for every padded token, and paragraphs differ greatly in length.
        likelihoods = torch.zeros(targets.shape)
        for group in passages.by_length(is_real[:, 0].nonzero()[:, 0], _DECODED_AT_ONCE):
            steps = int(is_real[group].sum(dim=1).max())
            likelihoods[group, :steps] = self._decode(passages.as_inputs(group), targets[group, :steps])
        return batch.targets.pack(likelihoods)

    def forward(self, batch: WindowBatch) -> dict[str, Tensor]:
        reading, states = self.read(batch)
        likelihoods = None
        if self.generates:
            likelihoods = self.log_likelihoods(self.passages(reading, states, batch), batch)
        return self.losses(reading, batch.graph, likelihoods)

    def _decode(self, inputs: dict[str, Any], targets: Tensor) -> Tensor:
        """Teacher forcing: the log-likelihood of each of `targets` [g, t]."""
        previous = targets[:, :-1]
        for token in reversed(self.prompt):
            previous = F.pad(previous, (1, 0), value=token)
        logits = self.backbone(**inputs, decoder_input_ids=previous, use_cache=False).logits
        logits = logits[:, len(self.prompt) - 1 :].flatten(0, 1).float()
        return -F.cross_entropy(logits, targets.flatten(), reduction="none").view_as(targets)

    def _encode_windows(self, batch: WindowBatch) -> Tensor:
        """The encoder's states for the tokens of all the windows, packed end to end."""
        mask = batch.windows.mask
        inputs = batch.tokens, mask, batch.segments
        encode: Any = self._encode
        if mask.numel() > _TOKENS_AT_ONCE:
            encode = partial(checkpoint, encode, use_reentrant=False)
        if mask.is_cpu:  # one window at a time, since a CPU gains nothing from a batch and pays for padding
            states = []
            for window, length in enumerate(mask.sum(dim=1).tolist()):
                unpadded = (tensor[window, None, :length] for tensor in inputs)
                states.append(encode(*unpadded)[0])
            return torch.cat(states)
        windows_at_once = max(1, _TOKENS_AT_ONCE // mask.size(1))
        chunks = zip(*(tensor.split(windows_at_once) for tensor in inputs), strict=True)
        return batch.windows.pack(torch.cat([encode(*chunk) for chunk in chunks]))

    def _encode(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        extra = {"token_type_ids": segments} if self.has_segments else {}
        return self._encoder()(input_ids=tokens, attention_mask=mask, **extra).last_hidden_state

    def _encoder(self) -> Any:
        return self.backbone.get_encoder() if self.generates else self.backbone

    def _freeze(self, share: float) -> None:
        """Freezes the embeddings and the lowest `share` of encoder layers, to shorten the backward pass."""
        encoder = self._encoder().requires_grad_(False)
        if self.generates:
            self.backbone.get_output_embeddings().requires_grad_(False)
        layers = next((list(module) for module in encoder.modules() if isinstance(module, nn.ModuleList)), [])
        for layer in layers[round(share * len(layers)) :]:
            layer.requires_grad_(True)
