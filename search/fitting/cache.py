"""Caches the pretrained models' outputs on disk, since fitting and benchmarks mostly repeat their inputs."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...model.prompts import SpanAnswer
from ...pipeline.shards import checksum
from ..system import SearchSystem


class CachedSearchSystem(SearchSystem):
    def __init__(self, path: Path) -> None:
        super().__init__()
        path.parent.mkdir(parents=True, exist_ok=True)
        self.cache = sqlite3.connect(path, timeout=600)
        self.cache.execute("PRAGMA journal_mode = WAL")
        self.cache.execute("CREATE TABLE IF NOT EXISTS outputs (input TEXT PRIMARY KEY, output BLOB)")
        embed, score, read = self.embedder.embed, self.cross_encoder.score, super().read

        def vectors(texts: Sequence[str]) -> np.ndarray:
            stored = self._cached("embed", texts, lambda new: [vector.tobytes() for vector in embed(new)])
            return np.array([np.frombuffer(vector, np.float32) for vector in stored])

        def replies(prompts: Sequence[Any]) -> list[SpanAnswer]:
            stored = self._cached("read", prompts, lambda new: list(map(json.dumps, read(new))))
            return [SpanAnswer(*json.loads(reply)) for reply in stored]

        vars(self.embedder)["embed"] = vectors
        vars(self.cross_encoder)["score"] = lambda pairs: np.array(self._cached("score", pairs, score))
        vars(self)["read"] = replies

    def _cached(self, model: str, inputs: Sequence, compute: Callable[[list], Any]) -> list:
        """Each input's output, from the cache where possible. The rest are computed and stored."""
        keys = [checksum(json.dumps([model, input]).encode()) for input in inputs]
        query = "SELECT input, output FROM outputs WHERE input = ?"
        outputs = dict(row for key in keys for row in self.cache.execute(query, [key]))
        if new := {key: input for key, input in zip(keys, inputs, strict=True) if key not in outputs}:
            computed = dict(zip(new, compute(list(new.values())), strict=True))
            with self.cache:
                self.cache.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", computed.items())
            outputs |= computed
        return [outputs[key] for key in keys]
