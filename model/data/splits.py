"""Which rows train a run, and which choose its checkpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from ...errors import UserError
from ...pipeline.shards import NO_ANSWER, Row, Shard, ShardFolder, checksum, read_rows

HELD_OUT_SHARE = 8  # one labelled question in this many, up to --dev-examples


@dataclass(frozen=True)
class TrainingData:
    shards: list[Shard]
    left_out: frozenset[str]  # ids in those shards that are not trained on
    dev_rows: list[Row]

    @classmethod
    def read(cls, folders: list[ShardFolder], dev_examples: int) -> "TrainingData":
        shards = _shards(folders, "train")
        if any(folder.reported_split == "dev" for folder in folders):
            labels = [label for label in folders[0].labels if all(label in own.labels for own in folders)]
            return cls._holding_out(shards, labels, dev_examples)
        dev = _shards(folders, "dev")
        if not any(NO_ANSWER in folder.manifest["unusable_labels"] for folder in folders):
            return cls(shards, frozenset(), list(read_rows(dev, limit=dev_examples)))

        left_out = frozenset(row["id"] for row in read_rows(shards, ["id", "answer"]) if not row["answer"])
        data = cls(
            shards, left_out, list(islice((row for row in read_rows(dev) if row["answer"]), dev_examples))
        )
        if not (has_examples := any(data.rows(["id"]))) or not data.dev_rows:
            raise UserError(
                f"No {'dev' if has_examples else 'train'} example has an answer. If the answers are under "
                "another name, preprocess again with --answer-column."
            )
        print(f"Training examples left out for lack of an answer: {len(left_out):,}.")
        return data

    @classmethod
    def _holding_out(cls, shards: list[Shard], labels: list[str], dev_examples: int) -> "TrainingData":
        """Where dev is the split that gets reported, a slice of train stands in for it."""
        ids, unlabelled = [], set()
        for row in read_rows(shards, ["id", *labels]):
            ids.append(row["id"])
            if not all(row[label] for label in labels):
                unlabelled.add(row["id"])
        labelled = sorted({*ids} - unlabelled, key=lambda key: checksum(key.encode()))
        if len(labelled) < 2:
            raise UserError(
                f"Only {len(labelled)} of the {len(ids):,} training questions have usable "
                f"{' and '.join(labels)} labels. Training needs two or more."
            )
        held_out = set(labelled[: min(dev_examples, -(-len(labelled) // HELD_OUT_SHARE))])
        print(f"Of {len(ids):,} training questions, {len(held_out):,} are held out as dev", end="")
        print(f", and {len(unlabelled):,} lack usable labels." if unlabelled else ".")
        dev_rows = [row for row in read_rows(shards) if row["id"] in held_out]
        return cls(shards, frozenset(held_out | unlabelled), dev_rows)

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
