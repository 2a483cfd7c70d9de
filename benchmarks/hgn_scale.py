"""The disk and memory that HGN's `base` preset takes, on some shards and on ten copies of them.

A one-layer model of the same width stands in for the pretrained models, since it caches just as much for each
question. The real reader's memory does not grow with the data, and is counted separately on the meta device.
"""

import argparse
import json
import os
import shutil
from functools import partial
from pathlib import Path

import torch
import transformers

from ..model.hgn.passage import MAX_TOKENS, PassageBatch
from ..model.hgn.reader import SpanReader
from ..model.hgn.settings import base
from ..pipeline.shards import FITTED, MANIFEST, ShardFolder, checksum, encode_rows
from .memory import COPIES_PER_WEIGHT, PeakMemory
from .timing import Work, measure, run_hopgraph

WORK = Path("build/bench/hgn_scale").resolve()
SCALE = 10
FULL_SIZE = 90_447  # the questions in HotpotQA's training set


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hopgraph.benchmarks.hgn_scale", description=__doc__)
    parser.add_argument("shards", help="of HotpotQA")
    source = ShardFolder(parser.parse_args().shards)
    print(f"The reader's largest step needs {_largest_step_gib():.1f} GiB on its device.", flush=True)
    shutil.rmtree(WORK, ignore_errors=True)
    _save_stand_in(base().selector.encoder, WORK / "model")
    table = []
    for copies in (1, SCALE):
        folder = WORK / str(copies)
        questions = _write_copies(source, copies, folder / "shards")
        (measured,) = measure({f"{questions:,} questions": partial(_train, folder, questions)}, 1).values()
        table.append([questions, _mib(folder / "shards"), _mib(folder / "cache"), measured["peak_mib"]])
    few, many = table
    further = (FULL_SIZE - many[0]) / (many[0] - few[0])
    table.append([big + max(big - small, 0) * further for small, big in zip(few, many, strict=True)])
    print("| Questions | Shards, MiB | Cache, MiB | Peak memory, MiB |\n|---|---|---|---|")
    print("\n".join(f"| {' | '.join(f'{cell:,.0f}' for cell in row)} |" for row in table))
    print("The last row continues the line through the other two.")


def _largest_step_gib() -> float:
    """The memory of the reader's largest step, in fp32 with unfused attention. A GPU in bf16 needs less."""
    settings = base().reader
    config = transformers.AutoConfig.from_pretrained(settings.encoder)
    with torch.device("meta"):
        reader = SpanReader(settings, transformers.AutoModelForQuestionAnswering.from_config(config), False)
        ids = torch.zeros(settings.batch_tokens // MAX_TOKENS, MAX_TOKENS, dtype=torch.long)
        spans, facts = ids[:, None] > ids[:, :, None], ids[:, : settings.sentences].float()
        mask = ~spans[:, None]  # transformers would read a 2-D mask's values, and meta tensors have none
        with PeakMemory() as counted:
            batch = PassageBatch(ids, ids, mask, ids, spans, ids[:, 0], ids, facts, spans[:, 0, 0])
            reader(batch)["loss"].backward()
    return (counted.peak + COPIES_PER_WEIGHT * sum(weights.nbytes for weights in reader.parameters())) / 2**30


def _save_stand_in(name: str, folder: Path) -> None:
    config = transformers.AutoConfig.from_pretrained(name, num_hidden_layers=1, intermediate_size=16)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)


def _write_copies(source: ShardFolder, copies: int, folder: Path) -> int:
    """Write `copies` copies of the training split, and return the number of questions.

    Each copy's questions are changed slightly, so that copies cannot share a cache entry.
    """
    shutil.copytree(Path(source.path, FITTED), folder / FITTED)
    entries: list[dict] = []
    for copy in range(copies):
        for shard in source.shards("train"):
            rows = shard.read().to_pylist()
            data = encode_rows(
                [row | {name: f"{row[name]} {copy}" for name in ("id", "question")} for row in rows]
            )
            path = f"{len(entries)}.parquet"
            (folder / path).write_bytes(data)
            entries.append(
                {
                    "path": path,
                    "split": "train",
                    "rows": len(rows),
                    "size": len(data),
                    "sha256": checksum(data),
                }
            )
    (folder / MANIFEST).write_text(json.dumps(source.manifest | {"shards": entries}))
    return sum(entry["rows"] for entry in entries)


def _train(folder: Path, questions: int) -> Work:
    def work() -> int:
        os.environ["HOPGRAPH_CACHE"] = str(folder / "cache")
        models = [f"--{stage}-encoder={WORK / 'model'}" for stage in ("selector", "reader")]
        paths = [f"--data={folder / 'shards'}", f"--output={folder / 'run'}"]
        run_hopgraph("train", "--model=hgn", "--preset=base", "--max-steps=2", *models, *paths)
        return questions

    return work


def _mib(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


if __name__ == "__main__":
    main()
