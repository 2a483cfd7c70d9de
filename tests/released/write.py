"""Write small shards and a run of each kind, with what they answer. test_released.py opens them.

Run it with a release's own code, in RELEASE/hopgraph, once for each format version:

    PYTHONPATH=RELEASE:RELEASE/hopgraph/tests python tests/released/write.py tests/released/format-1

Names after the folder limit it to those runs, for a version that changes only them.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from support import SAMPLE, interrupt_at, is_compared, read_json_lines, trial_records
from support.backbones import save_backbone
from support.multihop import question, save_language_model

from hopgraph.evaluate import evaluate
from hopgraph.pipeline.launch import preprocess
from hopgraph.train import train

NARROW = {"width": 16, "heads": 2, "feed_forward": 16, "graph_heads": 2, "dev_examples": 2}
OWN = NARROW | {"pointer_width": 8, "vocabulary_size": 150, "min_answer_words": 4, "max_answer_words": 14}
ON_BACKBONE = NARROW | {"window": 80, "max_answer_words": 14}
PAPER = {"preset": "paper", "sentence_layers": 1, "decoder_layers": 1, "max_sentences": 4}
HGN = {"model": "hgn", "data": ["hotpotqa"], "selector_encoder": "encoder", "selector_width": 16}
HGN |= {"selector_dropout": 0.0, "selector_feature_dropout": 0.0}
RUNS = {
    "gmqs-ext": OWN | {"model": "gmqs-ext"},
    "gmqs-abs": OWN | {"model": "gmqs-abs", "multi_hop": "rgcn"},
    "gmqs-ext-joint": OWN | {"model": "gmqs-ext-joint", "multi_hop": "hgn"},
    "gmqs-abs-joint": OWN | {"model": "gmqs-abs-joint"},
    "paper": OWN | PAPER | {"model": "gmqs-abs-joint"},
    "mhpgm": OWN | {"model": "gmqs-ext", "multi_hop": "mhpgm"},
    "msg": OWN | {"model": "gmqs-ext", "multi_hop": "msg"},
    "on-bert": ON_BACKBONE | {"model": "gmqs-ext", "backbone": "bert"},
    "on-t5": ON_BACKBONE
    | {"model": "gmqs-abs-joint", "backbone": "t5", "checked_search": True, "judge": "none"},
    "facts": NARROW | {"model": "gmqs-ext", "data": ["hotpotqa"], "vocabulary_size": 150},
    "decisions": OWN | {"model": "gmqs-abs-joint", "data": ["decisions"], "judge": "none"},
    "hgn": HGN | {"reader_encoder": "encoder", "reader_strategy": "adapters", "reader_adapter_width": 4},
    "hgn-selector": HGN | {"stage": "selector"},
    "unfinished": OWN | {"model": "gmqs-abs-joint", "max_steps": 9},
}


def write_shards():
    shutil.copytree(SAMPLE, "raw")
    preprocess(dataset="wikihow", input="raw", output="wikihow", workers=1)
    shutil.rmtree("raw")
    Path("raw").mkdir()
    for split, numbers in {"train": range(24), "dev": range(100, 104)}.items():
        Path(f"raw/{split}.json").write_text(json.dumps([question(number) for number in numbers]))
    preprocess(dataset="hotpotqa", input="raw", output="hotpotqa", coreference="lexical", workers=1)
    shutil.rmtree("raw")
    Path("raw.json").write_text(json.dumps(trial_records()))
    preprocess(dataset="custom", input="raw.json", output="decisions", coreference="lexical", workers=1)
    Path("raw.json").unlink()


def write_run(name, flags, scratch):
    flags = {"data": ["wikihow"], "preset": "tiny", "max_steps": 12, "output": f"runs/{name}"} | flags
    with interrupt_at(4 if name == "unfinished" else 0, signal.SIGINT), suppress(KeyboardInterrupt):
        train(**flags)
    shutil.rmtree(f"runs/{name}/tensorboard")
    evaluate(run=flags["output"], data=flags["data"][0], output=f"{scratch}/answers")

    # One step on all of the training split has a loss that no order of the examples changes.
    step = {"batch_size": 32, "dropout": 0.0, "precision": "fp32"}
    step = {f"selector_{key}": value for key, value in step.items()} if flags["model"] == "hgn" else step
    step |= {"model": flags["model"], "data": flags["data"], "init": flags["output"], "max_steps": 1}
    train(**step, output=f"{scratch}/{name}")
    return {
        "flags": flags,
        "predictions": read_json_lines(f"{scratch}/answers/predictions.jsonl"),
        "step": step,
        "loss": next(e["loss"] for e in read_json_lines(f"{scratch}/{name}/log.jsonl") if is_compared(e)),
    }


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])  # so that the runs hold relative paths
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HOPGRAPH_CACHE"] = scratch
        write_shards()
        save_language_model("encoder")
        backbones = [save_backbone(family, "wikihow", family) for family in ("bert", "t5")]
        expected = {
            name: write_run(name, flags, scratch)
            for name, flags in RUNS.items()
            if name in (sys.argv[2:] or RUNS)
        }
    for folder in backbones:
        shutil.rmtree(folder)
    Path("expected.json").write_text(json.dumps(expected) + "\n")
