"""The GPU path against the CPU's. With HOPGRAPH_SHARDS set, only the trainer's libraries are needed."""

import json
import os
import shutil
from contextlib import closing

import numpy as np
import pytest
import torch
from support import CPU, ROOT, batch_of, read_json_lines, untrained
from support.backbones import save_backbone

from hopgraph.evaluate import evaluate
from hopgraph.model.data.splits import TrainingData
from hopgraph.model.devices import to_device
from hopgraph.model.gmqs.settings import HOP_MODULES
from hopgraph.model.gmqs.shapes import Shape
from hopgraph.model.training.loop import open_loader
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.pipeline.shards import ShardFolder, read_rows
from hopgraph.train import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GPU = torch.device("cuda")


@pytest.fixture(scope="module")
def data(request, tmp_path_factory):
    """The first shard of each split, so that the tests take as long on any data."""
    whole = ShardFolder(os.environ.get("HOPGRAPH_SHARDS") or str(request.getfixturevalue("shards")))
    folder = tmp_path_factory.mktemp("few")
    firsts = {shard["split"]: shard for shard in whole.manifest["shards"][::-1]}
    shutil.copytree(f"{whole.path}/fitted", folder / "fitted")
    for split, shard in firsts.items():
        (folder / split).mkdir()
        shutil.copy(f"{whole.path}/{shard['path']}", folder / split)
    (folder / "manifest.json").write_text(json.dumps(whole.manifest | {"shards": list(firsts.values())}))
    return str(folder)


@pytest.fixture
def rows(data):
    return list(read_rows(ShardFolder(data).shards("train"), limit=8))


def test_every_stage_of_hgn_trains_and_answers(tmp_path):
    released = ROOT / "tests" / "released" / "format-1"
    data = str(released / "hotpotqa")
    encoders = dict.fromkeys(("selector_encoder", "reader_encoder"), str(released / "encoder"))
    best = train(model="hgn", data=[data], output=str(tmp_path), preset="base", max_steps=3, **encoders)
    metrics = evaluate(run=str(tmp_path), data=data, output=str(tmp_path / "dev"))
    assert (list(best), metrics["scored"]) == (["shortlist", "ranker", "selector", "reader"], 4)
    assert metrics["sp_f1"] > 0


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


def test_loading_and_stepping_never_wait_for_the_gpu(data):
    system = untrained(data, device=GPU)
    optimiser = Optimiser(system)
    loader = open_loader(system, TrainingData.read([ShardFolder(data)], 1), seed=0)
    with closing(loader.batches(GPU)) as batches:
        optimiser.step(next(batches).parts, 1e-3)  # the first step allocates Adam's state
        torch.cuda.set_sync_debug_mode("error")
        try:
            optimiser.step(next(batches).parts, 1e-3)
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_cuda_graphs_give_the_eager_losses_with_and_without_micro_batches(data, rows):
    losses = []
    for compile in (False, True):
        system = untrained(data, device=GPU, dropout=0, hops=1, compile=compile)
        sizes = np.concatenate([system.batcher.encode(row)["size"] for row in rows])
        shape, optimiser = Shape.of_batch(sizes).rounded_up() if compile else None, Optimiser(system)
        steps = [
            [(to_device(batch_of(system, group, shape), GPU), len(group) / len(rows)) for group in groups]
            for groups in ([rows], [rows[:3], rows[3:]]) * 4
        ]
        losses.append([optimiser.step(parts, 3e-3)["loss"].item() for parts in steps])
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
    assert losses[1][-1] < 0.95 * losses[1][0]
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_a_run_learns_and_is_evaluated(data, tmp_path):
    train(
        model="gmqs-abs-joint", data=[data], output=str(tmp_path), preset="tiny", max_steps=60, dev_examples=8
    )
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
