"""Fixed shapes, and the compiled step that they are for."""

import math
import re
import shutil
from ast import literal_eval
from itertools import islice

import numpy as np
import pytest
import torch
from support import CPU, batch_of, rows_of, untrained
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code

from hopgraph.model.data.sampler import micro_batches, sample
from hopgraph.model.data.splits import TrainingData
from hopgraph.model.devices import Packed
from hopgraph.model.gmqs import shapes
from hopgraph.model.gmqs.shapes import FixedShapes, Shape
from hopgraph.model.training.loop import open_loader
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.pipeline.shards import ShardFolder

# Inductor's lower fusion limits for a GPU. Vectorising is off, because it makes the C++ slow to build.
AS_FOR_A_GPU = {"realize_opcount_threshold": 30, "realize_acc_reads_threshold": 8, "cpp.simdlen": 1}


def shape_of(system, rows):
    return Shape.of_batch(np.concatenate([system.batcher.encode(row)["size"] for row in rows])).rounded_up()


def losses_and_gradients(network, batch):
    losses = network(batch)
    return losses, torch.autograd.grad(losses["loss"], list(network.parameters()))


@pytest.mark.parametrize("multi_hop", ["rgat", "rgcn", "mhpgm", "hgn", "none"])
@pytest.mark.parametrize("room", ["least", "much"])
def test_filler_changes_no_loss_and_no_gradient(shards, rows, multi_hop, room):
    system = untrained(shards, multi_hop=multi_hop, degree_scaling=True)
    rows = (
        rows_of(shards)[:4] if multi_hop == "hgn" else rows
    )  # `rows` are truncated, but not their hierarchy
    shape = shape_of(system, rows if room == "least" else [*rows, *rows_of(shards)])
    exact, filled = (
        losses_and_gradients(system.network, batch_of(system, rows, fixed)) for fixed in (None, shape)
    )
    torch.testing.assert_close(filled, exact)


@pytest.mark.parametrize(
    ("lengths", "examples"),
    [([9] + [20] * 30, 32), ([9] + [48] * 96, 4), ([48] + [3] * 96, 8)],
    ids=["usual", "long", "many"],
)
def test_long_documents_and_many_sentences_go_in_micro_batches(shards, lengths, examples):
    sizes = np.array([Shape.of_example(np.array(lengths), 50, 100, 0)] * 32)
    assert set(map(len, micro_batches(np.arange(32), sizes, untrained(shards).batcher.fits))) == {examples}


def test_few_shapes_hold_varied_batches_with_little_filler():
    random = np.random.default_rng(0)
    counts = random.lognormal(3, 0.6, 4_000).astype(int).clip(1, 96)
    sizes = np.array(
        [Shape.of_example(random.integers(5, 30, 1 + n), random.integers(9, 99), n * n, 0) for n in counts]
    )
    first, later = (
        [batch.examples for batch in islice(sample(sizes[:, 0], 32, 0, seen), 125)]
        for seen in (0, len(sizes))
    )
    fixed = FixedShapes(sizes, first)
    assert len(fixed.table) == 16
    words = sum(fixed.cheapest_for(sizes[batch]).document_words for batch in first)
    assert words < 1.2 * sizes[:, 0].sum()
    assert sum(fixed.cheapest_for(sizes[batch]) is None for batch in later) < 0.2 * len(later)
    assert all(fixed.cheapest_for(size[None]) for size in sizes)


def trained(shards, steps, **changes):
    system = untrained(shards, "gmqs-ext", dropout=0, precision="fp32", batch_size=6, **changes)
    batches = open_loader(system, TrainingData.read([ShardFolder(str(shards))], 1), seed=0).batches(CPU)
    optimiser = Optimiser(system)
    return [optimiser.step(batch.parts, 1e-3)["loss"].item() for batch in islice(batches, steps)]


@pytest.mark.system
def test_many_epochs_compile_only_the_fixed_shapes_and_give_the_same_losses(shards, monkeypatch):
    counter, compile = CompileCounterWithBackend("eager"), torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda network, **options: compile(network, backend=counter, **options)
    )
    monkeypatch.setattr(shapes, "MOST_SHAPES", 3)
    torch.compiler.reset()
    assert trained(shards, 20, compile=True) == pytest.approx(trained(shards, 20), rel=1e-3)
    assert 2 <= counter.frame_count <= 3


@pytest.mark.system
@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler on a CPU")
@torch._inductor.config.patch(AS_FOR_A_GPU)
def test_inductor_gives_the_eager_losses_and_gradients_and_fuses_the_pointer(shards, rows):
    results, width = [], 19  # no other dimension is 19, so it marks the pointer's buffers
    for compile in (False, True):
        system = untrained(shards, dropout=0, precision="fp32", hops=1, pointer_width=width, compile=compile)
        # Inductor unrolls a sum of under 8 terms, and stores them first.
        shape, optimiser = shape_of(system, [*rows, rows[0]])._replace(most_sentences=9), Optimiser(system)
        batch = Packed(batch_of(system, rows, shape if compile else None)).to(CPU)
        losses, code = run_and_get_code(optimiser.step, [(batch, 1)], 0)
        results.append((dict(losses), [moments["exp_avg"] for moments in optimiser.adam.state.values()]))
    torch.testing.assert_close(*results, atol=1e-6, rtol=1e-3)

    buffers = [literal_eval(size) for size in re.findall(r"empty_strided_cpu\((\(.*?\))", "".join(code))]
    pointers = [size for size in buffers if width in size]
    assert pointers
    assert max(map(math.prod, pointers)) <= shape.examples * shape.longest_document * max(width, 32)
