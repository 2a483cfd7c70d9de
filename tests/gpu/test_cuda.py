"""The GPU path against the CPU's. With HOPGRAPH_SHARDS set, only the trainer's libraries are needed."""

import os

import pytest
import torch
from backbone_support import save_backbone
from support import CPU, batch_of, read_json_lines, untrained

from hopgraph.evaluate import evaluate
from hopgraph.model.data.sampler import Epoch, load
from hopgraph.model.devices import to_device
from hopgraph.model.gmqs.settings import HOP_MODULES
from hopgraph.model.training.optimiser import Optimiser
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


@pytest.mark.parametrize("multi_hop", HOP_MODULES)
def test_loss_gradients_and_answers_are_the_cpus(data, rows, multi_hop, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)  # its LSTM rounds, and needs training mode
    results = []
    for system in (untrained(data, device=device, multi_hop=multi_hop) for device in (CPU, GPU)):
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


@pytest.mark.parametrize(
    ("family", "model"), [("bert", "gmqs-ext"), ("t5", "gmqs-abs"), ("bart", "gmqs-abs-joint")]
)
def test_a_backbone_learns_and_is_evaluated(data, tmp_path, family, model):
    backbone, run = save_backbone(family, data, tmp_path / family), tmp_path / "run"
    train(
        model=model,
        data=[data],
        output=str(run),
        backbone=backbone,
        preset="tiny",
        max_steps=60,
        epochs=60,
        dev_examples=2,
    )
    losses = [entry["loss"] for entry in read_json_lines(run / "log.jsonl") if "loss" in entry]
    assert losses[-1] < losses[0]
    assert evaluate(run=str(run), data=data, output=str(run / "test"), limit=2)["scored"] == 2
