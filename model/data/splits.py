"""Decides which rows a run trains on, and which dev rows choose its checkpoint."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice, zip_longest
from operator import attrgetter

from ...errors import UserError
from ...pipeline.datasets import ANSWER, DECISION
from ...pipeline.row import Row
from ...pipeline.shards import NO_ANSWER, SECOND_ID_SUFFIX, Shard, ShardFolder, checksum, read_rows

HELD_OUT_SHARE = 8  # one labelled question in this many is held out, up to --dev-examples


@dataclass(frozen=True)
class TrainingData:
    shards: list[Shard]
    left_out: frozenset[str]  # ids in those shards that are not trained on
    dev_rows: list[Row]
    unanswerable: frozenset[str] = frozenset()  # ids of the questions that are labelled as having no answer

    @classmethod
    def read(
        cls, folders: list[ShardFolder], dev_examples: int, label: str = ANSWER, unanswerable: bool = False
    ) -> "TrainingData":
        """Read the train and dev splits, leaving out rows that lack an answer or the column `label`.

        If a folder's scores are reported on its dev split, part of train is held out as dev instead. In
        that case, `unanswerable` also keeps the questions that are labelled as having no answer.
        """
        shards = _shards(folders, "train")
        if any(folder.reported_split == "dev" for folder in folders):
            labels = [name for name in folders[0].labels if all(name in folder.labels for folder in folders)]
            return cls._holding_out(shards, labels, dev_examples, unanswerable)
        dev, labels = _shards(folders, "dev"), list(dict.fromkeys([ANSWER, label]))
        if label == ANSWER and not any(NO_ANSWER in folder.manifest["unusable_labels"] for folder in folders):
            return cls(shards, frozenset(), list(read_rows(dev, limit=dev_examples)))

        left_out = frozenset(
            row["id"] for row in read_rows(shards, ["id", *labels]) if not all(map(row.get, labels))
        )
        labelled = (row for row in read_rows(dev) if all(map(row.get, labels)))
        data = cls(shards, left_out, list(islice(labelled, dev_examples)))
        wanted = "an answer" if label == ANSWER else f"an answer and its {label}"
        has_examples = any(data.rows(["id"]))
        if not has_examples or not data.dev_rows:
            raise UserError(
                f"No {'dev' if has_examples else 'train'} example has {wanted}. If the answers are under "
                "another name, preprocess again with --answer-column."
            )
        if left_out:
            print(f"Training examples left out for lack of {wanted}: {len(left_out):,}.")
        return data

    @classmethod
    def _holding_out(
        cls, shards: list[Shard], labels: list[str], dev_examples: int, unanswerable: bool
    ) -> "TrainingData":
        """Hold out some training questions, chosen by hash, to serve as dev."""
        ids, unlabelled, without_answer = [], set(), set()
        for row in read_rows(shards, ["id", "answerable", *labels]):
            ids.append(row["id"])
            if unanswerable and not row["answerable"]:
                without_answer.add(row["id"])
            elif not all(map(row.get, labels)):
                unlabelled.add(row["id"])
        labelled = sorted({*ids} - unlabelled - without_answer, key=_shuffle_key)
        if len(labelled) < 2:
            raise UserError(
                f"Only {len(labelled)} of the {len(ids):,} training questions have usable "
                f"{' and '.join(labels)} labels. Training needs two or more."
            )
        held_out = set(labelled[: min(dev_examples, math.ceil(len(labelled) / HELD_OUT_SHARE))])
        # MuSiQue-Full has an unanswerable twin of each question. Hold it out too, or it would leak.
        held_out_pairs = {key.removesuffix(SECOND_ID_SUFFIX) for key in held_out}
        held_out |= {key for key in without_answer if key.removesuffix(SECOND_ID_SUFFIX) in held_out_pairs}
        print(f"Of {len(ids):,} training questions, {len(held_out):,} are held out as dev", end="")
        print(f", and {len(unlabelled):,} lack usable labels." if unlabelled else ".")
        dev_rows = [row for row in read_rows(shards) if row["id"] in held_out]
        return cls(shards, frozenset(held_out | unlabelled), dev_rows, frozenset(without_answer))

    def count(self) -> int:
        return sum(shard.rows for shard in self.shards) - len(self.left_out)

    def ids_by_preference(self) -> tuple[list[str], list[str]]:
        """Two shuffled lists of ids to draw a training sample from: the preferred ids, and the others.

        An id is preferred if its shard has every decision (yes, no and maybe). This finds the questions that
        people labelled: PQA-A, which is labelled by rule and is nearly all of PubMedQA, never says "maybe".
        The other ids alternate between the decisions, so that the commonest cannot fill a sample.
        """
        chunks = (list(pieces) for _, pieces in groupby(self.shards, attrgetter("chunk")))
        by_shard = [list(replace(self, shards=pieces).rows(["id", DECISION])) for pieces in chunks]
        decisions = [{row["decision"] for row in rows} - {""} for rows in by_shard]
        every = set().union(*decisions)
        preferred: list[str] = []
        others: dict[str, list[str]] = defaultdict(list)
        for rows, held in zip(by_shard, decisions, strict=True):
            for row in rows:
                if held == every:
                    preferred.append(row["id"])
                else:
                    others[row["decision"]].append(row["id"])
        turns = zip_longest(*(sorted(ids, key=_shuffle_key) for ids in others.values()))
        return sorted(preferred, key=_shuffle_key), [id for turn in turns for id in turn if id is not None]

    def only(self, ids: Iterable[str]) -> "TrainingData":
        kept, shards, left_out = set(ids), [], set[str]()
        for shard in self.shards:
            held = set(shard.read(["id"])["id"].to_pylist())
            if held & kept:
                shards.append(shard)
                left_out |= held - kept
        return replace(self, shards=shards, left_out=frozenset(left_out))

    def without(self, ids: Iterable[str]) -> "TrainingData":
        return replace(self, left_out=self.left_out.union(ids))

    def rows(self, columns: Sequence[str] | None = None) -> Iterator[Row]:
        for shard in self.shards:
            yield from kept_rows(shard, columns, self.left_out)


def kept_rows(shard: Shard, columns: Sequence[str] | None, left_out: frozenset[str]) -> list[Row]:
    table = shard.read(columns)
    return table.filter([id not in left_out for id in table["id"].to_pylist()]).to_pylist()


def _shuffle_key(id: str) -> str:
    """A sort key that gives a fixed, pseudo-random order."""
    return checksum(id.encode())


def _shards(folders: list[ShardFolder], split: str) -> list[Shard]:
    shards = [shard for folder in folders for shard in folder.shards(split) if shard.rows]
    if not shards:
        raise UserError(
            f"There is no {split} example in {', '.join(folder.path for folder in folders)}. Training needs "
            "a train split, and a dev split to choose its checkpoint. Preprocess more records, or give them "
            "a `split`: without one, all the questions on a document go to the same split."
        )
    return shards
