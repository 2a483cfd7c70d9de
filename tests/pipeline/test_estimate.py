"""The time estimate that `preprocess` prints before it starts."""

from support import SAMPLE
from support.raw import quick_preprocess

from hopgraph.pipeline.sharding.estimate import time_estimate
from hopgraph.pipeline.sharding.staging import Staged

PUBMEDQA = Staged(
    chunks={"train/00000": 190_000, "train/00001": 450, "dev/00000": 21_319, "test/00000": 500},
    characters={"train/00000": 290_000_000},
    expert_labelled={"train": 450, "dev": 50, "test": 500},
    **dict.fromkeys(("examples", "rejects", "topic_sample", "read", "skipped", "also_in_train", "labels")),
)


def test_a_long_job_says_what_a_limit_would_do():
    assert time_estimate(PUBMEDQA, "rules", 2) == (
        "Expect 212,269 examples to take about 68 minutes with 2 workers. "
        "--limit 2000 would keep 4,500 of them, and take about 2 minutes."
    )
    assert "about 2.3 hours of one core's time" in time_estimate(PUBMEDQA, "rules", None)
    assert "about 8 minutes with 2 workers" in time_estimate(PUBMEDQA, "lexical", 2)


def test_the_count_under_a_limit_includes_all_expert_labelled_examples():
    assert PUBMEDQA.kept_by_limit(100) == 450 + 100 + 500


def test_a_short_job_gives_only_its_time(tmp_path, capsys):
    quick_preprocess(dataset="wikihow", input=str(SAMPLE), output=str(tmp_path))
    assert "Expect 28 examples to take about 1 minute with 1 worker.\n" in capsys.readouterr().out
