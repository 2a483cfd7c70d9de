from collections import Counter
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from torch.utils.data import DataLoader

from hopgraph.model.data.sampler import WINDOW, Epoch

SHARDS, ROWS = 40, 25


class CountingShard:
    reads = 0

    def __init__(self, number):
        self.ids = range(number * ROWS, (number + 1) * ROWS)

    def read(self, columns):
        CountingShard.reads += 1
        return pa.table({"id": self.ids})


def length(example):
    return 1 + example * 37 % 500


def epoch(seed=(0, 0), **changes):
    batcher = SimpleNamespace(
        columns=["id"],
        lengths=lambda rows: length(rows["id"].to_numpy()),
        featurise=lambda row, random: row["id"],
        collate=list,
    )
    return Epoch([CountingShard(number) for number in range(SHARDS)], batcher, 8, seed, **changes)


def test_an_epoch_holds_every_example_once_in_an_order_set_by_the_seed():
    portions = list(epoch())
    assert sorted(example for own in portions for example in own.batch) == list(range(SHARDS * ROWS))
    assert all(len(own.batch) == own.examples <= 8 for own in portions)
    assert portions == list(epoch()) != list(epoch((0, 1)))


def test_batches_are_bucketed_by_length():
    lengths = [[length(example) for example in own.batch] for own in epoch()]
    assert sum(map(sum, lengths)) / sum(max(batch) * len(batch) for batch in lengths) > 0.75  # shuffled: 0.56
    assert abs(np.corrcoef([np.mean(batch) for batch in lengths], range(len(lengths)))[0, 1]) < 0.3


def test_only_one_window_of_shards_is_read_at_a_time():
    CountingShard.reads = 0
    next(iter(epoch()))
    assert 1 < CountingShard.reads <= WINDOW


def loaded(epoch):
    return list(DataLoader(epoch, batch_size=None, num_workers=2, multiprocessing_context="fork"))


def test_loader_processes_share_the_same_batches_out_and_resume_without_repeating_one():
    portions = loaded(epoch())
    assert sorted(portions) == sorted(epoch())
    rest = loaded(epoch(used=Counter(own.window for own in portions[:51])))
    assert sorted(rest) == sorted(portions[51:])


def test_devices_build_separate_parts_of_the_same_batches():
    teams = list(zip(*(epoch(rank=rank, devices=7) for rank in range(7)), strict=True))
    for whole, parts in zip(epoch(), teams, strict=True):
        assert sorted(example for part in parts if part.share for example in part.batch) == sorted(
            whole.batch
        )
        assert sum(part.share for part in parts) == pytest.approx(1)
    assert any(part.batch and not part.share for parts in teams for part in parts)
