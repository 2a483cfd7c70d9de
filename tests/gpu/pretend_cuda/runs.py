"""Every kind of run trains, is interrupted, resumes and answers on the pretend GPU.

test_pretend_cuda.py runs this in a process of its own, with the shards and a folder to work in.
"""

import pretend_cuda  # isort: skip  (it must come before torch)

import json
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from support import ROOT, interrupt_at, rows_of
from support.backbones import save_backbone, save_judge

from hopgraph.model.data import loader
from hopgraph.model.systems import load_predictor
from hopgraph.model.training.run import Run
from hopgraph.train import train


def kinds(shards, work):
    released = ROOT / "tests" / "released"
    gmqs = {"data": [shards], "preset": "tiny", "dev_examples": 1, "max_answer_words": 10, "hops": 1}
    writing = gmqs | {"model": "gmqs-abs-joint", "checked_search": True}
    writing["judge"] = save_judge(shards, work / "judge")
    bert, t5, bart = (save_backbone(family, shards, work / family) for family in ("bert", "t5", "bart"))
    encoders = dict.fromkeys(("selector_encoder", "reader_encoder"), str(released / "format-1" / "encoder"))
    return {
        "abs-joint": writing,
        "abs": writing | {"model": "gmqs-abs", "multi_hop": "rgcn"},
        "ext-joint": gmqs | {"model": "gmqs-ext-joint", "multi_hop": "hgn"},
        "mhpgm": gmqs | {"model": "gmqs-ext", "multi_hop": "mhpgm"},
        "msg": gmqs | {"model": "gmqs-ext", "multi_hop": "msg"},
        "facts": gmqs | {"model": "gmqs-ext", "data": [str(released / "format-3" / "hotpotqa")]},
        "on-bert": gmqs | {"model": "gmqs-ext", "backbone": bert},
        "on-t5": writing | {"backbone": t5, "data": [str(released / "format-3" / "decisions")]},
        "on-bart": writing | {"backbone": bart, "backbone_frozen": 0.5},
        "hgn": {
            "model": "hgn",
            "data": [str(released / "format-3" / "hotpotqa")],
            "preset": "base",
            "reader_judge": t5,
            **encoders,
        },
    }


def exercise(flags):
    with interrupt_at(1, signal.SIGINT), suppress(KeyboardInterrupt):
        train(**flags)
    assert list(Path(flags["output"]).glob("*.checkpoint"))
    train(**flags)
    run, rows = Run(flags["output"]), rows_of(flags["data"][0], "dev")[:2]
    assert run.device.type == "cuda"
    system = load_predictor(run, {})
    assert all(prediction["evidence"] for prediction in system.predict(rows))
    assert system.trace(rows[0])[1].scores.size


if __name__ == "__main__":
    shards, work = sys.argv[1], Path(sys.argv[2])
    all_kinds, failures = kinds(shards, work), {}
    pretend_cuda.install()
    loader.GPU_WORKERS = 1
    for name, flags in all_kinds.items():
        try:
            exercise(flags | {"max_steps": 2, "output": str(work / "runs" / name)})
            failures[name] = ""
        except Exception:
            failures[name] = traceback.format_exc()
    (work / "failures.json").write_text(json.dumps(failures))
