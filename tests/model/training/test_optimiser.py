"""The training step, and what can be known of its GPU path without a GPU."""

from dataclasses import replace
from importlib import import_module

import pytest
import torch
from support import batch_of, untrained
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
    return [optimiser.step([(batch_of(system, rows), 1)], 1e-3)["loss"].item() for rows in batches]


def test_bf16_follows_fp32(shards, rows):
    full, half = losses(shards, [rows] * 4), losses(shards, [rows] * 4, precision="bf16")
    assert half != full
    assert half == pytest.approx(full, rel=0.02)
    assert half[-1] < half[0]


def test_micro_batches_give_the_whole_batchs_losses_and_gradients(shards, rows):
    results = []
    for groups in ([rows], [rows[:1], rows[1:4], rows[4:]]):
        system = untrained(shards, dropout=0, precision="fp32")
        optimiser = Optimiser(system)
        losses = optimiser.step([(batch_of(system, group), len(group) / len(rows)) for group in groups], 0)
        results.append((dict(losses), [moments["exp_avg"] for moments in optimiser.adam.state.values()]))
    torch.testing.assert_close(*results, atol=1e-6, rtol=1e-4)


@pytest.fixture
def step_without_values(shards, rows, monkeypatch):
    """A whole step on the meta device. Its tensors have no values, so any read of one raises."""
    monkeypatch.setattr(
        import_module("torch.optim.adam"), "_device_dtype_check_for_fused", lambda *_, **__: None
    )
    system = untrained(shards, device=torch.device("meta"), precision="fp32")
    optimiser, batch = Optimiser(system), to_device(batch_of(system, rows), system.device)
    return lambda: optimiser.step([(batch, 0.5), (batch, 0.5)], 1e-3)


def test_the_whole_step_reads_nothing_back_and_updates_in_one_fused_call(step_without_values):
    called = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            called.append(operator.overloadpacket.__name__)
            return operator(*args, **(kwargs or {}))

    with Recorder():
        step_without_values()
    assert called.count("_fused_adam_") == 1


@pytest.mark.parametrize(
    "read", [torch.Tensor.tolist, torch.Tensor.cpu, torch.Tensor.item, bool, torch.nonzero]
)
def test_that_check_sees_every_kind_of_read(step_without_values, monkeypatch, read):
    clip = torch.nn.utils.clip_grad_norm_
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *arguments: read(clip(*arguments)))
    with pytest.raises((NotImplementedError, RuntimeError), match=r"(?i)meta"):
        step_without_values()


def test_attention_never_goes_to_cudnn(shards, rows):
    system, allowed = untrained(shards), []
    system.network.encoder.register_forward_pre_hook(
        lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
    )
    Optimiser(system).step([(batch_of(system, rows), 1)], 1e-3)
    next(system.predict(rows))
    assert allowed == [False, False]
    assert torch.backends.cuda.cudnn_sdp_enabled()  # the caller's setting is left alone


def test_presets_refuse_impossible_changes():
    with pytest.raises(ValueError, match="multiple of 16 and of heads"):
        replace(small(), heads=3)


def test_the_backward_pass_may_use_the_same_attention_kernels_as_the_forward(shards, rows):
    """A checkpointed layer runs again there."""
    system, allowed = untrained(shards), []

    def note(*_):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())

    system.network.register_forward_pre_hook(note)
    system.network.extractor.weight.register_hook(note)
    Optimiser(system).step([(batch_of(system, rows), 1.0)], 1e-3)
    assert allowed == [False, False]
