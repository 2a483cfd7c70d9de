"""A backbone's encoder under the graph, and its decoder steered by the graph's scores.

Shapes: b example, k beam, n sentence, c window, s source token, t answer step, a packed steps,
D the backbone's width, d the graph's, v vocabulary.
"""

from inspect import signature
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..encoder import FeatureEmbedding
from ..heads import Reading, Reasoner
from ..settings import Settings, Variant
from .windows import WindowBatch, WindowBatcher

_TOKENS_AT_ONCE = 8_192  # more are encoded in turns, and again in the backward pass, to bound memory
_FIRST_STEERING = 0.3


class Source(NamedTuple):
    """What the decoder attends to."""

    states: Tensor  # [b, s, D]
    bias: Tensor  # [b, 1, 1, s], added to the scores of every cross-attention


class BackboneNetwork(Reasoner):
    def __init__(self, variant: Variant, settings: Settings, backbone: Any, batcher: WindowBatcher) -> None:
        super().__init__(variant, settings)
        self.backbone, self.window, self.generates = backbone, batcher.window, variant.has_generator
        self.has_segments = "token_type_ids" in batcher.tokenizer.model_input_names
        self.projection = nn.Linear(backbone.config.hidden_size, settings.width)
        self.state_norm = nn.LayerNorm(backbone.config.hidden_size)  # backbones' states differ in scale
        self.cues = FeatureEmbedding(settings) if settings.cues else None
        self.dropout = nn.Dropout(settings.dropout)
        # All sentences score the same at first, so the untrained decoder is the backbone's own.
        self.extractor = nn.Linear(settings.width, 1)
        nn.init.zeros_(self.extractor.weight)
        nn.init.zeros_(self.extractor.bias)
        self.log_steering = None
        if self.generates:
            self.prompt = [backbone.config.decoder_start_token_id, *batcher.answer_opening]
            if settings.multi_hop != "none":
                self.log_steering = nn.Parameter(torch.tensor(_FIRST_STEERING).log())

    def train(self, mode: bool = True) -> Self:
        """On a CPU the backbone runs without dropout, whose masks are slow to draw there."""
        super().train(mode)
        self.backbone.train(mode and not self.projection.weight.is_cpu)
        return self

    def read(self, batch: WindowBatch) -> tuple[Reading, Tensor]:
        """Also gives the backbone's states of the packed windows."""
        inputs, rows = (
            (batch.tokens, batch.windows.mask, batch.segments),
            _TOKENS_AT_ONCE // batch.tokens.size(1),
        )
        if len(batch.tokens) <= rows:
            padded = self._encode(*inputs)
        else:
            turns = zip(*(tensor.split(max(1, rows)) for tensor in inputs), strict=True)
            padded = torch.cat([checkpoint(self._encode, *turn, use_reentrant=False) for turn in turns])
        states = batch.windows.pack(padded)
        words = self.projection(self.state_norm(states.index_select(0, batch.places))).float()
        if self.cues is not None:
            words = words + self.cues(batch.graph)
        words = self.dropout(words)
        return self.reason(words, batch.graph.nodes.mean(words), batch.graph), states

    def source(self, reading: Reading, states: Tensor, batch: WindowBatch) -> Source:
        """As in eq. 27, a token's attention is scaled by its sentence's score."""
        outlines, logits = batch.graph.outlines, self.sentence_logits(reading).float()
        is_frame, sentences = batch.source_sentences < 0, batch.source_sentences.clamp(min=0)
        bias = logits.new_zeros(sentences.shape)
        if self.log_steering is not None:
            leads = outlines.pad(logits - outlines.mean(logits[:, None])[outlines.rows(), 0])
            bias = self.log_steering.exp() * leads.gather(1, sentences).masked_fill(is_frame, 0)
        # Of a source longer than the window, the decoder gets the question and the best-scored sentences.
        priorities = outlines.pad(logits).gather(1, sentences).masked_fill(is_frame, torch.inf)
        priorities = priorities.masked_fill(~batch.sources.mask, -torch.inf)
        kept = priorities.argsort(dim=1, descending=True, stable=True)[:, : self.window].sort(dim=1).values
        bias = bias.masked_fill(~batch.sources.mask, -torch.inf).gather(1, kept)
        return Source(F.embedding(batch.source.gather(1, kept), states), bias[:, None, None])

    def decode(self, source: Source, tokens: Tensor, **caching: Any) -> Any:
        return self.backbone(
            encoder_outputs=(source.states,), attention_mask=source.bias, decoder_input_ids=tokens, **caching
        )

    def answer_logits(self, source: Source, batch: WindowBatch) -> Tensor:
        """[a, v], for each token of the answers, given those before it."""
        answers = batch.graph.answers
        previous = answers.pad(batch.graph.answer_words)[:, :-1]
        for token in reversed(self.prompt):
            previous = F.pad(previous, (1, 0), value=token)
        return answers.pack(self.decode(source, previous, use_cache=False).logits[:, len(self.prompt) - 1 :])

    def forward(self, batch: WindowBatch) -> dict[str, Tensor]:
        (reading, states), likelihoods = self.read(batch), None
        if self.generates:
            logits = self.answer_logits(self.source(reading, states, batch), batch)
            likelihoods = -F.cross_entropy(logits, batch.graph.answer_words, reduction="none")
        return self.losses(reading, batch.graph, likelihoods)

    def _encode(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        encoder = self.backbone.get_encoder() if self.generates else self.backbone
        extra = {"token_type_ids": segments} if self.has_segments else {}
        return encoder(input_ids=tokens, attention_mask=mask, **extra).last_hidden_state


class Stepper:
    """Next-token probabilities for `beam_search`, keeping what earlier steps computed."""

    def __init__(self, network: BackboneNetwork, source: Source, beams: int) -> None:
        self.network, self.beams = network, beams
        self.source = Source(*(tensor.repeat_interleave(beams, dim=0) for tensor in source))
        self.cache: Any = None
        # transformers renamed it between the versions that we run on.
        self.name = (
            "cache" if "cache" in signature(network.backbone.forward).parameters else "past_key_values"
        )

    def keep(self, examples: Tensor) -> None:
        beams = (examples[:, None] * self.beams + torch.arange(self.beams, device=examples.device)).flatten()
        self.source = Source(*(tensor[beams] for tensor in self.source))
        self.cache.cross_attention_cache.reorder_cache(beams)

    def __call__(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Beam i continues beam `parents[i]` with `tokens[i]`: [b × k] each, to [b × k, v]."""
        if self.cache is None:
            fed = tokens.new_tensor(self.network.prompt).expand(len(tokens), -1)
        else:
            fed = tokens[:, None]
            self.cache.self_attention_cache.reorder_cache(parents)  # an example's beams share their source
        output = self.network.decode(self.source, fed, use_cache=True, **{self.name: self.cache})
        self.cache = output[self.name]
        return output.logits[:, -1].float().softmax(dim=1)
