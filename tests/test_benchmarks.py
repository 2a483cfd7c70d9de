"""A speed ratio means something only if both sides do the same work."""

from functools import partial

from support import SAMPLE, rows_of

from hopgraph.benchmarks.plain_loop import agreement, plain_loop
from hopgraph.benchmarks.timing import measure
from hopgraph.pipeline.launch import preprocess
from hopgraph.pipeline.shards import SPLITS


def test_the_plain_loop_gives_the_pipelines_annotations(tmp_path):
    preprocess(dataset="wikihow", input=str(SAMPLE), output=str(tmp_path), workers=1)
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
