"""Times `hopgraph preprocess` against the plain loop, and on two workers against one."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ..pipeline.shards import ShardFolder, read_rows
from .articles import sample_articles, write_articles
from .timing import Work, measure, run_hopgraph

LEXICAL_SCALE = 10  # `lexical` coreference is fast, so it gets this many times the articles
STARTING_ARTICLES = 2  # one of train and one of dev, so that two workers both start


def compare(data: Path, work: Path, articles: int, repeats: int) -> dict[str, Any]:
    """Time each way of preprocessing. The `lexical` shards stay in `work`, for the model benchmarks.

    Start-up is measured as the time on `STARTING_ARTICLES`, and is subtracted from the time on all the
    articles.
    """
    sample = sample_articles(data / "wikihow", articles * LEXICAL_SCALE)
    counts = {"start": STARTING_ARTICLES, "rules": articles, "lexical": len(sample)}
    inputs = {name: write_articles(sample[:count], work / f"raw-{name}") for name, count in counts.items()}
    ways: dict[str, tuple[str, Callable[[Path, Path], Work]]] = {
        "plain loop": ("rules", _plain),
        "rules, one worker": ("rules", partial(_ours, coreference="rules", workers=1)),
        "rules, two workers": ("rules", partial(_ours, coreference="rules", workers=2)),
        "lexical, one worker": ("lexical", partial(_ours, coreference="lexical", workers=1)),
    }
    sides, starts, rates = {}, {}, []
    for name, (size, way) in ways.items():
        suffix = ".jsonl" if way is _plain else ""
        sides[name] = partial(way, inputs[size], work / f"{size}{suffix}")
        sides[f"  its start-up ({name})"] = partial(way, inputs["start"], work / f"start{suffix}")
    measured = measure(sides, repeats)
    for name, (size, _) in ways.items():
        starts[name] = STARTING_ARTICLES / measured.pop(f"  its start-up ({name})")["median"]
        seconds = counts[size] / measured[name]["median"] - starts[name]
        rates.append((counts[size] - STARTING_ARTICLES) / seconds)
    from .plain_loop import agreement

    folder = ShardFolder(str(work / "rules"))
    rows = list(read_rows(folder.shards("train") + folder.shards("dev")))
    plain_rows = [json.loads(line) for line in (work / "rules.jsonl").read_text().splitlines()]
    plain, one, two, lexical = rates
    return {
        "preprocess_vs_plain_loop": one / plain,
        "lexical_vs_plain_loop": lexical / plain,
        "two_workers_vs_one": two / one,
        "start_up_seconds": starts,
        "rates_after_start_up": dict(zip(ways, rates, strict=True)),
        "same_as_plain_loop": agreement(plain_rows, rows),
        "sides": measured,
    }


def _ours(input: Path, output: Path, coreference: str, workers: int) -> Work:
    """Run the whole command, so that its start-up is timed too."""
    paths = f"--input={input}", f"--output={output}", "--overwrite"

    def run() -> int:
        run_hopgraph(
            "preprocess", "--dataset=wikihow", f"--coreference={coreference}", f"--workers={workers}", *paths
        )
        return ShardFolder(str(output)).manifest["counts"]["written"]

    return run


def _plain(input: Path, output: Path) -> Work:
    from .plain_loop import plain_loop

    def run() -> int:
        with threadpool_limits(1):  # as for one worker of ours
            lines = [json.dumps(row) + "\n" for row in plain_loop(str(input))]
        output.write_text("".join(lines))
        return len(lines)

    return run
