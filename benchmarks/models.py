"""Training, search and RGAT at the paper's sizes, against their peers. Needs no Beam, spaCy or gensim."""

import importlib.util
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from ..model.devices import best_device, has_bf16, to_device
from ..model.gmqs.batch import collate
from ..model.gmqs.features import Features
from ..model.gmqs.settings import Settings, paper
from ..model.gmqs.task import GmqsBatcher, GmqsSystem
from ..model.graph.edges import RELATIONS
from ..model.graph.rgat import RGAT
from ..model.training.optimiser import MAX_GRADIENT_NORM, Optimiser
from ..model.training.run import read_log
from ..pipeline.shards import VOCABULARY, ShardFolder, Vocabulary, read_rows
from ..train import train
from . import peers
from .timing import Side, Work, measure

ANSWER_WORDS = 60  # WikiHow's average. Both searches are made to write exactly this many.
SEARCH_BATCH = 16
RGAT_PASSES = 10
RGATCONV_BATCH = 4  # a whole batch does not fit in 23 GB
_WAITING_STEPS = 1_000  # or one epoch, if that is fewer


@dataclass(frozen=True)
class Bench:
    shards: str
    settings: Settings
    steps: int  # in one timing

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.from_json(ShardFolder(self.shards).fitted_files()[VOCABULARY])

    @property
    def batcher(self) -> GmqsBatcher:
        return GmqsBatcher(self.settings, self.vocabulary)

    def batches(self, *, bucketed: bool) -> list[list[Features]]:
        size, batcher = self.settings.batch_size, self.batcher
        rows = read_rows(ShardFolder(self.shards).shards("train"), batcher.columns, limit=self.steps * size)
        examples = [batcher.featurise(row) for row in rows]
        random.Random(0).shuffle(examples)
        if bucketed:
            examples.sort(key=lambda example: len(example.words))
        return [examples[start : start + size] for start in range(0, len(examples), size)]

    def system(self, **changes: Any) -> GmqsSystem:
        return GmqsSystem("gmqs-abs-joint", replace(self.settings, **changes), self.vocabulary, best_device())


def compare(shards: str, work: Path, repeats: int, compile: bool) -> dict[str, Any]:
    bench = Bench(shards, replace(paper(), compile=compile), steps=3 if best_device().type == "cpu" else 100)
    results: dict[str, Any] = {"sides": {}}

    def pair(library: str, ours: dict[str, Side], theirs: dict[str, tuple[str, Side]]) -> None:
        if importlib.util.find_spec(library) is None:
            print(f"{library} is not installed, so only our side of {', '.join(theirs)} is measured.")
            theirs = {}
        sides = measure(ours | dict(theirs.values()), repeats)
        results["sides"] |= sides
        for ratio, (peer, _) in theirs.items():
            results[ratio] = sides[next(iter(ours))]["median"] / sides[peer]["median"]

    pair(
        "transformers",
        {"GMQS training": partial(_train_ours, bench)},
        {"train_vs_bart": ("BART training", partial(_train_bart, bench))},
    )
    pair(
        "transformers",
        {"GMQS search": partial(_search_ours, bench)},
        {"search_vs_generate": ("BART generate", partial(_search_bart, bench))},
    )
    pair(
        "torch_geometric",
        {"RGAT": partial(_graph_layer, bench, None)},
        {
            "rgat_vs_gatconv": ("GATConv", partial(_graph_layer, bench, peers.GatPerRelation)),
            "rgat_vs_rgatconv": (
                "RGATConv",
                partial(_graph_layer, bench, peers.NarrowRgatConv, 1, RGATCONV_BATCH),
            ),
        },
    )
    matmul_flops = _matmul_flops()
    results["matmul_gflops"] = matmul_flops / 1e9
    training_flops = _flops_per_example(bench) * results["sides"]["GMQS training"]["median"]
    results["share_of_matmul_rate"] = training_flops / matmul_flops
    results["share_waiting_for_data"] = _waiting_share(shards, work / "run")
    return results


def _warmed_up(step: Callable[[Any], object], batches: list, examples: int) -> Work:
    def run() -> int:
        for batch in batches:
            step(batch)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return examples

    run()
    return run


def _autocast() -> torch.autocast:
    return torch.autocast(best_device().type, torch.bfloat16, enabled=has_bf16(best_device()))


def _train_ours(bench: Bench) -> Work:
    system, groups = bench.system(), bench.batches(bucketed=True)
    optimiser = Optimiser(system)
    batches = [to_device(collate(group), system.device) for group in groups]
    return _warmed_up(lambda batch: optimiser.step(batch, 1e-4), batches, sum(map(len, groups)))


def _train_bart(bench: Bench) -> Work:
    size, device, groups = bench.batcher.vocabulary_size, best_device(), bench.batches(bucketed=False)
    model = peers.bart(bench.settings, size).to(device).train()
    adam = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    forward = torch.compile(model, dynamic=True) if bench.settings.compile else model

    def step(batch: dict[str, torch.Tensor]) -> None:
        with _autocast():
            loss = forward(**batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        adam.step()
        adam.zero_grad()

    return _warmed_up(
        step, [peers.bart_batch(group, size, device) for group in groups], sum(map(len, groups))
    )


def _search_ours(bench: Bench) -> Work:
    system = bench.system(min_answer_words=ANSWER_WORDS, max_answer_words=ANSWER_WORDS)
    examples = bench.batches(bucketed=False)[0][:SEARCH_BATCH]

    def search(batch: Any) -> None:
        answers = system.read_and_answer(batch).answers
        assert {len(answer) for answer in answers} == {ANSWER_WORDS}

    return _warmed_up(search, [to_device(collate(examples), system.device)], len(examples))


def _search_bart(bench: Bench) -> Work:
    size, examples = bench.batcher.vocabulary_size, bench.batches(bucketed=False)[0][:SEARCH_BATCH]
    model = peers.bart(bench.settings, size).to(best_device()).eval()
    options = {"num_beams": bench.settings.beam_size, "no_repeat_ngram_size": 3}
    options |= {"min_new_tokens": ANSWER_WORDS, "max_new_tokens": ANSWER_WORDS}

    def search(batch: dict[str, torch.Tensor]) -> None:
        answers = model.generate(batch["input_ids"], attention_mask=batch["attention_mask"], **options)
        assert answers.size(1) == ANSWER_WORDS + 1

    return _warmed_up(search, [peers.bart_batch(examples, size, best_device())], len(examples))


def _graph_layer(
    bench: Bench,
    peer: Callable[..., torch.nn.Module] | None,
    passes: int = RGAT_PASSES,
    size: int | None = None,
) -> Work:
    settings, device, examples = bench.settings, best_device(), bench.batches(bucketed=False)[0][:size]
    batch = to_device(collate(examples), device)
    layer = (
        peer(settings, batch.edges) if peer else RGAT(settings.width, settings.graph_heads, len(RELATIONS))
    )
    layer.to(device)
    nodes = torch.randn(len(batch.nodes.mask), settings.width, device=device, requires_grad=True)

    def step(_: None) -> None:
        with _autocast():
            total = layer(nodes, batch.edges).sum()
        total.backward()
        layer.zero_grad()

    return _warmed_up(step, [None] * passes, passes * len(examples))


def _matmul_flops() -> float:
    """The best of several products of large square matrices, in the training precision."""
    device = best_device()
    side = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(
        side, side, device=device, dtype=torch.bfloat16 if has_bf16(device) else torch.float32
    )
    multiply, seconds = _warmed_up(lambda m: m @ m, [matrix] * 4, 4), []
    for _ in range(5):
        started = time.perf_counter()
        products = multiply()
        seconds.append((time.perf_counter() - started) / products)
    return 2 * side**3 / min(seconds)


def _flops_per_example(bench: Bench) -> float:
    """Matrix products on real words only: none on padding, and not the attention scores."""
    meta, groups = torch.device("meta"), bench.batches(bucketed=True)
    network = bench.system().network.to(meta)
    with FlopCounterMode(display=False) as counter:
        for group in groups:
            network(to_device(collate(group), meta))["loss"].backward()
    counts = counter.get_flop_counts()["Global"]
    return (counts[torch.ops.aten.mm] + counts[torch.ops.aten.addmm]) / sum(map(len, groups))


def _waiting_share(shards: str, run: Path) -> float:
    """In real training of the default gmqs-ext, which has the quickest steps and so waits the most."""
    train(
        model="gmqs-ext", data=[shards], output=str(run), max_steps=_WAITING_STEPS, epochs=1, overwrite=True
    )
    last = next(entry for entry in reversed(read_log(str(run))) if "loss" in entry)
    return last["seconds_waited"] / (60 * last["minutes"])
