"""The GPU path against the CPU's. With HOPGRAPH_SHARDS set, only the trainer's libraries are needed."""

import os

import pytest
import torch
from support import batch_of, read_json_lines, untrained

from hopgraph.evaluate import evaluate
from hopgraph.model.devices import to_device
from hopgraph.model.optimiser import Optimiser
from hopgraph.model.stream import Epoch, load
from hopgraph.pipeline.shards import ShardFolder, read_rows
from hopgraph.train import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU = torch.device("cuda")


@pytest.fixture
def data(request):
    return os.environ.get("HOPGRAPH_SHARDS") or str(request.getfixturevalue("shards"))


@pytest.fixture
def rows(data):
    return list(read_rows(ShardFolder(data).shards("train"), limit=8))


def test_loss_gradients_and_answers_are_the_cpus(data, rows):
    results = []
    for system in (untrained(data), untrained(data, device=GPU)):
        loss = system.network(to_device(batch_of(system, rows), system.device))["loss"]
        gradients = torch.autograd.grad(loss, list(system.network.parameters()))
        results.append(
            ([tensor.cpu() for tensor in (loss, *gradients)], [p["answer"] for p in system.predict(rows)])
        )
    (cpu_numbers, cpu_answers), (gpu_numbers, gpu_answers) = results
    torch.testing.assert_close(gpu_numbers, cpu_numbers, atol=1e-4, rtol=1e-3)
    assert gpu_answers == cpu_answers


def test_batches_are_pinned_and_a_step_never_waits_for_the_gpu(data):
    system = untrained(data, device=GPU)
    optimiser = Optimiser(system)
    batch, *_ = next(iter(load(Epoch(ShardFolder(data).shards("train")[:1], system.batcher, 8, (0, 0)), GPU)))
    assert batch.words.is_pinned()
    assert batch.edges.weights.is_pinned()
    optimiser.step(batch, 1e-3)  # the first step allocates Adam's state
    torch.cuda.set_sync_debug_mode("error")
    try:
        optimiser.step(batch, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("compile", [False, True])
def test_a_run_learns_and_is_evaluated(data, tmp_path, compile):
    options = {"preset": "tiny", "max_steps": 60, "dev_examples": 8, "compile": compile}
    train(model="gmqs-abs-joint", data=[data], output=str(tmp_path), **options)
    losses = [entry["loss"] for entry in read_json_lines(tmp_path / "log.jsonl") if "loss" in entry]
    assert losses[-1] < losses[0]
    assert evaluate(run=str(tmp_path), data=data, output=str(tmp_path / "test"), limit=8)["rouge1"] > 0
