"""Reading shards and fitted files of formats 1 to 3 as if they were in today's format."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..datasets import default_scorer, describe_labels

STAGED_FILES = ("rejects.jsonl", "topic_sample.json")  # what an unfinished command of format 1 may have left
_NEWER_COLUMNS = {"aliases": [], "answerable": True, "decision": ""}  # with the defaults for older rows


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Fill in the labels, the reported split and the scorer, where an older manifest lacks them."""
    if "labels" not in manifest:  # in format 1 they followed from the data set's name
        manifest = manifest | describe_labels(manifest["settings"]["dataset"])
    return manifest | {"scorer": manifest.get("scorer") or default_scorer(manifest["labels"])}


def migrate_lda(lda: np.ndarray) -> np.ndarray:
    """Add the leading axis over topic models. Older fitted files hold a single LDA model."""
    return lda[None] if lda.ndim == 2 else lda


def has_term_clusters(lda: np.ndarray) -> bool:
    """Whether the shards made with these fitted files count repeated terms as coreference clusters.

    Older shards, which have a single LDA model, do not. Runs trained on them never saw such clusters, so new
    text that is annotated with their fitted files must not get any either.
    """
    return len(lda) > 1


def migrate_table(table: pa.Table, rows: int, wanted: list[pa.Field]) -> pa.Table:
    """Add any `wanted` column that is newer than the shard, filled with its default."""
    for field in wanted:
        if field.name in _NEWER_COLUMNS and field.name not in table.column_names:
            table = table.append_column(field, pa.array([_NEWER_COLUMNS[field.name]] * rows, field.type))
    return table
