"""Paths and builders that several test files use. They need only the trainer's libraries."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from hopgraph.cli import main
from hopgraph.model.gmqs.batch import collate
from hopgraph.model.gmqs.settings import tiny
from hopgraph.model.gmqs.system import GmqsSystem
from hopgraph.pipeline.shards import VOCABULARY, ShardFolder, Vocabulary, read_rows

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "sample"
REAL_DATA = ROOT.parent / "shared" / "data"
CPU = torch.device("cpu")

needs_real_data = pytest.mark.skipif(not REAL_DATA.exists(), reason=f"no real data in {REAL_DATA}")


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def rows_of(shards, split="train"):
    return list(read_rows(ShardFolder(str(shards)).shards(split)))


def vocabulary_of(shards):
    return Vocabulary.from_json(ShardFolder(str(shards)).fitted_files()[VOCABULARY])


def untrained(shards, model="gmqs-abs-joint", device=CPU, **changes):
    torch.manual_seed(0)
    system = GmqsSystem(model, replace(tiny(), **changes), vocabulary_of(shards), device)
    system.network.eval()
    return system


def batch_of(system, rows):
    return collate([system.batcher.featurise(row) for row in rows])


def hopgraph(*arguments):
    main([str(argument) for argument in arguments])


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT)


def loaded_after(code):
    result = python("-c", f"{code}\nimport sys; print(*sys.modules)")
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


def evaluate(shards, output, *flags):
    hopgraph("evaluate", "--data", shards, "--output", output, *flags)
    return json.loads((output / "metrics.json").read_text()), read_json_lines(output / "predictions.jsonl")
