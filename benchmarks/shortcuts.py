"""What each CPU-only shortcut saves of a whole step or search. One that saves under 5% should go."""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from unittest.mock import patch

from ..model import devices
from ..model.gmqs import additive
from ..model.gmqs.settings import PRESETS
from .models import Bench, steps_on, warmed_up
from .timing import Work

Plain = dict[str, Callable[[], AbstractContextManager]]  # by shortcut, what turns it off

_TANH: Plain = {"tanh by a sigmoid": partial(patch.object, additive, "_has_slow_tanh", lambda tensor: False)}
IN_SEARCH = _TANH | {"Linear layers on oneDNN": partial(patch.object, devices, "_OneDnnLinear", nullcontext)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hopgraph.benchmarks.shortcuts", description=__doc__)
    parser.add_argument("shards")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    for preset, size, steps in (("small", 16, 3), ("paper", 8, 1)):
        settings = replace(PRESETS[preset](), batch_size=size, min_answer_words=20, max_answer_words=100)
        bench = Bench(arguments.shards, settings, steps)
        task = bench.ours()
        step = steps_on(task, list(islice(bench.loader(task).batches(task.device), steps)))
        searcher = bench.ours(max_answer_words=20)
        search = warmed_up(lambda rows: list(searcher.predict(rows, False)), [bench.rows(size)], size)  # noqa: B023
        for kind, work, plain in (("step", step, _TANH), ("search", search, IN_SEARCH)):
            for name, saving in savings(work, plain, arguments.repeats).items():
                print(f"{preset} {kind}: {name}: {saving:.0%}", flush=True)


def savings(work: Work, plain: Plain, repeats: int) -> dict[str, float]:
    """Medians of paired turns, as shares of the time without the shortcut."""

    def seconds() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    shares: dict[str, list[float]] = {name: [] for name in plain}
    for _ in range(repeats):
        with_all = seconds()
        for name, turned_off in plain.items():
            with turned_off():
                shares[name].append(1 - with_all / seconds())
    return {name: statistics.median(turns) for name, turns in shares.items()}


if __name__ == "__main__":
    main()
