"""The pipeline's steps, as plain functions from file names to file names."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from . import storage
from .annotate import annotate
from .coreference import Resolver
from .example import Document, Example, Rejected
from .fitted import Fitted
from .shards import FORMAT_VERSION, MANIFEST, REJECTS, SPLITS, checksum, encode_rows, fitted_fingerprint
from .staging import Staged, is_training
from .text import split_example
from .vocabulary import WordCounts
from .workspace import Workspace

PARSE_BATCH = 16

Written = tuple[dict[str, Any], Counter[str]]  # a shard's entry in the manifest, and its unusable labels


@dataclass(frozen=True, kw_only=True)
class Job:
    workspace: Workspace
    staged: Staged
    coreference: str
    topics: int | None  # None when the fitted files are already in place
    description: dict[str, Any]  # settings and library versions, for the manifest


def split_chunk(chunk: str, job: Job) -> str:
    documents, rejects, counts = [], [], WordCounts()
    is_counted = job.topics is not None and is_training(chunk)
    for file, position, fields in storage.read_json(job.workspace.examples(chunk)):
        try:
            document = split_example(Example(**fields))
        except Exception as error:
            rejects.append(Rejected.of(error).entry(file, position))
            continue
        documents.append((file, position, document))
        if is_counted:
            counts.add(document)
    if is_counted:
        storage.write_json(job.workspace.word_counts(chunk), counts)
    storage.write_json(job.workspace.documents(chunk), {"documents": documents, "rejects": rejects})
    return chunk


def fit(job: Job) -> None:
    if job.topics is None:
        return
    counts, sample = WordCounts(), []
    for chunk in filter(is_training, job.staged.chunks):
        counts.merge(WordCounts(**storage.read_json(job.workspace.word_counts(chunk))))
    for fields in storage.read_json(job.workspace.topic_sample):
        with suppress(Exception):  # `split_chunk` has reported it
            sample.append(split_example(Example(**fields)))
    job.workspace.write_fitted(Fitted.fit(counts, sample, job.topics).to_files())


def annotate_chunk(chunk: str, job: Job, fitted: Fitted, resolve: Resolver) -> Written:
    content = storage.read_json(job.workspace.documents(chunk))
    rows, rejects = [], content["rejects"]

    def add(batch: list[tuple[str, str, dict[str, Any]]]) -> None:
        try:
            rows.extend(annotate([Document(**fields) for _, _, fields in batch], fitted, resolve))
        except Exception as error:
            if len(batch) == 1:
                rejects.append(Rejected.of(error).entry(*batch[0][:2]))
            else:  # find the document that is to blame
                for entry in batch:
                    add([entry])

    for start in range(0, len(content["documents"]), PARSE_BATCH):
        add(content["documents"][start : start + PARSE_BATCH])
    data, path = encode_rows(rows), f"{chunk}.parquet"
    storage.write(job.workspace.path(path), data)
    storage.write_json(job.workspace.chunk_rejects(chunk), rejects)
    split = chunk.split("/")[0]
    entry = {"path": path, "split": split, "rows": len(rows), "size": len(data), "sha256": checksum(data)}
    return entry, Counter(fault for row in rows for fault in row["label_faults"])


def write_manifest(results: list[Written], job: Job) -> None:
    shards, faults = [entry for entry, _ in results], sum((Counter(own) for _, own in results), Counter())
    rejected = _gather_rejects(job)
    written = {split: sum(shard["rows"] for shard in shards if shard["split"] == split) for split in SPLITS}
    by_outcome = {"written": written, "rejected": rejected, "skipped": job.staged.skipped}
    counts = {outcome: sum(numbers.values()) for outcome, numbers in by_outcome.items()}
    assert sum(counts.values()) == job.staged.read, "a record is unaccounted for"
    manifest = {
        "format_version": FORMAT_VERSION,
        **job.description,
        "fitted": fitted_fingerprint(job.workspace.read_fitted()),
        "counts": {"read": job.staged.read, **counts},
        "breakdown": by_outcome,
        "unusable_labels": dict(sorted(faults.items())),
        "shards": sorted(shards, key=lambda shard: shard["path"]),
    }
    storage.write_json(job.workspace.path(MANIFEST), manifest, indent=1)


def _gather_rejects(job: Job) -> dict[str, int]:
    reasons: Counter[str] = Counter()
    with storage.create(job.workspace.path(REJECTS)) as out:

        def record(entry: dict[str, str]) -> None:
            reasons[entry["reason"]] += 1
            out.write(json.dumps(entry).encode() + b"\n")

        with storage.open_bytes(job.workspace.staging_rejects) as lines:
            for line in lines:
                record(json.loads(line))
        for chunk in job.staged.chunks:
            for entry in storage.read_json(job.workspace.chunk_rejects(chunk)):
                record(entry)
    return dict(reasons)
