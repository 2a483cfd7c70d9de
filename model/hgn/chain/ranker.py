"""The ranker: a cross-encoder that reads each shortlisted paragraph after the question and the chain so far.

Its score is added to the shortlist's, and the best option is taken, until that is to stop.
Shapes: o option, k paragraph that is read, l token.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from scipy.special import softmax
from torch import Tensor, nn

from ....pipeline.row import Row
from ...data.arrays import Columns, Example, as_json, from_json
from ...data.loader import Batcher
from ...devices import autocast, in_bf16, inference, to_device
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
_LEAST_DOUBT = 1e-6
_CPU_BATCH = 5  # paragraphs of like length


class Found(NamedTuple):
    chain: list[int]  # paragraphs, in the order of the hops
    odds: dict[int, float]  # of every paragraph that was an option, the log odds that it belongs in the chain

    @classmethod
    def of(cls, hops: list[dict[int, float]]) -> "Found":
        """From each option's probability at each hop.

        The order of the hops is often a toss-up, so a paragraph that is taken later is no rival.
        """
        taken = [max(hop, key=hop.__getitem__) for hop in hops]
        chain, odds = [option for option in taken if option != STOP], dict[int, float]()
        for best, hop in zip(taken, hops, strict=True):
            others = {option: hop[option] for option in hop if option != best and option not in chain}
            odds[best] = -_log_odds(sum(others.values()))
            odds |= {option: max(_log_odds(p), odds.get(option, -math.inf)) for option, p in others.items()}
        odds.pop(STOP, None)
        return cls(chain, odds)

    def with_rivals(self, paragraphs: list[int], count: int) -> list[int]:
        """`paragraphs`, and the likeliest `count` others."""
        others = sorted(self.odds.keys() - {*paragraphs}, key=lambda other: (-self.odds[other], other))
        return paragraphs + others[:count]

    def in_order(self, paragraphs: list[int]) -> list[int]:
        """Those that the search did not take come last."""
        return sorted(paragraphs, key=lambda hop: self.chain.index(hop) if hop in self.chain else math.inf)


def _log_odds(probability: float) -> float:
    probability = min(max(probability, _LEAST_DOUBT), 1 - _LEAST_DOUBT)
    return math.log(probability / (1 - probability))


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
            [support_scores(found.chain, Options(row, False).right([]))["f1"] for found, row in pairs]
        )

    def search(self, rows: Iterable[Row]) -> Iterator[Found]:
        self.network.eval()
        rows = iter(rows)
        while group := [
            Options(row, self.settings.follows_edges) for row in islice(rows, _SEARCHED_TOGETHER)
        ]:
            chains: list[list[int]] = [[] for _ in group]
            hops: list[list[dict[int, float]]] = [[] for _ in group]
            for length in range(self.settings.hops):
                going = [index for index, chain in enumerate(chains) if len(chain) == length]
                weighed = self._probabilities([(group[index], chains[index]) for index in going])
                for index, hop in zip(going, weighed, strict=True):
                    hops[index].append(hop)
                    if (best := max(hop, key=hop.__getitem__)) != STOP:
                        chains[index].append(best)
            yield from map(Found.of, hops)

    def _probabilities(self, going: list[tuple[Options, list[int]]]) -> list[dict[int, float]]:
        """Of every option. The ranker shares out anew what the shortlist gave to those that it reads."""
        ranked = [self.batcher.shortlist.ranked(*hop) for hop in going]
        scale = self.network.prior_scale.item()
        scores = [
            {option: scale * prior for option, prior in likely(priors, self.settings.candidates).items()}
            for priors in ranked
        ]
        doubts = [
            (index, option)
            for index, by_option in enumerate(scores)
            for option in by_option
            if len(by_option) > 1 and option != STOP
        ]
        if doubts:
            readings = self.batcher.readings([(*going[index], option) for index, option in doubts])
            with inference(), autocast(self.device, in_bf16(self.device, self.settings.precision)):
                read = self.network.read(to_device(readings, self.device)).tolist()
            for (index, option), score in zip(doubts, read, strict=True):
                scores[index][option] += score
        hops = [{option: math.exp(prior) for option, prior in priors.items()} for priors in ranked]
        for hop, by_option in zip(hops, scores, strict=True):
            shares = softmax(list(by_option.values())) * sum(map(hop.__getitem__, by_option))
            hop.update(zip(by_option, shares.tolist(), strict=True))
        return hops
