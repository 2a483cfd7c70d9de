"""The training step, and what can be known of its GPU path without a GPU."""

from dataclasses import replace

import pytest
import torch
from support import batch_of, rows_of, untrained
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode

from hopgraph.model.devices import to_device
from hopgraph.model.gmqs.settings import paper, small
from hopgraph.model.training.optimiser import Optimiser, Schedule


def rates(settings, steps, **limits):
    schedule = Schedule(
        settings=settings, **{"max_examples": 10**9, "max_steps": None, "max_minutes": None} | limits
    )
    for schedule.steps in steps:
        yield schedule.learning_rate() / settings.learning_rate


def test_the_rate_warms_up_then_falls_or_stays():
    assert list(rates(small(), [0, 99, 500, 9_000], max_steps=10_000)) == pytest.approx(
        [0.005, 0.495, 0.95, 0.1], 0.01
    )
    assert list(rates(paper(), [499, 5_000], max_steps=100_000)) == pytest.approx([0.5, 1])
    assert list(rates(paper(), [0, 9], max_steps=100)) == pytest.approx([0.1, 1])


def test_a_time_limit_sets_the_schedule():
    schedule = Schedule(settings=small(), max_examples=10**9, max_steps=None, max_minutes=100)
    schedule.minutes = 75
    assert schedule.learning_rate() == pytest.approx(0.25 * small().learning_rate, 0.01)


def losses(shards, batches, **changes):
    system = untrained(shards, dropout=0, **{"precision": "fp32"} | changes)
    optimiser = Optimiser(system)
    return [optimiser.step(batch_of(system, rows), 1e-3)["loss"].item() for rows in batches]


def test_bf16_follows_fp32(shards, rows):
    full, half = losses(shards, [rows] * 4), losses(shards, [rows] * 4, precision="bf16")
    assert half != full
    assert half == pytest.approx(full, rel=0.02)
    assert half[-1] < half[0]


def test_the_loss_and_its_gradients_need_no_value_on_the_host(shards, rows):
    """Tensors on the meta device have no values, so reading one, or sizing by one, raises."""
    meta = torch.device("meta")
    system = untrained(shards, device=meta)
    system.network.train()(to_device(batch_of(system, rows), meta))["loss"].backward()
    assert all(parameter.grad.is_meta for parameter in system.network.parameters())


def test_the_whole_step_reads_nothing_back_and_updates_in_one_fused_call(shards, rows):
    called = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            called.append(operator.overloadpacket.__name__)
            return operator(*args, **(kwargs or {}))

    system = untrained(shards)
    optimiser, batch = Optimiser(system), batch_of(system, rows)
    with Recorder():
        optimiser.step(batch, 1e-3)
    assert not {"_local_scalar_dense", "item", "nonzero", "masked_select", "is_nonzero", "equal"} & set(
        called
    )
    assert called.count("_fused_adam_") == 1


def test_compiling_gives_one_graph_for_all_shapes_and_the_same_losses(shards, rows, monkeypatch):
    # `Optimiser` asks for a full graph, so a break would raise. Code generation takes minutes: left out.
    counter, compile = CompileCounterWithBackend("aot_eager"), torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda network, **options: compile(network, backend=counter, **options)
    )
    monkeypatch.setattr(torch._dynamo.config, "error_on_recompile", True)
    others = rows_of(shards)
    batches = [rows, rows[:3], others[6:10], others[10:], rows[2:4], others[3:8]]
    assert losses(shards, batches, compile=True) == pytest.approx(losses(shards, batches), rel=1e-4)
    assert counter.op_count > 100


def test_presets_refuse_impossible_changes():
    with pytest.raises(ValueError, match="multiple of 16 and of --heads"):
        replace(small(), heads=3)
