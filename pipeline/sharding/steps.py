"""The pipeline's steps, as plain functions that read and write files in the workspace.

The last file that a step writes marks it as done, and a step whose marker exists is skipped. So any step can
be killed and run again.
"""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ..annotate.coreference import Resolver
from ..annotate.fitted import Fitted
from ..annotate.rows import annotate
from ..annotate.tokens import split_example
from ..annotate.vocabulary import WordCounts
from ..beam import storage
from ..example import Document, Example, Rejected
from ..shards import FORMAT_VERSION, MANIFEST, REJECTS, SPLITS, checksum, encode_rows, fitted_fingerprint
from .staging import Staged, is_training
from .workspace import Workspace

PARSE_BATCH = 16


@dataclass(frozen=True, kw_only=True)
class Job:
    """Everything that a worker needs to know. Beam pickles it and sends it to each worker."""

    workspace: Workspace
    staged: Staged
    coreference: str
    topics: int | None  # None when the fitted files are reused
    reused: dict[str, str]  # the digest of each reused fitted file, by name
    description: dict[str, Any]  # settings, library versions and the plan, for the manifest

    def read_staged(self, digest: str) -> Any:
        return storage.read_json(self.workspace.staged(digest))


def begin(job: Job) -> list[str]:
    """Clears any other job's work from the output folder, and returns the names of the chunks."""
    job.workspace.begin(job.staged.chunks)
    return job.staged.largest_first()


def split_chunk(chunk: str, job: Job) -> None:
    """Splits a chunk's examples into sentences and tokens, and counts the words of a training chunk."""
    if storage.exists(job.workspace.documents(chunk)):
        return
    documents, rejects, counts = [], [], WordCounts()
    is_counted = job.topics is not None and is_training(chunk)
    for file, position, fields in job.read_staged(job.staged.examples[chunk]):
        try:
            document = split_example(Example(**fields))
        except Exception as error:
            rejects.append(_reject(error, chunk, file, position, fields))
            continue
        documents.append((file, position, document))
        if is_counted:
            counts.add(document)
    if is_counted:
        storage.write_json(job.workspace.word_counts(chunk), counts)
    storage.write_json(job.workspace.documents(chunk), {"documents": documents, "rejects": rejects})


def _reject(error: Exception, chunk: str, file: str, position: str, fields: dict[str, Any]) -> dict[str, str]:
    question = {"id": fields["id"], "split": chunk.split("/")[0], "kind": fields["kind"]}
    return Rejected.of(error).entry(file, position) | question


def fit(job: Job) -> None:
    """Writes the fitted files: either copies of the reused ones, or new ones from the training split."""
    if job.topics is None:
        job.workspace.write_fitted(
            {name: storage.read(job.workspace.staged(file)) for name, file in job.reused.items()}
        )
        return
    if storage.exists(job.workspace.fit_receipt):
        return
    counts, sample = WordCounts(), []
    for chunk in filter(is_training, job.staged.chunks):
        counts.merge(WordCounts(**storage.read_json(job.workspace.word_counts(chunk))))
    for fields in job.read_staged(job.staged.topic_sample):
        with suppress(Exception):  # `split_chunk` has already rejected such an example
            sample.append(split_example(Example(**fields)))
    job.workspace.write_fitted(Fitted.fit(counts, sample, job.topics).to_files())
    storage.write(job.workspace.fit_receipt, b"")


def is_annotated(chunk: str, job: Job) -> bool:
    receipt, shard = job.workspace.shard_receipt(chunk), job.workspace.path(f"{chunk}.parquet")
    return (
        storage.exists(receipt)
        and storage.exists(shard)
        and storage.read_json(receipt)["shard"]["sha256"] == checksum(storage.read(shard))
    )


def annotate_chunk(chunk: str, job: Job, fitted: Fitted, resolve: Resolver) -> None:
    """Writes a chunk's shard, and then a receipt with its manifest entry, label faults and rejects."""
    content = storage.read_json(job.workspace.documents(chunk))
    rows, rejects = [], content["rejects"]

    def add(batch: list[tuple[str, str, dict[str, Any]]]) -> None:
        try:
            rows.extend(annotate([Document(**fields) for _, _, fields in batch], fitted, resolve))
        except Exception as error:
            if len(batch) == 1:
                rejects.append(_reject(error, chunk, *batch[0]))
            else:  # retry one at a time, to find the document that failed
                for entry in batch:
                    add([entry])

    for start in range(0, len(content["documents"]), PARSE_BATCH):
        add(content["documents"][start : start + PARSE_BATCH])
    data, path = encode_rows(rows), f"{chunk}.parquet"
    storage.write(job.workspace.path(path), data)
    split = chunk.split("/")[0]
    entry = {"path": path, "split": split, "rows": len(rows), "size": len(data), "sha256": checksum(data)}
    faults = Counter(fault for row in rows for fault in row["label_faults"])
    storage.write_json(
        job.workspace.shard_receipt(chunk), {"shard": entry, "faults": faults, "rejects": rejects}
    )


def write_manifest(job: Job) -> None:
    receipts = [storage.read_json(job.workspace.shard_receipt(chunk)) for chunk in job.staged.chunks]
    shards = [receipt["shard"] for receipt in receipts]
    faults = sum((Counter(receipt["faults"]) for receipt in receipts), Counter())
    rejected = _gather_rejects(job, [entry for receipt in receipts for entry in receipt["rejects"]])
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
        "also_in_train": job.staged.also_in_train,
        "shards": sorted(shards, key=lambda shard: shard["path"]),
    }
    storage.write_json(job.workspace.path(MANIFEST), manifest, indent=1)


def _gather_rejects(job: Job, by_workers: list[dict[str, str]]) -> dict[str, int]:
    """Writes rejects.jsonl from the launcher's and the workers' rejects, and counts them by reason."""
    reasons: Counter[str] = Counter()
    with storage.create(job.workspace.path(REJECTS)) as out:
        for entry in chain(chain.from_iterable(map(job.read_staged, job.staged.rejects)), by_workers):
            reasons[entry["reason"]] += 1
            out.write(json.dumps(entry).encode() + b"\n")
    return dict(reasons)
