"""Which rows train a run, and which choose its checkpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ...errors import UserError
from ...pipeline.shards import NO_ANSWER, Row, Shard, ShardFolder, checksum, read_rows

HELD_OUT_SHARE = 8  # one labelled HotpotQA question in this many, up to --dev-examples


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    shards: list[Shard]
    left_out: frozenset[str]  # ids in those shards that are not trained on
    examples: int
    dev_rows: list[Row]

    @classmethod
    def read(cls, folders: list[ShardFolder], dev_examples: int) -> "TrainingData":
        shards = _shards(folders, "train")
        if any(folder.is_hotpotqa for folder in folders):
            return cls._holding_out(shards, dev_examples)
        dev = _shards(folders, "dev")
        if any(NO_ANSWER in folder.manifest["unusable_labels"] for folder in folders):
            return cls._with_answers(shards, dev, dev_examples)
        dev_rows = list(read_rows(dev, limit=dev_examples))
        return cls(
            shards=shards, left_out=frozenset(), examples=sum(s.rows for s in shards), dev_rows=dev_rows
        )

    @classmethod
    def _with_answers(cls, shards: list[Shard], dev: list[Shard], dev_examples: int) -> "TrainingData":
        left_out = frozenset(row["id"] for row in read_rows(shards, ["id", "answer"]) if not row["answer"])
        examples = sum(row["id"] not in left_out for row in read_rows(shards, ["id"]))
        dev_rows = list(islice((row for row in read_rows(dev) if row["answer"]), dev_examples))
        if not examples or not dev_rows:
            raise UserError(
                f"No {'dev' if examples else 'train'} example has an answer. If the answers are under "
                "another name, preprocess again with --answer-column."
            )
        print(f"Training examples left out for lack of an answer: {len(left_out):,}.")
        return cls(shards=shards, left_out=left_out, examples=examples, dev_rows=dev_rows)

    @classmethod
    def _holding_out(cls, shards: list[Shard], dev_examples: int) -> "TrainingData":
        """HotpotQA's dev split is the one that gets reported, so a slice of train stands in for it."""
        ids, unlabelled = [], set()
        for row in read_rows(shards, ["id", "answer", "support"]):
            ids.append(row["id"])
            if not (row["answer"] and row["support"]):
                unlabelled.add(row["id"])
        labelled = [key for key in dict.fromkeys(ids) if key not in unlabelled]
        if len(labelled) < 2:
            raise UserError(
                f"Only {len(labelled)} of the {len(ids):,} training questions have an answer and supporting "
                "facts in their context. Training needs two or more."
            )
        labelled.sort(key=lambda key: checksum(key.encode()))
        held_out = set(labelled[: min(dev_examples, -(-len(labelled) // HELD_OUT_SHARE))])
        left_out = frozenset(held_out | unlabelled)
        print(f"Of {len(ids):,} training questions, {len(held_out):,} are held out as dev", end="")
        print(f", and {len(unlabelled):,} lack usable labels." if unlabelled else ".")
        return cls(
            shards=shards,
            left_out=left_out,
            examples=sum(key not in left_out for key in ids),
            dev_rows=[row for row in read_rows(shards) if row["id"] in held_out],
        )

    def rows(self, columns: Sequence[str] | None = None) -> Iterator[Row]:
        return (row for row in read_rows(self.shards, columns) if row["id"] not in self.left_out)


def _shards(folders: list[ShardFolder], split: str) -> list[Shard]:
    shards = [shard for folder in folders for shard in folder.shards(split) if shard.rows]
    if not shards:
        raise UserError(
            f"There is no {split} example in {', '.join(folder.path for folder in folders)}. Training needs "
            "a train split, and a dev split to choose its checkpoint. Preprocess more records."
        )
    return shards
