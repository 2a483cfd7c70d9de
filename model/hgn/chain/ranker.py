"""The ranker: a cross-encoder that reads each shortlisted paragraph after the question and the chain so far.

Its score is added to the shortlist's, and the best option is taken, until that is to stop.
Shapes: o option, k paragraph that is read, l token.
"""

import copy
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from ....pipeline.row import Row
from ...data.arrays import Columns, Example, as_json, from_json
from ...data.loader import Batcher
from ...devices import inference, to_device
from ...pretrained import load_config, load_model, load_tokenizer, loading
from ...scoring.hotpotqa import support_scores
from ...training import distributed
from ...training.optimiser import Task
from ..settings import RankerSettings
from .options import COLUMNS, STOP, Options
from .shortlist import Shortlist, ShortlistTask, Steps, likely

MAX_TOKENS = 192  # of the question, the chain and a candidate together
_LENGTHS = 4  # of chains, that have a bias each
_NEW_WEIGHTS_RATE = 100
_SEARCHED_TOGETHER = 64  # rows
_CPU_BATCH = 5  # paragraphs of like length


class Readings(NamedTuple):
    input_ids: Tensor  # [k, l]
    token_type_ids: Tensor  # [k, l]
    attention_mask: Tensor  # [k, l]
    lengths: Tensor  # [k], of the chain that each would join


class RankerBatch(NamedTuple):
    readings: Readings
    read: Tensor  # [k], as indexes of options
    priors: Tensor  # [o], the shortlist's scores
    steps: Steps


class RankerBatcher(Batcher):
    columns, key = COLUMNS, None
    shortlist: Shortlist  # a copy on the CPU, once it is trained

    def __init__(self, settings: RankerSettings, tokenizer: Any) -> None:
        self.settings, self.tokenizer = settings, tokenizer

    def encode(self, row: Row) -> Example:
        return {"row": as_json(row), "size": np.array([[len(row["question"])]])}

    def training_batch(self, examples: Columns, random: np.random.Generator) -> RankerBatch:
        """The hops that the shortlist would leave to the ranker, or would get wrong."""
        rows = from_json(examples["row"])
        hops = [hop for row in rows for hop in self._walk(Options(row, self.settings.follows_edges), random)]
        hops = [hop for hop in hops if len(hop[2]) > 1] or hops[:1]
        flat = [
            (step, options, chain, option)
            for step, (options, chain, scores) in enumerate(hops)
            for option in scores
        ]
        read = [index for index, (*_, option) in enumerate(flat) if option != STOP]
        steps = Steps(
            torch.tensor([step for step, *_ in flat]),
            torch.tensor([option in options.right(chain) for _, options, chain, option in flat]),
            torch.full((len(hops),), 1 / len(rows)),
        )
        priors = torch.tensor([score for *_, scores in hops for score in scores.values()])
        return RankerBatch(
            self.readings([flat[index][1:] for index in read]), torch.tensor(read), priors, steps
        )

    def _walk(
        self, options: Options, random: np.random.Generator
    ) -> Iterator[tuple[Options, list[int], dict[int, float]]]:
        """Through the supporting paragraphs, in an order that the search might take."""
        chain: list[int] = []
        while len(chain) < self.settings.hops and STOP not in chain:
            ranked, right = self.shortlist.ranked(options, chain), options.right(chain)
            best = max(right, key=ranked.__getitem__)
            yield options, chain, likely(ranked, self.settings.candidates) | {best: ranked[best]}
            chain = [*chain, max(right, key=lambda option: ranked[option] + random.gumbel())]

    def readings(self, hops: list[tuple[Options, list[int], int]]) -> Readings:
        """Each of `hops` has a chain and a candidate."""
        tokens = self.tokenizer(
            [options.pair(chain, candidate) for options, chain, candidate in hops],
            truncation=True,
            max_length=min(MAX_TOKENS, self.tokenizer.model_max_length),
            padding=True,
            return_tensors="pt",
        )
        types = tokens.get("token_type_ids", torch.zeros_like(tokens["input_ids"]))
        lengths = torch.tensor([min(len(chain), _LENGTHS - 1) for _, chain, _ in hops])
        return Readings(tokens["input_ids"], types, tokens["attention_mask"], lengths)


class Ranker(nn.Module):
    def __init__(self, model: Any, has_token_types: bool, dropout: float) -> None:
        super().__init__()
        self.model, self.has_token_types = model, has_token_types
        model.get_input_embeddings().requires_grad_(False)  # few words would ever be updated
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout
        # A pretrained ranker's logits run from -11 to 11, and would drown the shortlist's.
        self.scale, self.prior_scale = nn.Parameter(torch.tensor(0.3)), nn.Parameter(torch.tensor(0.8))
        self.biases = nn.Parameter(torch.zeros(_LENGTHS))  # against stopping

    def read(self, readings: Readings) -> Tensor:
        if readings.lengths.is_cpu:  # there, padding costs more than small batches do
            order = readings.attention_mask.sum(dim=1).argsort(stable=True)
            parts = [
                (places, readings.attention_mask[places[-1]].sum()) for places in order.split(_CPU_BATCH)
            ]
            logits = torch.cat(
                [self._logits(*(ids[places, :width] for ids in readings[:3])) for places, width in parts]
            )
            logits = logits[order.argsort()]
        else:
            logits = self._logits(*readings[:3])
        return self.scale * logits + self.biases[readings.lengths]

    def _logits(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        types = {"token_type_ids": token_type_ids} if self.has_token_types else {}
        return self.model(input_ids, attention_mask=attention_mask, **types).logits[:, 0].float()

    def forward(self, batch: RankerBatch) -> dict[str, Tensor]:
        scores = (self.prior_scale * batch.priors).index_add(0, batch.read, self.read(batch.readings))
        return {"loss": batch.steps.loss(scores)}


class RankerTask(Task):
    settings: RankerSettings
    network: Ranker
    batcher: RankerBatcher

    def __init__(
        self, settings: RankerSettings, device: torch.device, encoder: str, revision: str | None
    ) -> None:
        self.settings, self.device, self.shortlist = settings, device, ShortlistTask(settings, device)
        with loading(encoder):
            config = load_config(encoder, revision)
            config.num_labels = 1
            kind = transformers.AutoModelForSequenceClassification
            model = load_model(kind, config, encoder, revision, ignore_mismatched_sizes=True)
            tokenizer = load_tokenizer(encoder, revision)
        self.batcher = RankerBatcher(settings, tokenizer)
        self.network = Ranker(model, "token_type_ids" in tokenizer.model_input_names, settings.dropout).to(
            device
        )
        self.adopt_shortlist()

    def adopt_shortlist(self) -> None:
        """Call this when the shortlist's weights have changed."""
        self.batcher.shortlist = copy.deepcopy(self.shortlist.network).cpu()

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        pretrained = [weight for weight in self.network.model.parameters() if weight.requires_grad]
        return {1: pretrained, _NEW_WEIGHTS_RATE: list(self.network.parameters(recurse=False))}

    def dev_score(self, rows: list[Row]) -> float:
        """Paragraph F1."""
        rows = [row for row in rows if row["support"]]
        pairs = zip(self.search(rows), rows, strict=True)
        return distributed.mean(
            [support_scores(chain, Options(row, False).right([]))["f1"] for chain, row in pairs]
        )

    def search(self, rows: Iterable[Row]) -> Iterator[list[int]]:
        """Each row's chain of paragraphs."""
        self.network.eval()
        rows = iter(rows)
        while group := [
            Options(row, self.settings.follows_edges) for row in islice(rows, _SEARCHED_TOGETHER)
        ]:
            chains: list[list[int]] = [[] for _ in group]
            for length in range(self.settings.hops):
                going = [
                    (options, chain)
                    for options, chain in zip(group, chains, strict=True)
                    if len(chain) == length
                ]
                for (_, chain), scores in zip(going, self._scores(going), strict=True):
                    if (best := max(scores, key=scores.__getitem__)) != STOP:
                        chain.append(best)
            yield from chains

    def _scores(self, going: list[tuple[Options, list[int]]]) -> list[dict[int, float]]:
        scale = self.network.prior_scale.item()
        priors = [likely(self.batcher.shortlist.ranked(*hop), self.settings.candidates) for hop in going]
        scores = [{option: scale * prior for option, prior in by_option.items()} for by_option in priors]
        doubts = [
            (index, option)
            for index, by_option in enumerate(scores)
            for option in by_option
            if len(by_option) > 1 and option != STOP
        ]
        if doubts:
            readings = self.batcher.readings([(*going[index], option) for index, option in doubts])
            with inference():
                read = self.network.read(to_device(readings, self.device)).tolist()
            for (index, option), score in zip(doubts, read, strict=True):
                scores[index][option] += score
        return scores
