"""`make gpu-check`: run the GPU tests, then measure each preset's training speed and memory beside BART's.

Compiling one batch shape takes most of a minute, and a run has up to 16 shapes. So every measurement uses
the same few batches, all of which are padded to the median shape.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from ..errors import UserError
from ..model.data.loader import LocalBatch
from ..model.devices import choose_device, to_device
from ..model.gmqs.settings import PRESETS
from ..pipeline.shards import ShardFolder
from .models import Bench, steps_on
from .timing import peak_mib

SIDES = ("eager", "compiled", "BART")
_SAMPLED_STEPS, _TIMED_STEPS, _TIMED_SECONDS = 200, 10, 2


def main() -> None:
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__)
    parser.add_argument("--shards", required=True)
    parser.add_argument("--minutes", type=float, default=7.5, help="what is unfinished by then is left out")
    arguments = parser.parse_args()
    try:
        ShardFolder(arguments.shards)
    except UserError as error:
        parser.exit(1, f"{error} Set SHARDS to a folder of shards.\n")
    if not torch.cuda.is_available():
        parser.exit(1, "torch finds no CUDA GPU. `make bench` measures a CPU.\n")

    deadline = time.monotonic() + 60 * arguments.minutes
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    has_passed = _run_tests(arguments.shards, 30 * arguments.minutes)
    results = measure_presets(arguments.shards, ["paper", "base", "small", "tiny"], deadline)
    print(table(results))
    sys.exit(not has_passed or any(isinstance(result, str) for result in results.values()))


def _run_tests(shards: str, seconds: float) -> bool:
    command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).resolve().parents[1] / "tests/gpu")]
    try:
        return not subprocess.run(
            command, env=os.environ | {"HOPGRAPH_SHARDS": shards}, timeout=seconds
        ).returncode
    except subprocess.TimeoutExpired:
        print("The GPU tests did not finish in half of the time.")
        return False


def measure_presets(shards: str, presets: list[str], deadline: float, sides: tuple[str, ...] = SIDES) -> dict:
    """Measure examples a second and peak MiB for each (preset, side), or give "failed" or "out of time".

    The compiled sides are slow to start, so they are measured last.
    """
    results: dict[tuple[str, str], Any] = {
        (preset, side): "out of time" for preset in presets for side in sides
    }
    context = multiprocessing.get_context("spawn")
    for preset, side in sorted(results, key=lambda key: key[1] == "compiled"):
        if time.monotonic() < deadline:
            queue = context.SimpleQueue()
            process = context.Process(target=_measure, args=(shards, preset, side, queue))
            process.start()
            process.join(deadline - time.monotonic())
            if not process.is_alive():
                results[preset, side] = "failed" if queue.empty() else queue.get()
            process.kill()
            print(f"{preset}, {side}: {_cell(results[preset, side])}", flush=True)
    return results


def _measure(shards: str, preset: str, side: str, queue: Any) -> None:
    bench = Bench(shards, replace(PRESETS[preset](), compile=side == "compiled"), _TIMED_STEPS)
    offsets = _typical_batch_offsets(bench)
    task = bench.bart() if side == "BART" else bench.ours()
    loader = bench.loader(task)
    batches = (next(loader.batches(torch.device("cpu"), seen)) for seen in offsets)
    on_device = [
        LocalBatch([(to_device(part, task.device), share) for part, share in parts], size)
        for parts, size in batches
    ]
    work = steps_on(task, on_device)
    if choose_device().type == "cuda":
        for _ in range(2):  # a CUDA graph is recorded only after a warm-up
            work()
    started, examples = time.perf_counter(), 0
    while time.perf_counter() - started < _TIMED_SECONDS:
        examples += work()
    queue.put((examples / (time.perf_counter() - started), peak_mib()))


def _typical_batch_offsets(bench: Bench) -> list[int]:
    """Find batches of the median shape. Each is given as the number of examples that come before it."""
    loader, seen, steps = bench.loader(bench.ours(compile=True)), 0, []
    for batch in islice(loader.batches(torch.device("cpu")), _SAMPLED_STEPS):
        if len(batch.parts) == 1:
            part = batch.parts[0][0]
            lengths = len(part.words), len(part.answer_words), len(part.edges.weights)
            steps.append(((*lengths, part.documents.mask.shape), seen))
        seen += batch.examples
    median, _ = sorted(steps)[len(steps) // 2]
    return [seen for shape, seen in steps if shape == median][: bench.steps]


def table(results: dict[tuple[str, str], Any]) -> str:
    presets, sides = (dict.fromkeys(names) for names in zip(*results, strict=True))
    lines = ["", "Examples a second (peak MiB)", f"{'':8}" + "".join(f"{side:>20}" for side in sides)]
    lines += [
        f"{preset:8}" + "".join(f"{_cell(results[preset, side]):>20}" for side in sides) for preset in presets
    ]
    return "\n".join(lines)


def _cell(result: Any) -> str:
    return result if isinstance(result, str) else "{:,.0f} ({:,})".format(*result)


if __name__ == "__main__":
    main()
