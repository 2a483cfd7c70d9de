"""A speed ratio means something only if both sides do the same work."""

import time
from functools import partial
from itertools import islice

import pytest
from support import CPU, SAMPLE, rows_of
from support.raw import quick_preprocess

from hopgraph.benchmarks.gpu_check import measure_presets, table
from hopgraph.benchmarks.models import Bench
from hopgraph.benchmarks.plain_loop import agreement, plain_loop
from hopgraph.benchmarks.timing import measure
from hopgraph.model.gmqs.settings import tiny
from hopgraph.pipeline.shards import SPLITS


@pytest.mark.system
def test_the_plain_loop_gives_the_pipelines_annotations(tmp_path):
    quick_preprocess(dataset="wikihow", input=str(SAMPLE), output=str(tmp_path), coreference="rules")
    ours = [row for split in SPLITS for row in rows_of(tmp_path, split)]
    plain = list(plain_loop(str(SAMPLE)))
    same = agreement(plain, ours)
    assert same.pop("topics") > 0.85  # gensim starts each inference from random numbers
    assert same == {"tokens": 1, "neighbours": 1, "clusters": 1, "oracles": 1}

    plain[0]["oracles"] = []
    assert agreement(plain, ours)["oracles"] == 27 / 28


def test_a_sides_peak_memory_leaves_out_the_launchers():
    ballast = b"x" * (512 << 20)
    does_nothing = partial(partial, int, 1)
    assert measure({"idle": does_nothing}, repeats=1)["idle"]["peak_mib"] < len(ballast) >> 20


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
