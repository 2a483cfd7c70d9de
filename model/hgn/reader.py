"""Stage 2, the reader: which weights it trains (section 4), its heads (eq. 2 and 3), and its answers.

Shapes: b example, l token, d width.
"""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from ...errors import UserError
from ...pipeline.shards import YES_NO, Row
from ..devices import inference, to_device
from ..pretrained import load_model, load_tokenizer, loading
from ..scoring.hotpotqa import answer_scores
from ..training import distributed
from ..training.optimiser import Task
from .passage import NOT_YES_NO, PassageBatch, PassageBatcher
from .selector import Selection, SelectorTask, perceptron
from .settings import ReaderSettings

UNFROZEN_BY = 0.15  # the share of the run after which gradual unfreezing has released every layer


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
    """Changes `encoder` in place."""

    def __init__(self, encoder: Any, settings: ReaderSettings) -> None:
        self.pretrained: list[nn.Parameter] = list(encoder.parameters())
        self.top_down: list[nn.Module] = []
        encoder.requires_grad_(settings.strategy == "full")
        if settings.strategy == "unfreeze":
            layers = _layers(encoder, settings)
            if settings.layers > len(layers):
                raise UserError(f"{settings.encoder} has {len(layers)} layers. Lower --reader-layers.")
            self.top_down = layers[::-1][: settings.layers]
        elif settings.strategy == "adapters":
            for layer in _layers(encoder, settings):
                # A Transformer block's last linear layer ends its feed-forward network.
                name, dense = [pair for pair in layer.named_modules() if isinstance(pair[1], nn.Linear)][-1]
                layer.set_submodule(name, Adapter(dense, settings.adapter_width))

    def unfreeze(self, progress: float) -> None:
        """The head trains alone at first, and then the layers join it from the top."""
        for number, layer in enumerate(self.top_down, start=1):
            layer.requires_grad_(progress >= UNFROZEN_BY * number / len(self.top_down))


def _layers(encoder: Any, settings: ReaderSettings) -> list[Any]:
    for module in encoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return list(module)
    raise UserError(
        f"{settings.encoder} has no stack of separate layers. Use --reader-strategy head or full."
    )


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


NEW_WEIGHTS_RATE = 20  # heads and adapters have everything to learn, so their learning rate is this multiple


class ReaderTask(Task):
    settings: ReaderSettings
    network: Reader
    batcher: PassageBatcher
    has_unused_weights = True  # layers that are still frozen

    def __init__(self, settings: ReaderSettings, selector: SelectorTask, saved: Path | None = None) -> None:
        """With `saved`, which `save_pretrained_layout` wrote, the weights are left for the caller to load."""
        self.settings, self.selector, self.device = settings, selector, selector.device
        kind, name = transformers.AutoModelForQuestionAnswering, str(saved or settings.encoder)
        with loading(name):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            config.num_labels = 2  # start and end, whatever the checkpoint classified
            model, tokenizer = load_model(kind, config, None if saved else name), load_tokenizer(name)
        self.fine_tuning = FineTuning(model.base_model, settings)
        self.batcher = PassageBatcher(settings, tokenizer)
        self.network = Reader(settings, model, "token_type_ids" in tokenizer.model_input_names).to(
            self.device
        )

    def save_pretrained_layout(self, folder: Path) -> None:
        """All but the weights, so that the run does not need the pretrained model again."""
        self.network.model.config.save_pretrained(folder)
        self.batcher.tokenizer.save_pretrained(folder)

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        pretrained = self.fine_tuning.pretrained
        known = set(pretrained)
        return {1: pretrained, NEW_WEIGHTS_RATE: [p for p in self.network.parameters() if p not in known]}

    def before_step(self, progress: float) -> None:
        self.fine_tuning.unfreeze(progress)

    def dev_score(self, rows: list[Row]) -> float:
        """Answer F1, from the selector's sentences."""
        answers = self.answer(rows, list(self.selector.select(rows)))
        pairs = zip(rows, answers, strict=True)
        return distributed.mean(
            [answer_scores(answer, " ".join(row["answer"]))["f1"] for row, answer in pairs]
        )

    def answer(self, rows: list[Row], selections: list[Selection]) -> list[str]:
        self.network.eval()
        passages = [
            self.batcher.for_answering(row, selection.top(self.settings.sentences))
            for row, selection in zip(rows, selections, strict=True)
        ]
        order = sorted(range(len(rows)), key=lambda index: len(passages[index].offsets))
        answers = [""] * len(rows)
        for start in range(0, len(order), self.settings.batch_size):
            chosen = order[start : start + self.settings.batch_size]
            batch = to_device(self.batcher.collate([passages[index] for index in chosen]), self.device)
            with inference(self.device):
                spans, yes_no = self.network.read(batch)
            for index, (first, last), choice in zip(
                chosen, best_spans(spans), yes_no.argmax(dim=1).tolist(), strict=True
            ):
                text, offsets = passages[index].text, passages[index].offsets
                span = text[offsets[first, 0] : offsets[last, 1]].strip()
                answers[index] = YES_NO[choice] if selections[index].is_yes_no else span
        return answers
