"""Times GMQS's training, beam search and RGAT layer against their peers. Needs no Beam, spaCy or gensim."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import Any

import torch

from ..model.data.arrays import stack
from ..model.data.loader import Loader, LocalBatch
from ..model.data.splits import TrainingData
from ..model.devices import autocast, choose_device, has_bf16, inference, to_device
from ..model.gmqs.batch import collate
from ..model.gmqs.settings import Settings, paper
from ..model.gmqs.task import WordTask
from ..model.graph.rgat import RGAT
from ..model.systems import SYSTEMS
from ..model.training.loop import open_loader
from ..model.training.optimiser import Optimiser, Task
from ..pipeline.row import Row
from ..pipeline.shards import VOCABULARY, ShardFolder, Vocabulary, read_rows
from . import peers
from .timing import Side, Work, measure, wait_for_gpu

ANSWER_WORDS = 60  # WikiHow's average. Both searches are made to write exactly this many.
SEARCH_BATCH = 16
RGAT_PASSES = 10
RGATCONV_BATCH = 4  # a whole batch does not fit in 23 GB
_SHARDS = 40  # how many evenly spaced training shards are used, which is 10,000 examples


@dataclass(frozen=True)
class Bench:
    """Builds our model and BART from the same settings, and loads the same data for both."""

    shards: str
    settings: Settings
    steps: int  # training steps in one timing

    def ours(self, **changes: Any) -> WordTask:
        vocabulary = Vocabulary.from_json(ShardFolder(self.shards).fitted_files()[VOCABULARY])
        return WordTask(
            SYSTEMS["gmqs-abs-joint"].variant, replace(self.settings, **changes), vocabulary, choose_device()
        )

    def bart(self) -> peers.BartTask:
        return peers.BartTask(self.settings, self.ours().batcher, choose_device())

    def loader(self, task: Task) -> Loader:
        shards = ShardFolder(self.shards).shards("train")
        return open_loader(task, TrainingData(shards[:: -(-len(shards) // _SHARDS)], frozenset(), []), seed=0)

    def rows(self, count: int) -> list[Row]:
        return list(read_rows(ShardFolder(self.shards).shards("train"), limit=count))


def compare(shards: str, repeats: int, compile: bool) -> dict[str, Any]:
    bench = Bench(
        shards, replace(paper(), compile=compile), steps=3 if choose_device().type == "cpu" else 100
    )
    results: dict[str, Any] = {"sides": {}}

    def pair(library: str, ours: dict[str, Side], theirs: dict[str, tuple[str, Side]]) -> None:
        if importlib.util.find_spec(library) is None:
            print(f"{library} is not installed, so only our side of {', '.join(theirs)} is measured.")
            theirs = {}
        sides = measure(ours | dict(theirs.values()), repeats)
        results["sides"] |= sides
        for ratio, (peer, _) in theirs.items():
            results[ratio] = sides[next(iter(ours))]["median"] / sides[peer]["median"]

    ours, bart = (partial(_training, bench, side) for side in (Bench.ours, Bench.bart))
    pair("transformers", {"GMQS training": ours}, {"train_vs_bart": ("BART training", bart)})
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
    return results


def warmed_up(step: Callable[[Any], object], batches: list, examples: int) -> Work:
    def run() -> int:
        for batch in batches:
            step(batch)
        wait_for_gpu()
        return examples

    run()
    return run


def steps_on(task: Task, batches: list[LocalBatch]) -> Work:
    optimiser = Optimiser(task)
    return warmed_up(
        lambda batch: optimiser.step(batch.parts, 1e-4), batches, sum(batch.examples for batch in batches)
    )


def _training(bench: Bench, side: Callable[[Bench], Task]) -> Work:
    """Train on fresh batches from the loader, as a run does. Both sides get the same batches."""
    task = side(bench)
    loader, optimiser, turns = bench.loader(task), Optimiser(task), count()

    def run() -> int:
        batches, examples = loader.batches(task.device, next(turns) * len(loader.arrays.sizes)), 0
        for batch in islice(batches, bench.steps * (1 if task.device.type == "cpu" else 10)):
            optimiser.step(batch.parts, 1e-4)
            examples += batch.examples
        wait_for_gpu()
        batches.close()
        return examples

    run()
    return run


def _search_ours(bench: Bench) -> Work:
    task = bench.ours(min_answer_words=ANSWER_WORDS, max_answer_words=ANSWER_WORDS)
    rows = bench.rows(SEARCH_BATCH)

    def search(examples: Any) -> None:
        with inference():
            answers = task.answer_batch(rows, examples).answers
        assert {len(answer) for answer in answers} == {ANSWER_WORDS}

    return warmed_up(search, [list(map(task.encode, rows))], len(rows))


def _search_bart(bench: Bench) -> Work:
    task, rows = bench.bart(), bench.rows(SEARCH_BATCH)
    options = {"num_beams": bench.settings.beam_size, "no_repeat_ngram_size": 3}
    options |= {"min_new_tokens": ANSWER_WORDS, "max_new_tokens": ANSWER_WORDS}

    def search(examples: Any) -> None:
        batch = to_device(task.batcher.training_batch(stack(examples)), task.device)
        with inference():  # so that BART uses the same attention kernels as our model
            answers = task.network.eval().bart.generate(batch.words, attention_mask=batch.mask, **options)
        assert answers.size(1) == ANSWER_WORDS + 1

    return warmed_up(search, [list(map(task.batcher.encode, rows))], len(rows))


def _graph_layer(
    bench: Bench,
    peer: Callable[..., torch.nn.Module] | None,
    passes: int = RGAT_PASSES,
    size: int | None = None,
) -> Work:
    settings, device, rows = bench.settings, choose_device(), bench.rows(size or bench.settings.batch_size)
    batch = to_device(collate(stack(list(map(bench.ours().encode, rows)))), device)
    relations = len(settings.relation_names)
    layer = (
        peer(settings, batch.edges) if peer else RGAT(settings.width, settings.graph_heads, relations)
    ).to(device)
    nodes = torch.randn(len(batch.nodes.mask), settings.width, device=device, requires_grad=True)

    def step(_: None) -> None:
        with autocast(device, has_bf16(device)):
            total = layer(nodes, batch.edges).sum()
        total.backward()
        layer.zero_grad()

    return warmed_up(step, [None] * passes, passes * len(rows))
