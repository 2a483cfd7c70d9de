"""How much each relation's edges say about which sentences belong in the answer, on the dev split."""

import argparse
from collections.abc import Iterable

import numpy as np

from ..model.gmqs.settings import paper
from ..model.graph.edges import adjacency
from ..pipeline.row import Row
from ..pipeline.shards import ShardFolder, oracle_within, read_rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hopgraph.benchmarks.relations", description=__doc__)
    parser.add_argument("shards")
    measured = neighbourhoods(read_rows(ShardFolder(parser.parse_args().shards).shards("dev")))
    print("| Edges | Neighbours of a sentence | Neighbours of an oracle sentence that are one too |")
    print("|---|---|---|")
    for name, (degree, share) in measured.items():
        print(f"| {name} | {degree:.1f} | {share:.1%} |")


def neighbourhoods(rows: Iterable[Row]) -> dict[str, tuple[float, float]]:
    """Among sentences, without the question and the self-loops."""
    names, sentences = (*paper().relation_names, "every pair"), 0
    edges, from_oracle, within_oracle = np.zeros((3, len(names)))
    for row in rows:
        count = len(row["sentences"])
        others, oracle = ~np.eye(count, dtype=bool), oracle_within(row, count)
        linked = np.stack([*adjacency(row, count, names[:-1])[:, 1:, 1:], others]) & others
        sentences += count
        edges += linked.sum(axis=(1, 2))
        from_oracle += linked[:, oracle].sum(axis=(1, 2))
        within_oracle += linked[:, oracle][:, :, oracle].sum(axis=(1, 2))
    return dict(zip(names, zip(edges / sentences, within_oracle / from_oracle, strict=True), strict=True))


if __name__ == "__main__":
    main()
