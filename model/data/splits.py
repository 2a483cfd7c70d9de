"""Which rows train a run, and which choose its checkpoint."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ...errors import UserError
from ...pipeline.datasets import ANSWER
from ...pipeline.shards import NO_ANSWER, TWIN, Row, Shard, ShardFolder, checksum, read_rows

HELD_OUT_SHARE = 8  # one labelled question in this many, up to --dev-examples


@dataclass(frozen=True)
class TrainingData:
    shards: list[Shard]
    left_out: frozenset[str]  # ids in those shards that are not trained on
    dev_rows: list[Row]
    unanswerable: frozenset[str] = frozenset()  # ids

    @classmethod
    def read(
        cls, folders: list[ShardFolder], dev_examples: int, label: str = ANSWER, unanswerable: bool = False
    ) -> "TrainingData":
        """Rows need an answer, and `label`. With `unanswerable`, those known to have none are kept too."""
        shards = _shards(folders, "train")
        if any(folder.reported_split == "dev" for folder in folders):
            labels = [own for own in folders[0].labels if all(own in folder.labels for folder in folders)]
            return cls._holding_out(shards, labels, dev_examples, unanswerable)
        dev, labels = _shards(folders, "dev"), list(dict.fromkeys([ANSWER, label]))
        if label == ANSWER and not any(NO_ANSWER in own.manifest["unusable_labels"] for own in folders):
            return cls(shards, frozenset(), list(read_rows(dev, limit=dev_examples)))

        left_out = frozenset(
            row["id"] for row in read_rows(shards, ["id", *labels]) if not all(map(row.get, labels))
        )
        labelled = (row for row in read_rows(dev) if all(map(row.get, labels)))
        data = cls(shards, left_out, list(islice(labelled, dev_examples)))
        wanted = "an answer" if label == ANSWER else f"an answer and its {label}"
        if not (has_examples := any(data.rows(["id"]))) or not data.dev_rows:
            raise UserError(
                f"No {'dev' if has_examples else 'train'} example has {wanted}. If the answers are under "
                "another name, preprocess again with --answer-column."
            )
        print(f"Training examples left out for lack of {wanted}: {len(left_out):,}.")
        return data

    @classmethod
    def _holding_out(
        cls, shards: list[Shard], labels: list[str], dev_examples: int, unanswerable: bool
    ) -> "TrainingData":
        """Where dev is the split that gets reported, a slice of train stands in for it."""
        ids, unlabelled, without_answer = [], set(), set()
        for row in read_rows(shards, ["id", "answerable", *labels]):
            ids.append(row["id"])
            if unanswerable and not row["answerable"]:
                without_answer.add(row["id"])
            elif not all(row[label] for label in labels):
                unlabelled.add(row["id"])
        labelled = sorted({*ids} - unlabelled - without_answer, key=lambda key: checksum(key.encode()))
        if len(labelled) < 2:
            raise UserError(
                f"Only {len(labelled)} of the {len(ids):,} training questions have usable "
                f"{' and '.join(labels)} labels. Training needs two or more."
            )
        held_out = set(labelled[: min(dev_examples, -(-len(labelled) // HELD_OUT_SHARE))])
        # An unanswerable question goes with its answerable twin, or training would have met it.
        stems = {key.removesuffix(TWIN) for key in held_out}
        held_out |= {key for key in without_answer if key.removesuffix(TWIN) in stems}
        print(f"Of {len(ids):,} training questions, {len(held_out):,} are held out as dev", end="")
        print(f", and {len(unlabelled):,} lack usable labels." if unlabelled else ".")
        dev_rows = [row for row in read_rows(shards) if row["id"] in held_out]
        return cls(shards, frozenset(held_out | unlabelled), dev_rows, frozenset(without_answer))

    def without(self, ids: Iterable[str]) -> "TrainingData":
        return replace(self, left_out=self.left_out.union(ids))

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
