"""--device, and what is said of a GPU that this torch cannot use."""

import pytest
import torch
from support import SAMPLE, hopgraph

from hopgraph.errors import UserError
from hopgraph.model import devices
from hopgraph.model.devices import choose_device

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """A fake machine with no GPU. Call it to add one; with no `capability`, torch cannot use the driver."""

    def with_gpu(capability=None, built_for="13.0"):
        (tmp_path / "nvidiactl").touch()
        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capability))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)

    devices._say_once.cache_clear()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "NVIDIA_DEVICE", tmp_path / "nvidiactl")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return with_gpu


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (9, 0), (13, 0)])
def test_a_usable_gpu_is_taken_unless_the_cpu_is_asked_for(machine, capability):
    machine(capability)
    assert [str(choose_device(name)) for name in ("auto", "cuda:0", "cpu")] == ["cuda", "cuda:0", "cpu"]
    with pytest.raises(UserError, match="There is no cuda:1"):
        choose_device("cuda:1")


def test_a_gpu_that_is_named_becomes_torchs_current_one(machine, monkeypatch):
    machine((9, 0))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    current = []
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    assert current == [choose_device("cuda:1")]


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [
        ({"capability": (7, 0)}, "no kernels for its compute capability, 7.0"),
        ({}, "needs a driver for CUDA 13.0"),
        ({"built_for": None}, "built for CPUs only"),
    ],
)
def test_an_unusable_gpu_is_named_with_the_remedy(machine, gpu, cause, capsys):
    machine(**gpu)
    assert choose_device().type == choose_device().type == "cpu"
    said = capsys.readouterr().err
    assert (said.count(cause), said.count("pip install")) == (1, 1)
    with pytest.raises(UserError, match=cause):
        choose_device("cuda")


def test_nothing_is_said_where_there_is_no_gpu_or_it_is_hidden(machine, monkeypatch, capsys):
    assert choose_device().type == "cpu"
    machine()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (choose_device().type, capsys.readouterr().err) == ("cpu", "")


@pytest.mark.parametrize(("name", "message"), [("cuda", "No CUDA GPU"), ("mps", "must be auto, cpu")])
def test_the_commands_refuse_a_device_that_is_not_there(
    machine, shards, extractive_run, tmp_path, name, message
):
    for command in (
        ["train", "--model", "gmqs-ext", "--data", shards, "--output", tmp_path / "run"],
        ["evaluate", "--run", extractive_run, "--data", shards, "--output", tmp_path / "test"],
        ["answer", "--run", extractive_run, "--question", "Why?", "--document", SAMPLE / "bread.txt"],
    ):
        with pytest.raises(SystemExit, match=message):
            hopgraph(*command, "--device", name)
