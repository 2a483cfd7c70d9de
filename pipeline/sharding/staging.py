"""Staging: streams the raw files into chunks in the output folder, and accounts for every record.

Each chunk later becomes one shard.
"""

import heapq
import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from itertools import count, pairwise, product
from typing import Any

from ..beam import storage
from ..datasets import DECISION, SUPPORT
from ..example import Example, Rejected, Skipped, document_hash, stable_hash
from ..shards import PIECE_SEPARATOR, SPLITS
from ..sources.raw_input import RawInput
from .workspace import Workspace

CHUNK_SIZE = 250
_FEWEST_CHUNKS, _SMALLEST_CHUNK = 32, 8  # a small input's chunks are cut, so that every worker gets some
TOPIC_SAMPLE = 2_000  # training examples that LDA is fitted on
_REJECTS_PER_FILE = 10_000
_EXPERT_RANK = 1 << 63  # above every hash
_ALSO_IN_TRAIN = """
    SELECT split, count(*) FROM documents
    WHERE split != 'train' AND hash IN (SELECT hash FROM documents WHERE split = 'train')
    GROUP BY split ORDER BY split
"""

Entry = tuple[str, str, dict[str, Any]]  # a record's file and position, and the fields of its `Example`


@dataclass(frozen=True)
class Staged:
    """A summary of the staged input. It names each file by its digest: see `Workspace.staged`."""

    chunks: dict[str, int]  # the number of examples in each chunk, by a name such as "train/00000"
    examples: dict[str, str]  # each chunk's file
    rejects: list[str]  # the files that list the rejected records
    topic_sample: str  # the file of the examples that LDA is fitted on
    read: int  # the number of records read
    skipped: dict[str, int]  # by reason
    also_in_train: dict[str, int]  # examples whose document is a training example's too, by split
    labels: list[str]  # the optional labels (support, decision) that at least one example has
    characters: dict[str, int]  # the total length of each chunk's documents
    expert_labelled: dict[str, int]  # the number of expert-labelled examples, by split

    def kept_by_limit(self, limit: int) -> int:
        """How many examples `--limit` would keep."""
        by_split = Counter[str]()
        for chunk, examples in self.chunks.items():
            by_split[chunk.partition("/")[0]] += examples
        return sum(
            min(examples, max(limit, self.expert_labelled.get(split, 0)))
            for split, examples in by_split.items()
        )

    def largest_first(self) -> list[str]:
        """The chunks by falling size. The local runner assigns them in turn, so this balances its workers."""
        return sorted(self.chunks, key=self.characters.__getitem__, reverse=True)


def is_training(chunk: str) -> bool:
    return chunk.startswith("train/")


def stage(raw: RawInput, workspace: Workspace, limit: int | None) -> Staged:
    """Reads the input, and writes its examples, its rejects and LDA's sample to the workspace."""
    cutoffs = _limit_cutoffs(raw, limit) if limit else {}
    # The unwritten examples, by (split, is_expert_labelled). Expert-labelled examples get shards of their
    # own, so that the trainer can prefer them to those labelled by rule.
    pending = defaultdict[tuple[str, bool], list[Entry]](list)
    numbers = {split: count() for split in SPLITS}
    chunks: dict[str, int] = {}
    examples: dict[str, str] = {}
    characters: dict[str, int] = {}
    rejects: list[str] = []
    pending_rejects: list[dict] = []
    sample: list[tuple[int, str, Example]] = []
    labels: set[str] = set()
    skipped, expert_labelled = Counter[str](), Counter[str]()
    read = 0

    def write_and_clear(values: list) -> str:
        digest = workspace.stage(json.dumps(values, default=vars).encode())
        values.clear()
        return digest

    def add(name: str, chunk: list[Entry]) -> None:
        characters[name] = sum(len(text) for _, _, fields in chunk for text in fields["texts"])
        chunks[name] = len(chunk)
        examples[name] = write_and_clear(chunk)

    def flush(split: str, chunk: list[Entry]) -> None:
        add(f"{split}/{next(numbers[split]):05d}", chunk)

    with closing(sqlite3.connect("")) as seen:  # an unnamed database spills to disk, so memory is bounded
        seen.execute("CREATE TABLE documents (hash INTEGER, split TEXT)")
        for file, position, outcome in raw.outcomes("Reading"):
            read += 1
            if isinstance(outcome, Rejected):
                pending_rejects.append(outcome.entry(file, position))
                if len(pending_rejects) == _REJECTS_PER_FILE:
                    rejects.append(write_and_clear(pending_rejects))
            elif isinstance(outcome, Skipped):
                skipped[str(outcome)] += 1
            elif cutoffs and _limit_rank(outcome) < cutoffs[outcome.split]:
                skipped["past_limit"] += 1
            else:
                seen.execute(
                    "INSERT INTO documents VALUES (?, ?)", [document_hash(outcome.texts), outcome.split]
                )
                if outcome.quotes:
                    labels.add(SUPPORT)
                if outcome.decision:
                    labels.add(DECISION)
                expert_labelled[outcome.split] += outcome.is_expert_labelled
                chunk = pending[outcome.split, outcome.is_expert_labelled]
                chunk.append((file, position, vars(outcome)))
                if len(chunk) == CHUNK_SIZE:
                    flush(outcome.split, chunk)
                if outcome.split == "train":
                    _keep_highest(sample, (sample_rank(outcome), outcome.id, outcome), TOPIC_SAMPLE)
        also_in_train = dict(seen.execute(_ALSO_IN_TRAIN))
    for split, is_expert_labelled in product(SPLITS, (False, True)):
        if chunk := pending[split, is_expert_labelled]:
            flush(split, chunk)

    # Cut a small input's chunks into pieces.
    size = max(_SMALLEST_CHUNK, sum(chunks.values()) // _FEWEST_CHUNKS)
    for name in [name for name, length in chunks.items() if length >= 2 * size]:
        whole = storage.read_json(workspace.staged(examples.pop(name)))
        pieces = chunks.pop(name) // size
        del characters[name]
        bounds = pairwise(piece * len(whole) // pieces for piece in range(pieces + 1))
        for piece, (start, end) in enumerate(bounds):
            add(f"{name}{PIECE_SEPARATOR}{piece:02d}", whole[start:end])

    topic_sample = write_and_clear([example for _, _, example in sorted(sample)])
    rejects.append(write_and_clear(pending_rejects))
    return Staged(
        chunks=chunks,
        examples=examples,
        rejects=rejects,
        topic_sample=topic_sample,
        read=read,
        skipped=dict(skipped),
        also_in_train=also_in_train,
        labels=sorted(labels),
        characters=characters,
        expert_labelled=dict(expert_labelled),
    )


def _limit_cutoffs(raw: RawInput, limit: int) -> dict[str, int]:
    """For each split, the lowest rank that `--limit` keeps.

    Examples are ranked by a hash. Taking the first N would be biased, since data is often sorted by subject.
    """
    highest: dict[str, list[int]] = {split: [] for split in SPLITS}
    for _, _, outcome in raw.outcomes("Sampling"):
        if isinstance(outcome, Example):
            _keep_highest(highest[outcome.split], _limit_rank(outcome), limit)
    return {split: min([*ranks, _EXPERT_RANK]) for split, ranks in highest.items()}


def _limit_rank(example: Example) -> int:
    """Expert-labelled examples outrank all others, so `--limit` never drops one.

    They are few, and both the official test set and the yes/no/maybe classifier need all of them.
    """
    return _EXPERT_RANK if example.is_expert_labelled else sample_rank(example)


def sample_rank(example: Example) -> int:
    return stable_hash(example.id, "sample")


def _keep_highest(heap: list, item: object, size: int) -> None:
    """Adds `item` to a min-heap that keeps only the `size` highest items."""
    if len(heap) < size:
        heapq.heappush(heap, item)
    else:
        heapq.heappushpop(heap, item)
