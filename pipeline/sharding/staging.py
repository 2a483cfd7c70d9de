"""Stream raw files into bounded chunks, accounting for every record. Each chunk becomes one shard."""

import heapq
import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from itertools import compress, count, pairwise, product
from typing import Any

from ..beam import storage
from ..datasets import DECISION, SUPPORT
from ..example import Example, Rejected, Skipped, document_hash, stable_hash
from ..shards import PIECE, SPLITS
from ..sources.raw_input import RawInput
from .workspace import Workspace

CHUNK_SIZE = 250
_FEWEST_CHUNKS, _SMALLEST_CHUNK = 32, 8  # a small input's chunks are cut, so that every worker gets some
TOPIC_SAMPLE = 2_000  # training examples that LDA is fitted on
_REJECTS_TOGETHER = 10_000
_EXPERT_RANK = 1 << 63  # above every hash
_ALSO_IN_TRAIN = """
    SELECT split, count(*) FROM documents
    WHERE split != 'train' AND hash IN (SELECT hash FROM documents WHERE split = 'train')
    GROUP BY split ORDER BY split
"""

Entry = tuple[str, str, dict[str, Any]]  # a record's file and position, and the fields of its `Example`


@dataclass(frozen=True)
class Staged:
    """Files are given by their digests in the workspace."""

    chunks: dict[str, int]  # examples, by a name such as "train/00000"
    examples: dict[str, str]  # each chunk's file
    rejects: list[str]
    topic_sample: str
    read: int
    skipped: dict[str, int]  # by reason
    also_in_train: dict[str, int]  # examples whose document is a training example's too, by split
    labels: list[str]  # of those that a record may lack, the ones that any has
    characters: dict[str, int]  # of each chunk's documents
    expert_labelled: dict[str, int]  # examples, by split

    def kept_by_limit(self, limit: int) -> int:
        by_split = Counter[str]()
        for chunk, examples in self.chunks.items():
            by_split[chunk.partition("/")[0]] += examples
        return sum(
            min(examples, max(limit, self.expert_labelled.get(split, 0)))
            for split, examples in by_split.items()
        )

    def largest_first(self) -> list[str]:
        """The local runner deals chunks out in turn, so in this order its workers get equal shares."""
        return sorted(self.chunks, key=self.characters.__getitem__, reverse=True)


def is_training(chunk: str) -> bool:
    return chunk.startswith("train/")


def stage(raw: RawInput, workspace: Workspace, limit: int | None) -> Staged:
    cutoffs = _limit_cutoffs(raw, limit) if limit else {}
    # Experts' labels get shards of their own, which the trainer then prefers to those made by rule.
    pending = defaultdict[tuple[str, bool], list[Entry]](list)
    numbers = {split: count() for split in SPLITS}
    chunks, examples, rejects, entries = dict[str, int](), dict[str, str](), list[str](), list[dict]()
    sample: list[tuple[int, str, Example]] = []
    read, skipped, found = 0, Counter[str](), set[str]()
    characters, expert_labelled = dict[str, int](), Counter[str]()

    def staged(values: list) -> str:
        digest = workspace.stage(json.dumps(values, default=vars).encode())
        values.clear()
        return digest

    def add(name: str, chunk: list[Entry]) -> None:
        characters[name] = sum(len(text) for _, _, fields in chunk for text in fields["texts"])
        chunks[name], examples[name] = len(chunk), staged(chunk)

    def flush(split: str, chunk: list[Entry]) -> None:
        add(f"{split}/{next(numbers[split]):05d}", chunk)

    with closing(sqlite3.connect("")) as seen:  # it spills to disk
        seen.execute("CREATE TABLE documents (hash INTEGER, split TEXT)")
        for file, position, outcome in raw.outcomes("Reading"):
            read += 1
            if isinstance(outcome, Rejected):
                entries.append(outcome.entry(file, position))
                if len(entries) == _REJECTS_TOGETHER:
                    rejects.append(staged(entries))
            elif isinstance(outcome, Skipped):
                skipped[str(outcome)] += 1
            elif cutoffs and _limit_rank(outcome) < cutoffs[outcome.split]:
                skipped["past_limit"] += 1
            else:
                seen.execute(
                    "INSERT INTO documents VALUES (?, ?)", [document_hash(outcome.texts), outcome.split]
                )
                found.update(compress((SUPPORT, DECISION), (outcome.quotes, outcome.decision)))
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
    size = max(_SMALLEST_CHUNK, sum(chunks.values()) // _FEWEST_CHUNKS)
    for name in [name for name, length in chunks.items() if length >= 2 * size]:
        whole, pieces = storage.read_json(workspace.staged(examples.pop(name))), chunks.pop(name) // size
        del characters[name]
        bounds = pairwise(piece * len(whole) // pieces for piece in range(pieces + 1))
        for piece, (start, end) in enumerate(bounds):
            add(f"{name}{PIECE}{piece:02d}", whole[start:end])
    topic_sample = staged([example for _, _, example in sorted(sample)])
    rejects.append(staged(entries))
    return Staged(
        chunks=chunks,
        examples=examples,
        rejects=rejects,
        topic_sample=topic_sample,
        read=read,
        skipped=dict(skipped),
        also_in_train=also_in_train,
        labels=sorted(found),
        characters=characters,
        expert_labelled=dict(expert_labelled),
    )


def _limit_cutoffs(raw: RawInput, limit: int) -> dict[str, int]:
    """The lowest rank that each split keeps. The first N would not do: sources are sorted by subject."""
    highest: dict[str, list[int]] = {split: [] for split in SPLITS}
    for _, _, outcome in raw.outcomes("Sampling"):
        if isinstance(outcome, Example):
            _keep_highest(highest[outcome.split], _limit_rank(outcome), limit)
    return {split: min([*ranks, _EXPERT_RANK]) for split, ranks in highest.items()}


def _limit_rank(example: Example) -> int:
    """Experts' labels are few, and the test set and the decision need them all. So no limit cuts them."""
    return _EXPERT_RANK if example.is_expert_labelled else sample_rank(example)


def sample_rank(example: Example) -> int:
    return stable_hash(example.id, "sample")


def _keep_highest(heap: list, item: object, size: int) -> None:
    (heapq.heappush if len(heap) < size else heapq.heappushpop)(heap, item)
