"""`hopgraph preprocess` against the plain loop, and against itself on two workers."""

import csv
import heapq
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..model.graph.relations import RELATIONS, adjacency
from ..pipeline.coreference.lexical import resolve
from ..pipeline.example import Example, Rejected, Skipped, stable_hash
from ..pipeline.raw_input import RawInput
from ..pipeline.shards import Row, ShardFolder, read_rows
from ..pipeline.sources.records import read_records
from .timing import Work, measure

LEXICAL_SCALE = 10  # times as many articles
_DEV_SHARE = 100  # one article in this many is dev, so that the lexical shards can be trained on


def compare(data: Path, work: Path, articles: int, repeats: int) -> dict[str, Any]:
    """Leaves the lexical shards in `work`, for the model benchmarks."""
    sample = _sample(data / "wikihow", articles * LEXICAL_SCALE)
    few, many = _write(sample[:articles], work / "few"), _write(sample, work / "many")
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
        "lexical_edges_against_rules": _edge_agreement(rows),
        "sides": sides,
    }


def _sample(folder: Path, articles: int) -> list[dict[str, str]]:
    """Raw training rows, chosen by hash."""
    raw = RawInput("wikihow", str(folder))

    def is_training(record: Any) -> bool:
        try:
            example: Example = raw.source.example(record, "")
        except (Rejected, Skipped):
            return False
        return example.split == "train"

    records = (record for file in raw.files for _, record in read_records(file, raw.source.layout))
    usable = (record for record in records if isinstance(record, dict) and is_training(record))
    return heapq.nsmallest(articles, usable, key=lambda record: stable_hash(record["title"], "bench"))


def _write(records: list[dict[str, str]], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "articles.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    (folder / "all_val.txt").write_text("".join(f"{r['title']}\n" for r in records[::_DEV_SHARE]), "utf-8")
    return folder


def _ours(input: Path, output: Path, coreference: str, workers: int) -> Work:
    """The whole command, with its start-up."""
    command = [
        str(Path(sys.executable).with_name("hopgraph")),
        "preprocess",
        "--dataset=wikihow",
        "--overwrite",
    ]
    command += [
        f"--input={input}",
        f"--output={output}",
        f"--coreference={coreference}",
        f"--workers={workers}",
    ]

    def run() -> int:
        subprocess.run(command, check=True, capture_output=True)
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


def _edge_agreement(rows: list[Row]) -> dict[str, float]:
    """Coreference edges by `lexical`, taking those by `rules` as the truth."""
    totals = np.zeros(3)
    for row in rows:
        clusters = [
            [m._asdict() for m in cluster] for cluster in resolve([row["question"], *row["sentences"]])
        ]
        rules, lexical = (
            np.triu(adjacency(version, len(row["sentences"]))[RELATIONS.index("coreference")], 1)
            for version in (row, row | {"clusters": clusters})
        )
        totals += (rules & lexical).sum(), lexical.sum(), rules.sum()
    return {"precision": totals[0] / totals[1], "recall": totals[0] / totals[2]}
