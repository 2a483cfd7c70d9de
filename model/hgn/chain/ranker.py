"""The ranker: a cross-encoder that reads each shortlisted paragraph after the question and the chain so far.

Its score is added to the shortlist's. The search is greedy, and ends when the best option is to stop.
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
from .shortlist import Shortlist, ShortlistTask, Steps, shortlisted

MAX_TOKENS = 192  # of the question, the chain and a candidate together
_LENGTHS = 4  # chain lengths that have their own bias; longer chains share the last
_NEW_WEIGHTS_RATE = 100  # learning-rate multiplier for the scales and biases
_SEARCHED_TOGETHER = 64  # rows
_EPSILON = 1e-6  # keeps log odds finite
_CPU_BATCH = 5  # paragraphs that a CPU reads at once


class ChainResult(NamedTuple):
    """The result of the search for one question."""

    chain: list[int]  # paragraphs, in the order of the hops
    odds: dict[int, float]  # by paragraph, the log odds that it belongs in the chain

    @classmethod
    def of(cls, hops: list[dict[int, float]]) -> "ChainResult":
        """Build the result from each option's probability at each hop.

        The order of the hops is often arbitrary. So probability that went to another paragraph of the chain
        does not count against the paragraph that was taken.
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
        """Sort `paragraphs` in the order of the hops. Those that the search did not take come last."""
        return sorted(paragraphs, key=lambda hop: self.chain.index(hop) if hop in self.chain else math.inf)


def _log_odds(probability: float) -> float:
    probability = min(max(probability, _EPSILON), 1 - _EPSILON)
    return math.log(probability / (1 - probability))


class _Hop(NamedTuple):
    """One training step of the search."""

    options: Options
    chain: list[int]  # so far
    priors: dict[int, float]  # the shortlist's log-probabilities of the options that compete


class RankerInputs(NamedTuple):
    input_ids: Tensor  # [k, l]
    token_type_ids: Tensor  # [k, l]
    attention_mask: Tensor  # [k, l]
    lengths: Tensor  # [k], the length of the chain that each paragraph would join


class RankerBatch(NamedTuple):
    inputs: RankerInputs
    read: Tensor  # [k], indexes of the options that are read, which is all but `STOP`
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
        """A batch of the hops that the shortlist would leave to the ranker, or would get wrong."""
        rows = from_json(examples["row"])
        hops = [hop for row in rows for hop in self._walk(Options(row, self.settings.follows_edges), random)]
        hops = [hop for hop in hops if len(hop.priors) > 1] or hops[:1]
        flat = [
            (step, options, chain, option)
            for step, (options, chain, scores) in enumerate(hops)
            for option in scores
        ]
        read = [index for index, (*_, option) in enumerate(flat) if option != STOP]
        steps = Steps(
            torch.tensor([step for step, *_ in flat]),
            torch.tensor([option in options.correct(chain) for _, options, chain, option in flat]),
            torch.full((len(hops),), 1 / len(rows)),
        )
        priors = torch.tensor([score for hop in hops for score in hop.priors.values()])
        return RankerBatch(
            self.tokenise([flat[index][1:] for index in read]), torch.tensor(read), priors, steps
        )

    def _walk(self, options: Options, random: np.random.Generator) -> Iterator[_Hop]:
        """The hops through the supporting paragraphs, in an order that is sampled from the shortlist."""
        chain: list[int] = []
        while len(chain) < self.settings.hops and STOP not in chain:
            ranked, right = self.shortlist.ranked(options, chain), options.correct(chain)
            best = max(right, key=ranked.__getitem__)
            yield _Hop(options, chain, shortlisted(ranked, self.settings.candidates) | {best: ranked[best]})
            chain = [*chain, max(right, key=lambda option: ranked[option] + random.gumbel())]

    def tokenise(self, hops: list[tuple[Options, list[int], int]]) -> RankerInputs:
        """Tokenise the text pair of each (options, chain, candidate)."""
        tokens = self.tokenizer(
            [options.text_pair(chain, candidate) for options, chain, candidate in hops],
            truncation=True,
            max_length=min(MAX_TOKENS, self.tokenizer.model_max_length),
            padding=True,
            return_tensors="pt",
        )
        types = tokens.get("token_type_ids", torch.zeros_like(tokens["input_ids"]))
        lengths = torch.tensor([min(len(chain), _LENGTHS - 1) for _, chain, _ in hops])
        return RankerInputs(tokens["input_ids"], types, tokens["attention_mask"], lengths)


class Ranker(nn.Module):
    def __init__(self, model: Any, has_token_types: bool, dropout: float) -> None:
        super().__init__()
        self.model, self.has_token_types = model, has_token_types
        model.get_input_embeddings().requires_grad_(False)  # few words would ever be updated
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout
        # A pretrained ranker's logits run from -11 to 11, and unscaled they would swamp the shortlist's.
        self.scale, self.prior_scale = nn.Parameter(torch.tensor(0.3)), nn.Parameter(torch.tensor(0.8))
        self.biases = nn.Parameter(torch.zeros(_LENGTHS))  # by chain length; they favour another hop

    def read(self, inputs: RankerInputs) -> Tensor:
        """[k]: the score to add to the shortlist's for each paragraph."""
        tokens = (inputs.input_ids, inputs.token_type_ids, inputs.attention_mask)
        if inputs.lengths.is_cpu:  # on a CPU, padding costs more than small batches do
            order = inputs.attention_mask.sum(dim=1).argsort(stable=True)
            parts = []
            for indexes in order.split(_CPU_BATCH):
                longest = inputs.attention_mask[indexes[-1]].sum()
                parts.append(self._logits(*(tensor[indexes, :longest] for tensor in tokens)))
            logits = torch.cat(parts)[order.argsort()]
        else:
            logits = self._logits(*tokens)
        return self.scale * logits + self.biases[inputs.lengths]

    def _logits(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        types = {"token_type_ids": token_type_ids} if self.has_token_types else {}
        return self.model(input_ids, attention_mask=attention_mask, **types).logits[:, 0].float()

    def forward(self, batch: RankerBatch) -> dict[str, Tensor]:
        scores = (self.prior_scale * batch.priors).index_add(0, batch.read, self.read(batch.inputs))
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
        has_token_types = "token_type_ids" in tokenizer.model_input_names
        self.network = Ranker(model, has_token_types, settings.dropout).to(device)
        self.adopt_shortlist()

    def adopt_shortlist(self) -> None:
        """Give the batcher a fresh copy of the shortlist. Call this when its weights have changed."""
        self.batcher.shortlist = copy.deepcopy(self.shortlist.network).cpu()

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        pretrained = [weight for weight in self.network.model.parameters() if weight.requires_grad]
        return {1: pretrained, _NEW_WEIGHTS_RATE: list(self.network.parameters(recurse=False))}

    def dev_score(self, rows: list[Row]) -> float:
        """Paragraph F1."""
        rows = [row for row in rows if row["support"]]
        pairs = zip(self.search(rows), rows, strict=True)
        return distributed.mean(
            [support_scores(found.chain, Options(row, False).correct([]))["f1"] for found, row in pairs]
        )

    def search(self, rows: Iterable[Row]) -> Iterator[ChainResult]:
        """Find each row's chain. A group of rows takes each hop together, to fill the ranker's batches."""
        self.network.eval()
        rows = iter(rows)
        while group := [
            Options(row, self.settings.follows_edges) for row in islice(rows, _SEARCHED_TOGETHER)
        ]:
            chains: list[list[int]] = [[] for _ in group]
            hops: list[list[dict[int, float]]] = [[] for _ in group]
            for length in range(self.settings.hops):
                unfinished = [index for index, chain in enumerate(chains) if len(chain) == length]
                probabilities = self._probabilities([(group[index], chains[index]) for index in unfinished])
                for index, hop in zip(unfinished, probabilities, strict=True):
                    hops[index].append(hop)
                    best = max(hop, key=hop.__getitem__)
                    if best != STOP:
                        chains[index].append(best)
            yield from map(ChainResult.of, hops)

    def _probabilities(self, unfinished: list[tuple[Options, list[int]]]) -> list[dict[int, float]]:
        """The probability of every option at the next hop of each chain.

        The ranker redistributes the probability of the shortlisted options among them. The other options
        keep the probability that the shortlist gave them.
        """
        ranked = [self.batcher.shortlist.ranked(*hop) for hop in unfinished]
        scale = self.network.prior_scale.item()
        scores = [
            {option: scale * prior for option, prior in shortlisted(priors, self.settings.candidates).items()}
            for priors in ranked
        ]
        to_read = [
            (index, option)
            for index, by_option in enumerate(scores)
            for option in by_option
            if len(by_option) > 1 and option != STOP
        ]
        if to_read:
            inputs = self.batcher.tokenise([(*unfinished[index], option) for index, option in to_read])
            with inference(), autocast(self.device, in_bf16(self.device, self.settings.precision)):
                read = self.network.read(to_device(inputs, self.device)).tolist()
            for (index, option), score in zip(to_read, read, strict=True):
                scores[index][option] += score
        hops = [{option: math.exp(prior) for option, prior in priors.items()} for priors in ranked]
        for hop, by_option in zip(hops, scores, strict=True):
            shares = softmax(list(by_option.values())) * sum(map(hop.__getitem__, by_option))
            hop.update(zip(by_option, shares.tolist(), strict=True))
        return hops
