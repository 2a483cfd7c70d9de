"""Times the sides of a comparison, such as our code and a peer library.

Each side runs in a process of its own, so that its peak memory can be measured separately.
"""

import multiprocessing
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

Work = Callable[[], int]  # does the timed work, and returns the number of examples processed
Side = Callable[[], Work]  # sets up and warms up, untimed, and returns the work to time

_work: Work | None = None  # in a side's process, kept between turns so that it is set up only once


def measure(sides: Mapping[str, Side], repeats: int) -> dict[str, dict[str, Any]]:
    """Examples a second for each side. Sides take turns, so a slow spell of the machine hits them all."""
    rates: dict[str, list[float]] = {name: [] for name in sides}
    peaks = {}
    context = multiprocessing.get_context("forkserver")  # a spawned process would inherit this one's peak
    with ExitStack() as stack:
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in sides}
        for repeat in range(repeats):
            for name, side in sides.items():
                rate, peaks[name] = processes[name].submit(_run_once, side).result()
                rates[name].append(rate)
                print(f"{name}, {repeat + 1} of {repeats}: {rate:.2f} examples a second", flush=True)
    return {
        name: {
            "median": statistics.median(turns),
            "min": min(turns),
            "max": max(turns),
            "peak_mib": peaks[name],
        }
        for name, turns in rates.items()
    }


def wait_for_gpu() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        torch.cuda.synchronize()


def run_hopgraph(*arguments: str) -> None:
    subprocess.run([Path(sys.executable).with_name("hopgraph"), *arguments], check=True, capture_output=True)


def _run_once(side: Side) -> tuple[float, int]:
    global _work
    _work = _work or side()
    started = time.perf_counter()
    rate = _work() / (time.perf_counter() - started)
    return rate, peak_mib()


def peak_mib() -> int:
    """Peak GPU memory if a GPU was used. Otherwise, the largest peak RSS of this process or a child of it."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_reserved() >> 20  # reserved memory includes that of CUDA graphs
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak >> (20 if sys.platform == "darwin" else 10)
