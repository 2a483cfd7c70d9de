"""`hopgraph preprocess` against the plain loop, and against itself on two workers."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ..pipeline.shards import ShardFolder, read_rows
from .articles import sample_articles, write_articles
from .timing import Work, measure, run_hopgraph

LEXICAL_SCALE = 10  # times as many articles


def compare(data: Path, work: Path, articles: int, repeats: int) -> dict[str, Any]:
    """Leaves the lexical shards in `work`, for the model benchmarks."""
    sample = sample_articles(data / "wikihow", articles * LEXICAL_SCALE)
    few, many = write_articles(sample[:articles], work / "few"), write_articles(sample, work / "many")
    plain_rows = work / "plain.jsonl"
    sides = measure(
        {
            "plain loop": partial(_plain, few, plain_rows),
            "rules, one worker": partial(_ours, few, work / "rules", "rules", 1),
            "rules, two workers": partial(_ours, few, work / "rules", "rules", 2),
            "lexical, one worker": partial(_ours, many, work / "lexical", "lexical", 1),
        },
        repeats,
    )
    from .plain_loop import agreement

    folder = ShardFolder(str(work / "rules"))
    rows = list(read_rows(folder.shards("train") + folder.shards("dev")))
    plain, one, two, lexical = (side["median"] for side in sides.values())
    return {
        "preprocess_vs_plain_loop": one / plain,
        "lexical_vs_plain_loop": lexical / plain,
        "two_workers_vs_one": two / one,
        "same_as_plain_loop": agreement(
            [json.loads(line) for line in plain_rows.read_text().splitlines()], rows
        ),
        "sides": sides,
    }


def _ours(input: Path, output: Path, coreference: str, workers: int) -> Work:
    """The whole command, with its start-up."""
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
