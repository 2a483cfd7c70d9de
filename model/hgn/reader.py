"""The reader: which weights it trains (section 4), and its heads (eq. 2 and 3).

Shapes: b example, l token, s sentence that is read, d width.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...errors import UserError
from ..spans import span_mask
from .confidence import Confidence
from .passage import NOT_YES_NO, PassageBatch
from .selector import perceptron
from .settings import ReaderSettings

UNFROZEN_BY = 0.15  # the share of the run after which gradual unfreezing has released every layer
MAX_ANSWER_TOKENS = 30
_PAIR_WIDTH = 64
_FACT_WEIGHT = 2  # of the supporting-fact loss
_IMPOSSIBLE = -1e4  # a log-probability; -inf would make gradients NaN


class Adapter(nn.Module):
    """Dense, ReLU, dense, added to a feed-forward network's output. At first it adds nothing."""

    def __init__(self, dense: nn.Linear, width: int) -> None:
        super().__init__()
        self.dense = dense
        self.down, self.up = nn.Linear(dense.out_features, width), nn.Linear(width, dense.out_features)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, states: Tensor) -> Tensor:
        states = self.dense(states)
        return states + self.up(self.down(states).relu())


class FineTuning:
    """Applies a fine-tuning strategy to `encoder`, in place: freezes its weights, and may add adapters."""

    def __init__(self, encoder: Any, settings: ReaderSettings) -> None:
        self.pretrained: list[nn.Parameter] = list(encoder.parameters())
        self.top_down: list[nn.Module] = []  # the layers to unfreeze, last first
        encoder.requires_grad_(settings.strategy == "full")
        if settings.strategy == "unfreeze":
            layers = _layers(encoder, settings)
            if settings.layers > len(layers):
                raise UserError(
                    f"{settings.encoder} has {len(layers)} layers. Lower the setting reader.layers."
                )
            self.top_down = layers[::-1][: settings.layers]
        elif settings.strategy == "adapters":
            for layer in _layers(encoder, settings):
                # A Transformer block's last linear layer ends its feed-forward network.
                name, dense = [pair for pair in layer.named_modules() if isinstance(pair[1], nn.Linear)][-1]
                layer.set_submodule(name, Adapter(dense, settings.adapter_width))

    def unfreeze(self, progress: float) -> None:
        """Unfreeze layers from the top as `progress` goes from 0 to 1. At first only the heads train."""
        for number, layer in enumerate(self.top_down, start=1):
            layer.requires_grad_(progress >= UNFROZEN_BY * number / len(self.top_down))


def _layers(encoder: Any, settings: ReaderSettings) -> list[Any]:
    for module in encoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return list(module)
    raise UserError(
        f"{settings.encoder} has no stack of separate layers. Use --reader-strategy head or full."
    )


class ReaderLogits(NamedTuple):
    spans: Tensor  # [b, l, l]: log P(start) + log P(end | start)
    yes_no: Tensor  # [b, 2]
    facts: Tensor  # [b, s]; 0 for a truncated sentence, and all 0 without `reader.verifies`
    no_answer: Tensor  # [b]


class SpanReader(nn.Module):
    threshold: Tensor  # the probability above which a sentence is a supporting fact
    declines_above: Tensor  # the log odds of "no answer" above which the run declines

    def __init__(self, settings: ReaderSettings, model: Any, has_token_types: bool) -> None:
        """`model` is a transformers question-answering model, so a span head trained on SQuAD is kept."""
        super().__init__()
        width = model.config.hidden_size
        self.model, self.has_token_types = model, has_token_types
        self.as_start, self.as_end = nn.Linear(width, _PAIR_WIDTH), nn.Linear(width, _PAIR_WIDTH)
        self.yes_no = perceptron(width, _PAIR_WIDTH, 2)
        self.fact = perceptron(width, _PAIR_WIDTH, 1) if settings.verifies else None
        # These three are fitted on the dev questions, and saved with the checkpoint.
        self.confidence = Confidence()
        self.register_buffer("threshold", torch.tensor(0.5), persistent=settings.verifies)
        self.register_buffer("declines_above", torch.tensor(torch.inf), persistent=settings.verifies)
        nn.init.zeros_(self.as_start.weight)  # so that the start-end score begins at 0
        nn.init.zeros_(self.as_start.bias)
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = settings.dropout

    def read(self, batch: PassageBatch) -> ReaderLogits:
        types = {"token_type_ids": batch.token_type_ids} if self.has_token_types else {}
        output = self.model(
            batch.input_ids, attention_mask=batch.attention_mask, output_hidden_states=True, **types
        )
        states, blocks = output.hidden_states[-1], batch.blocks
        starts = output.start_logits.float().masked_fill(blocks < 0, _IMPOSSIBLE)
        # A model trained on SQuAD 2.0 points at the first token when there is no answer.
        no_answer = output.start_logits[:, 0].float() - starts.logsumexp(dim=1)

        pairs = self.as_start(states) @ self.as_end(states).mT * _PAIR_WIDTH**-0.5
        is_span = span_mask(blocks, MAX_ANSWER_TOKENS)
        ends = (
            (output.end_logits[:, None] + pairs).float().masked_fill(~is_span, _IMPOSSIBLE).log_softmax(dim=2)
        )
        facts = torch.zeros_like(batch.facts)
        if self.fact:
            in_sentence = _sentence_mask(batch).type_as(states)
            means = in_sentence @ states / in_sentence.sum(dim=2, keepdim=True).clamp(min=1)
            facts = self.fact(means)[..., 0].float() * in_sentence.any(dim=2)
        return ReaderLogits(
            starts.log_softmax(dim=1)[:, :, None] + ends, self.yes_no(states[:, 0]).float(), facts, no_answer
        )

    def forward(self, batch: PassageBatch) -> dict[str, Tensor]:
        """The losses. Every occurrence of the answer counts as right, and one too long adds no span loss."""
        logits, cross_entropy = self.read(batch), F.binary_cross_entropy_with_logits
        likelihoods = logits.spans.masked_fill(~batch.spans, _IMPOSSIBLE).flatten(1).logsumexp(dim=1)
        yes_no = F.cross_entropy(logits.yes_no, batch.yes_no, ignore_index=NOT_YES_NO, reduction="none")
        losses = {
            "span": _mean_where(likelihoods > _IMPOSSIBLE / 2, -likelihoods),
            "yes_no": _mean_where(batch.yes_no != NOT_YES_NO, yes_no),
        }
        if self.fact:
            facts = cross_entropy(logits.facts, batch.facts, reduction="none")
            no_answer = cross_entropy(logits.no_answer, batch.is_unanswerable.float(), reduction="none")
            losses["facts"] = _FACT_WEIGHT * _mean_where(_sentence_mask(batch).any(dim=2), facts)
            losses["no_answer"] = _mean_where(batch.yes_no == NOT_YES_NO, no_answer)
        return {"loss": torch.stack(list(losses.values())).sum(), **losses}  # eq. 2


def _sentence_mask(batch: PassageBatch) -> Tensor:
    """[b, s, l]: whether each token belongs to each sentence."""
    sentences = torch.arange(batch.facts.size(1), device=batch.token_sentences.device)
    return batch.token_sentences[:, None] == sentences[:, None]


def _mean_where(is_labelled: Tensor, losses: Tensor) -> Tensor:
    return (losses * is_labelled).sum() / is_labelled.sum().clamp(min=1)
