"""A backbone's encoder under the graph, and its decoder steered by the graph's scores.

Shapes: b example, n sentence, c window, s source token, t answer step, a packed steps,
h head, D the backbone's width, d the graph's, v vocabulary.
"""

from functools import partial
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ...decoding.detokenise import SENTENCE_ENDS
from ..encoder import FeatureEmbedding
from ..heads import Reading, Reasoner
from ..settings import Settings, Variant
from .windows import WindowBatch, WindowBatcher

_TOKENS_AT_ONCE = 8_192  # more are encoded in turns, and again in the backward pass, to bound memory
_FIRST_STEERING = 0.3
_REACH = 2  # paragraphs back and ahead that are told apart
_MOST_LEFT = 3
NO_PARAGRAPH = -1  # of the question and the special tokens


class EncodedSource(NamedTuple):
    """What the decoder attends to."""

    states: Tensor  # [b, s, D]
    bias: Tensor  # [b, 1, 1, s], added to the scores of every cross-attention
    paragraphs: Tensor  # [b, s], of each token


class CoverageBias(nn.Module):
    """Paragraph coverage (--guide): the answer's kth sentence is led to the kth paragraph.

    Not in the paper. The lead starts at zero, and stays small where answers do not follow the paragraphs.
    `written` [b, t] is the number of sentences that the answer has ended, and `paragraphs` is [b, s].
    """

    ends_sentence: Tensor  # [v]

    def __init__(self, heads: int, pieces: list[str]) -> None:
        """`pieces` has the text of each token."""
        super().__init__()
        ends_sentence = torch.tensor([piece.endswith(SENTENCE_ENDS) for piece in pieces])
        self.register_buffer("ends_sentence", ends_sentence, persistent=False)
        self.by_offset = nn.Parameter(torch.zeros(2 * _REACH + 1, heads))
        self.by_paragraphs_left = nn.Parameter(torch.zeros(_MOST_LEFT + 1))

    def attention(self, written: Tensor, paragraphs: Tensor) -> Tensor:
        """[b, h, t, s], by each token's distance in paragraphs from the current one."""
        offsets = (paragraphs[:, None] - written[..., None]).clamp(-_REACH, _REACH) + _REACH
        bias = F.embedding(offsets, self.by_offset) * (paragraphs != NO_PARAGRAPH)[:, None, :, None]
        return bias.permute(0, 3, 1, 2)

    def ending(self, written: Tensor, paragraphs: Tensor) -> Tensor:
        """[b, t], for the logit of the end token."""
        left = paragraphs.amax(dim=1, keepdim=True) + 1 - written
        return self.by_paragraphs_left[left.clamp(0, _MOST_LEFT)]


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
        self.log_steering, self.coverage = None, None
        if self.generates:
            self.end = batcher.tokenizer.eos_token_id
            self.prompt = [backbone.config.decoder_start_token_id, *batcher.answer_opening]
            if settings.multi_hop != "none":
                self.log_steering = nn.Parameter(torch.tensor(_FIRST_STEERING).log())
            if settings.guide:
                config = backbone.config
                heads = getattr(config, "decoder_attention_heads", config.num_attention_heads)
                self.coverage = CoverageBias(heads, batcher.piece_texts(config.vocab_size))
        if settings.backbone_frozen:
            self._freeze(settings.backbone_frozen)

    def train(self, mode: bool = True) -> Self:
        """On a CPU the backbone runs without dropout, whose masks are slow to draw there."""
        super().train(mode)
        self.backbone.train(mode and not self.projection.weight.is_cpu)
        return self

    def read(self, batch: WindowBatch) -> tuple[Reading, Tensor]:
        """Also gives the backbone's states of the packed windows."""
        states = self._encode_windows(batch)
        words = self.projection(self.state_norm(states.index_select(0, batch.places))).float()
        if self.cues is not None:
            words = words + self.cues(batch.graph)
        words = self.dropout(words)
        return self.reason(words, batch.graph.nodes.mean(words), batch.graph), states

    def source(self, reading: Reading, states: Tensor, batch: WindowBatch) -> EncodedSource:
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
        paragraphs = outlines.pad(batch.graph.paragraphs).gather(1, sentences)
        paragraphs = paragraphs.masked_fill(is_frame | ~batch.sources.mask, NO_PARAGRAPH).gather(1, kept)
        return EncodedSource(
            F.embedding(batch.source.gather(1, kept), states), bias[:, None, None], paragraphs
        )

    def ends_sentence(self, tokens: Tensor) -> Tensor:
        """As far as paragraph coverage needs to know."""
        return self.coverage.ends_sentence[tokens] if self.coverage else torch.zeros_like(tokens)

    def decode(self, source: EncodedSource, tokens: Tensor, written: Tensor, **caching: Any) -> Any:
        """`written` [b, t] is the number of sentences that the answer has ended, with each token."""
        bias = source.bias
        if self.coverage:
            bias = bias + self.coverage.attention(written, source.paragraphs)
        output = self.backbone(
            encoder_outputs=(source.states,), attention_mask=bias, decoder_input_ids=tokens, **caching
        )
        if self.coverage:
            ending = self.coverage.ending(written, source.paragraphs).view_as(tokens)
            output.logits[..., self.end] += ending * self.ends_sentence(tokens)
        return output

    def answer_logits(self, source: EncodedSource, batch: WindowBatch) -> Tensor:
        """[a, v], for each token of the answers, given those before it."""
        answers = batch.graph.answers
        previous = answers.pad(batch.graph.answer_words)[:, :-1]
        for token in reversed(self.prompt):
            previous = F.pad(previous, (1, 0), value=token)
        output = self.decode(source, previous, self.ends_sentence(previous).cumsum(dim=1), use_cache=False)
        return answers.pack(output.logits[:, len(self.prompt) - 1 :])

    def forward(self, batch: WindowBatch) -> dict[str, Tensor]:
        (reading, states), likelihoods = self.read(batch), None
        if self.generates:
            logits = self.answer_logits(self.source(reading, states, batch), batch)
            likelihoods = -F.cross_entropy(logits, batch.graph.answer_words, reduction="none")
        return self.losses(reading, batch.graph, likelihoods)

    def _encode_windows(self, batch: WindowBatch) -> Tensor:
        """Packed. A CPU reads each window alone, since it gains nothing by a batch and pays for padding."""
        inputs, mask = (batch.tokens, batch.windows.mask, batch.segments), batch.windows.mask
        encode: Any = self._encode
        if mask.numel() > _TOKENS_AT_ONCE:
            encode = partial(checkpoint, encode, use_reentrant=False)
        if mask.is_cpu:
            lengths = enumerate(mask.sum(dim=1).tolist())
            return torch.cat(
                [encode(*(tensor[window, None, :end] for tensor in inputs))[0] for window, end in lengths]
            )
        turns = zip(
            *(tensor.split(max(1, _TOKENS_AT_ONCE // mask.size(1))) for tensor in inputs), strict=True
        )
        return batch.windows.pack(torch.cat([encode(*turn) for turn in turns]))

    def _encode(self, tokens: Tensor, mask: Tensor, segments: Tensor) -> Tensor:
        extra = {"token_type_ids": segments} if self.has_segments else {}
        return self._encoder()(input_ids=tokens, attention_mask=mask, **extra).last_hidden_state

    def _encoder(self) -> Any:
        return self.backbone.get_encoder() if self.generates else self.backbone

    def _freeze(self, share: float) -> None:
        """The token tables and the encoder's lower layers, so that the backward pass ends above them."""
        encoder = self._encoder().requires_grad_(False)
        if self.generates:
            self.backbone.get_output_embeddings().requires_grad_(False)
        layers = next((list(module) for module in encoder.modules() if isinstance(module, nn.ModuleList)), [])
        for layer in layers[round(share * len(layers)) :]:
            layer.requires_grad_(True)
