"""Scoring dev takes under 15% of a run. The clock is the test's own."""

import time
from types import SimpleNamespace

import pytest
from support import logged

from hopgraph.model.gmqs.task import WordTask
from hopgraph.model.training import dev_budget, loop
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.train import train


@pytest.fixture
def timed_run(shards, tmp_path, monkeypatch):
    """A step takes 10 seconds, and there are 3 in an epoch. Gives the seconds, and each score's examples."""

    def run(seconds_an_example, is_improving=True, **flags):
        spent, scored, step = {"training": 0, "dev": 0}, [], Optimiser.step

        def timed_step(*arguments):
            spent["training"] += 10
            return step(*arguments)

        def dev_score(task, rows):
            spent["dev"] += seconds_an_example * len(rows)
            scored.append(len(rows))
            return len(scored) * is_improving

        clock = SimpleNamespace(monotonic=lambda: sum(spent.values()), time=time.time)
        for module in (loop, dev_budget):
            monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(Optimiser, "step", timed_step)
        monkeypatch.setattr(WordTask, "dev_score", dev_score)
        read = loop.TrainingData.read
        monkeypatch.setattr(
            loop.TrainingData,
            "read",
            lambda *given: (data := read(*given)).dev_rows.extend(data.dev_rows * 74) or data,
        )
        train(model="gmqs-ext", data=[str(shards)], output=str(tmp_path), preset="tiny", **flags)
        return spent, scored

    return run


@pytest.mark.parametrize("seconds_an_example", [0.2, 1, 2])
@pytest.mark.parametrize(
    "flags", [{"max_minutes": 4}, {"epochs": 12}, {"epochs": 15, "patience": 1, "is_improving": False}]
)
def test_dev_keeps_within_its_share(timed_run, seconds_an_example, flags):
    spent, scored = timed_run(seconds_an_example, **flags)
    assert 0 < spent["dev"] <= 0.15 * sum(spent.values())
    assert scored[-1] < 300


def test_where_there_is_time_all_of_dev_is_scored_after_every_epoch(timed_run, tmp_path):
    _, scored = timed_run(0.001, epochs=4)
    assert scored[-4:] == [300] * 4
    assert [entry["step"] for entry in logged(tmp_path) if "dev" in entry] == [3, 6, 9, 12]


def test_the_starting_weights_are_scored_on_the_same_examples(timed_run, extractive_run, tmp_path):
    spent, scored = timed_run(0.2, max_minutes=5, init=str(extractive_run))
    steps = [entry["step"] for entry in logged(tmp_path) if "dev" in entry]
    assert (steps[0], len(set(scored[-len(steps) :]))) == (0, 1)
    assert spent["dev"] <= 0.15 * sum(spent.values())
