"""Shards before format 4."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..datasets import default_scorer, describe_labels

STAGED_FILES = ("rejects.jsonl", "topic_sample.json")  # what an unfinished command of format 1 may have left
_NEWER_COLUMNS = {"aliases": [], "answerable": True, "decision": ""}  # and what older rows are given


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    if "labels" not in manifest:  # format 1 left them to the data set's name
        manifest = manifest | describe_labels(manifest["settings"]["dataset"])
    return manifest | {"scorer": manifest.get("scorer") or default_scorer(manifest["labels"])}


def migrate_lda(lda: np.ndarray) -> np.ndarray:
    """There was one model, for every document."""
    return lda[None] if lda.ndim == 2 else lda


def had_terms(lda: np.ndarray) -> bool:
    """Shards with one LDA model had no repeated terms in their clusters, and their runs never met any.

    So new text that is annotated with their fitted files gets none either.
    """
    return len(lda) > 1


def migrate_table(table: pa.Table, rows: int, wanted: list[pa.Field]) -> pa.Table:
    for field in wanted:
        if field.name in _NEWER_COLUMNS and field.name not in table.column_names:
            table = table.append_column(field, pa.array([_NEWER_COLUMNS[field.name]] * rows, field.type))
    return table
