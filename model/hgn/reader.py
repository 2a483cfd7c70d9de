"""Stage 2, the reader: start, end given start, and yes or no (eq. 2 and 3).

Shapes: b example, l token, d width.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .passage import NOT_YES_NO, PassageBatch
from .selector import perceptron
from .settings import ReaderSettings

MAX_ANSWER_TOKENS = 30
_PAIR_WIDTH = 64
_IMPOSSIBLE = -1e4  # a log-probability; -inf would make gradients NaN


class Reader(nn.Module):
    def __init__(self, settings: ReaderSettings, model: Any, has_token_types: bool) -> None:
        """`model` is one of transformers' for question answering, so a head trained on SQuAD is kept."""
        super().__init__()
        width = model.config.hidden_size
        self.model, self.has_token_types = model, has_token_types
        self.as_start, self.as_end = nn.Linear(width, _PAIR_WIDTH), nn.Linear(width, _PAIR_WIDTH)
        self.yes_no = perceptron(width, _PAIR_WIDTH, 2)
        nn.init.zeros_(self.as_start.weight)  # at first, the end is the pretrained head's alone
        nn.init.zeros_(self.as_start.bias)
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = settings.dropout

    def read(self, batch: PassageBatch) -> tuple[Tensor, Tensor]:
        """log P(start) + log P(end | start) as [b, l, l], and the logits of yes and no, [b, 2]."""
        types = {"token_type_ids": batch.token_type_ids} if self.has_token_types else {}
        output = self.model(
            batch.input_ids, attention_mask=batch.attention_mask, output_hidden_states=True, **types
        )
        states, blocks = output.hidden_states[-1], batch.blocks
        starts = output.start_logits.float().masked_fill(blocks < 0, _IMPOSSIBLE).log_softmax(dim=1)

        pairs = self.as_start(states) @ self.as_end(states).mT * _PAIR_WIDTH**-0.5
        is_span = (blocks[:, :, None] == blocks[:, None]).triu().tril(MAX_ANSWER_TOKENS - 1)
        ends = (
            (output.end_logits[:, None] + pairs).float().masked_fill(~is_span, _IMPOSSIBLE).log_softmax(dim=2)
        )
        return starts[:, :, None] + ends, self.yes_no(states[:, 0]).float()

    def forward(self, batch: PassageBatch) -> dict[str, Tensor]:
        """Any place where the answer stands is right. One too long to be given has no loss."""
        spans, yes_no = self.read(batch)
        likelihoods = spans.masked_fill(~batch.spans, _IMPOSSIBLE).flatten(1).logsumexp(dim=1)
        span_loss = -(likelihoods * (likelihoods > _IMPOSSIBLE / 2)).mean()
        yes_no_loss = F.cross_entropy(yes_no, batch.yes_no, ignore_index=NOT_YES_NO, reduction="none").mean()
        return {"loss": span_loss + yes_no_loss, "span": span_loss, "yes_no": yes_no_loss}  # eq. 2


def best_spans(spans: Tensor) -> list[tuple[int, int]]:
    starts, ends = torch.unravel_index(spans.flatten(1).argmax(dim=1), spans.shape[1:])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
