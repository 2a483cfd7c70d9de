"""Checks that the two sides of each benchmark do the same work, or their speed ratio would mean nothing."""

import time
from dataclasses import replace
from functools import partial
from itertools import islice

import pytest
from support import CPU, SAMPLE, rows_of
from support.backbones import save_backbone
from support.raw import quick_preprocess

from hopgraph.benchmarks import backbone
from hopgraph.benchmarks.gpu_check import measure_presets, table
from hopgraph.benchmarks.memory import peak_gib
from hopgraph.benchmarks.models import Bench
from hopgraph.benchmarks.plain_loop import agreement, plain_loop
from hopgraph.benchmarks.timing import measure
from hopgraph.model.gmqs.settings import base, tiny
from hopgraph.pipeline.shards import SPLITS
from hopgraph.train import train


@pytest.mark.system
def test_the_plain_loop_gives_the_pipelines_annotations(tmp_path):
    quick_preprocess(dataset="wikihow", input=str(SAMPLE), output=str(tmp_path), coreference="rules")
    ours = [row for split in SPLITS for row in rows_of(tmp_path, split)]
    plain = list(plain_loop(str(SAMPLE)))
    same = agreement(plain, ours)
    assert same.pop("topics") > 0.85  # gensim starts each inference from random numbers
    assert same == {"tokens": 1, "neighbours": 1, "clusters": 1, "entities": 1, "oracles": 1}

    plain[0]["oracles"] = []
    assert agreement(plain, ours)["oracles"] == 27 / 28


def test_peak_memory_leaves_out_that_of_the_parent_process():
    ballast = b"x" * (512 << 20)
    does_nothing = partial(partial, int, 1)
    assert measure({"idle": does_nothing}, repeats=1)["idle"]["peak_mib"] < len(ballast) >> 20


def test_the_limit_on_a_batchs_tokens_keeps_the_largest_base_step_within_a_16_gib_device():
    assert peak_gib(base(), words=42) < 16 < peak_gib(replace(base(), batch_tokens=2**31), words=42)


def test_bart_gets_the_same_text_in_the_same_batches(shards):
    bench = Bench(str(shards), tiny(), steps=4)
    ours, bart = (islice(bench.loader(task).batches(CPU), 4) for task in (bench.ours(), bench.bart()))
    for batch, peer in zip(ours, bart, strict=True):
        ((batch, _),), ((peer, _),) = batch.parts, peer.parts
        assert peer.mask.sum(dim=1).equal(batch.questions.lengths() + batch.documents.lengths())
        assert (peer.labels >= 0).sum(dim=1).equal(batch.answers.lengths())


@pytest.mark.system
def test_gpu_checks_table_has_a_figure_or_says_why_not(shards):
    results = measure_presets(str(shards), ["tiny"], time.monotonic() + 300, sides=("BART",))
    assert min(results["tiny", "BART"]) > 0
    assert table(measure_presets(str(shards), ["tiny"], deadline=0)).count("out of time") == 3


@pytest.mark.parametrize("by_paragraph", [False, True])
def test_the_plain_writer_gets_the_same_passages_and_both_sides_finish(shards, tmp_path, by_paragraph):
    flags = {"preset": "tiny", "max_steps": 1, "max_answer_words": 60, "dev_examples": 1, "judge": "none"}
    flags |= {"backbone": save_backbone("t5", shards, tmp_path / "t5"), "by_paragraph": by_paragraph}
    train(model="gmqs-abs-joint", data=[str(shards)], output=(run := str(tmp_path / "run")), **flags)
    task, rows = backbone._open(run, str(shards), "dev")
    plain = backbone.plain_inputs(task, backbone.plain_passages(task, rows)).attention_mask.sum(dim=1)
    ours = [length for row in rows for length in task.encode(row)["passage_lengths"]]
    assert plain.tolist() == pytest.approx(ours, abs=3)  # a space before a text changes its first tokens
    sides = (backbone._train_ours, partial(backbone._train_plain, is_sorted=True))
    sides += (backbone._answer_ours, partial(backbone._answer_plain, is_sorted=False))
    assert [side(run, str(shards))() for side in sides] == [12, 12, 4, 4]
