"""Stream raw files into bounded chunks, accounting for every record. Each chunk becomes one shard."""

import hashlib
import heapq
import json
from collections import Counter
from dataclasses import dataclass
from itertools import count

from . import storage
from .example import Example, Rejected, Skipped, stable_hash
from .raw_input import Outcome, RawInput
from .shards import SPLITS
from .workspace import Workspace

CHUNK_SIZE = 250
TOPIC_SAMPLE = 2_000  # training examples that LDA is fitted on


@dataclass(frozen=True)
class Staged:
    chunks: dict[str, int]  # examples, by a name such as "train/00000"
    read: int
    skipped: dict[str, int]  # by reason
    digest: str  # of every record's outcome

    def largest_first(self) -> list[str]:
        """The local runner deals chunks out in turn, so in this order its workers get equal shares."""
        return sorted(self.chunks, key=self.chunks.__getitem__, reverse=True)


def is_training(chunk: str) -> bool:
    return chunk.startswith("train/")


def stage(raw: RawInput, workspace: Workspace, limit: int | None) -> Staged:
    cutoffs = _limit_cutoffs(raw, limit) if limit else {}
    pending: dict[str, list[Outcome]] = {split: [] for split in SPLITS}
    numbers = {split: count() for split in SPLITS}
    chunks: dict[str, int] = {}
    sample: list[tuple[int, str, Example]] = []
    skipped: Counter[str] = Counter()
    read, digest = 0, hashlib.sha256()

    def flush(split: str) -> None:
        name = f"{split}/{next(numbers[split]):05d}"
        chunks[name] = len(pending[split])
        digest.update(storage.write_json(workspace.examples(name), pending[split]))
        pending[split].clear()

    with storage.create(workspace.staging_rejects) as rejects:
        for file, position, outcome in raw.outcomes("Reading"):
            read += 1
            if isinstance(outcome, Rejected):
                rejects.write(line := json.dumps(outcome.entry(file, position)).encode() + b"\n")
                digest.update(line)
            elif isinstance(outcome, Skipped):
                skipped[str(outcome)] += 1
            elif cutoffs and sample_rank(outcome) < cutoffs[outcome.split]:
                skipped["past_limit"] += 1
            else:
                pending[outcome.split].append((file, position, outcome))
                if len(pending[outcome.split]) == CHUNK_SIZE:
                    flush(outcome.split)
                if outcome.split == "train":
                    _keep_highest(sample, (sample_rank(outcome), outcome.id, outcome), TOPIC_SAMPLE)
    for split in SPLITS:
        if pending[split]:
            flush(split)
    storage.write_json(workspace.topic_sample, [example for _, _, example in sorted(sample)])
    return Staged(chunks, read, dict(skipped), digest.hexdigest())


def _limit_cutoffs(raw: RawInput, limit: int) -> dict[str, int]:
    """The lowest rank that each split keeps. The first N would not do: sources are sorted by subject."""
    highest: dict[str, list[int]] = {split: [] for split in SPLITS}
    for _, _, outcome in raw.outcomes("Sampling"):
        if isinstance(outcome, Example):
            _keep_highest(highest[outcome.split], sample_rank(outcome), limit)
    return {split: min(ranks, default=0) for split, ranks in highest.items()}


def sample_rank(example: Example) -> int:
    return stable_hash(example.id, "sample")


def _keep_highest(heap: list, item: object, size: int) -> None:
    (heapq.heappush if len(heap) < size else heapq.heappushpop)(heap, item)
