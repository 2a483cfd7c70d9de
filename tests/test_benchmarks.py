"""A speed ratio means something only if both sides do the same work."""

from functools import partial

from support import SAMPLE, rows_of

from hopgraph.benchmarks.plain_loop import agreement, plain_loop
from hopgraph.benchmarks.relations import neighbourhoods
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


def test_neighbourhoods_leave_out_the_question_and_self_loops():
    row = {
        "sentences": ["a", "b", "c", "d"],
        "neighbours": [[1], [0], [3], [2]],
        "topics": [0, 0, 0, 0, 1],
        "clusters": [[{"node": 0}, {"node": 1}, {"node": 4}]],
        "oracles": [[0, 1]],
    }
    assert neighbourhoods([row]) == {
        "semantic": (1, 1),
        "topical": (1.5, 1 / 2),
        "coreference": (0.5, 0),
        "every pair": (3, 1 / 3),
    }
