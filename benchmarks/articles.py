"""Samples WikiHow's articles, and writes the sample as a raw input folder."""

import csv
import heapq
from pathlib import Path
from typing import Any

from ..pipeline.example import Example, Rejected, Skipped, stable_hash
from ..pipeline.sources.raw_input import RawInput
from ..pipeline.sources.records import read_records

_DEV_EVERY = 100  # one article in this many is dev, so that the shards can be trained on


def sample_articles(folder: Path, articles: int) -> list[dict[str, str]]:
    """A repeatable sample of the raw training records, chosen by a hash of their titles."""
    raw = RawInput("wikihow", str(folder))

    def is_training(record: Any) -> bool:
        try:
            example: Example = raw.source.example(record, "")
        except (Rejected, Skipped):
            return False
        return example.split == "train"

    records = (record for file in raw.files for _, record in read_records(file, raw.source.layout))
    usable = (record for record in records if isinstance(record, dict) and is_training(record))
    return heapq.nsmallest(articles, usable, key=lambda record: stable_hash(record["title"], "bench"))


def write_articles(records: list[dict[str, str]], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "articles.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    (folder / "all_val.txt").write_text("".join(f"{r['title']}\n" for r in records[::_DEV_EVERY]), "utf-8")
    return folder
