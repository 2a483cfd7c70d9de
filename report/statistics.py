"""`hopgraph inspect`: what a shard folder holds."""

import shlex
from collections import Counter

from ..model.graph.edge_types import relation_names
from ..model.graph.edges import adjacency, edge_columns
from ..pipeline.shards import EDGE_TYPES, REJECTS, SPLITS, Shard, ShardFolder, read_rows


def describe(path: str) -> str:
    folder = ShardFolder(path)
    settings = folder.manifest["settings"]
    columns = {split: _statistics(folder.shards(split)) for split in SPLITS}
    lines = [
        f"{settings['dataset']} with {settings['coreference']} coreference, "
        f"format version {folder.manifest['format_version']}",
        "",
        f"{'':34}" + "".join(f"{split:>10}" for split in SPLITS),
    ]
    lines += [f"{name:34}" + "".join(f"{c[name]:>10}" for c in columns.values()) for name in columns["train"]]
    lines += ["", describe_counts(folder)]
    shards = [shard for split in SPLITS for shard in folder.shards(split)]
    for row in read_rows(shards, ["id"], limit=1):
        lines.append(f"To see an example and its graph, add --example {shlex.quote(row['id'])}.")
    return "\n".join(lines)


def describe_counts(folder: ShardFolder) -> str:
    """How many records were read, written, rejected and skipped, with any warnings."""
    counts, breakdown = folder.manifest["counts"], folder.manifest["breakdown"]
    lines = [f"{counts['read']:>9,} records read"]
    for outcome in ("written", "rejected", "skipped"):
        parts = ", ".join(f"{name} {count:,}" for name, count in breakdown[outcome].items())
        lines.append(f"{counts[outcome]:>9,} {outcome}" + (f": {parts}" if parts else ""))
    if faults := folder.manifest["unusable_labels"]:
        parts = ", ".join(f"{name} {count:,}" for name, count in faults.items())
        lines.append(f"Examples written with a label that cannot be used: {parts}.")
    for split, count in folder.manifest.get("also_in_train", {}).items():
        lines.append(
            f"Warning: the document of {count:,} {split} examples is also in train, which flatters scores."
        )
    if counts["rejected"]:
        lines.append(f"Each reject's source, position and reason are in {folder.path}/{REJECTS}.")
    return "\n".join(lines)


def _statistics(shards: list[Shard]) -> dict[str, str]:
    """The statistics of the GMQS paper's Table I, and the mean number of edges per document.

    An edge is counted once for its pair of nodes, and self-loops are left out.
    """
    relations = relation_names()
    names = ["Tokens per question (QLen)", "Tokens per document (DLen)", "Tokens per answer (ALen)"]
    names += [
        "Sentences per document",
        *(f"{name.title()} edges per document" for name in relations),
        "Entities per document",
        *(f"HGN edges: {name}" for name in EDGE_TYPES),
    ]
    totals: Counter[str] = Counter()
    columns = {"word_ids", "answer_ids", "entity_paragraphs", "edge_sources", *edge_columns(relations)}
    for row in read_rows(shards, list(columns)):
        question, *sentences = map(len, row["word_ids"])
        pairs = (adjacency(row, len(sentences), relations).sum(axis=(1, 2)) - len(sentences) - 1) // 2
        values = [question, sum(sentences), len(row["answer_ids"]), len(sentences), *pairs.tolist()]
        values += map(len, (row["entity_paragraphs"], *row["edge_sources"]))
        totals.update(dict(zip(names, values, strict=True)))
    examples = sum(shard.rows for shard in shards)
    means = {name: f"{totals[name] / examples:.1f}" if examples else "-" for name in names}
    return {"Examples": f"{examples:,}", **means}
