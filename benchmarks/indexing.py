"""Times `hopgraph index`: against sentence-transformers, at ten times the size, and after one edit."""

import json
import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from ..model.revisions import REVISIONS
from ..search.fitting.questions import read_records
from ..search.index import launch
from ..search.index.lookup import Index
from ..search.index.tables import read_manifest
from ..search.rankers import EMBEDDER, Embedder
from .timing import Work, measure, run_hopgraph

WORK = Path("build/bench/search")
SCALE = 10
_FILES = 1_000
_PEER = "sentence-transformers, embedding alone"


class _RandomEmbedder(Embedder):
    """Returns random vectors, so that the rest of the indexing can be timed at scale."""

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.random.default_rng(0).normal(size=(len(texts), 384))


def indexing(collections: Path) -> None:
    whole = collections / "2wiki/corpus.jsonl"
    records = read_records(whole)
    WORK.mkdir(parents=True, exist_ok=True)
    copies = [
        {name: f"{text} {copy}" for name, text in record.items()}
        for copy in range(SCALE)
        for record in records
    ]
    runs = {
        "tenth": (_write_records("tenth", records[::SCALE]), True),
        "2wiki": (whole, True),
        "2wiki, not embedded": (whole, False),
        "tenfold, not embedded": (_write_records("tenfold", copies), False),
    }
    sides = {name: partial(_ours, input, WORK / name, embeds) for name, (input, embeds) in runs.items()}
    results = measure(sides | {_PEER: partial(_peer, WORK / "2wiki")}, 1)
    print_row("Indexing", "Passages", "Seconds", "Peak MiB of a process")
    for name, result in results.items():
        passages = read_manifest(str(WORK / ("2wiki" if name == _PEER else name)))["passages"]
        print_row(name, f"{passages:,}", f"{1 / result['median']:.0f}", f"{result['peak_mib']:,}")

    folder = WORK / "files"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, record in enumerate(records[:_FILES]):
        (folder / f"{number}.md").write_text(f"# {record['title']}\n\n{record['text']}", encoding="utf-8")
    update = partial(run_hopgraph, "index", f"--input={folder}", f"--output={WORK / 'files-index'}")
    update()
    (folder / "500.md").write_text(f"It was changed at {time.time()}.")
    print(f"One changed file among {_FILES:,}: {seconds(update):.1f} s")


def _write_records(name: str, records: list[dict[str, Any]]) -> Path:
    path = WORK / f"{name}.jsonl"
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def _ours(input: Path, output: Path, embeds: bool) -> Work:
    def work() -> int:
        if embeds:
            run_hopgraph("index", f"--input={input}", f"--output={output}")
        else:
            with mock.patch.object(launch, "Embedder", _RandomEmbedder):
                launch.build_index(str(input), str(output), (), "auto", None, ())
        return 1

    shutil.rmtree(output, ignore_errors=True)
    return work


def _peer(folder: Path) -> Work:
    """Embed the same passages with sentence-transformers' defaults. Its start-up is not timed; ours is."""
    from sentence_transformers import SentenceTransformer

    index, model = Index.open(str(folder)), SentenceTransformer(EMBEDDER, revision=REVISIONS[EMBEDDER])
    texts = [index.passage(id).labelled for id in range(len(index))]

    def work() -> int:
        model.encode(texts)
        return 1

    return work


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
