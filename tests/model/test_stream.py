from types import SimpleNamespace

import numpy as np
import pyarrow as pa
from torch.utils.data import DataLoader

from hopgraph.model.stream import WINDOW, Epoch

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


def epoch(seed=(0, 0)):
    batcher = SimpleNamespace(
        columns=["id"], featurise=lambda row, random: row["id"], length=length, collate=list
    )
    return Epoch([CountingShard(number) for number in range(SHARDS)], batcher, 8, seed)


def test_an_epoch_holds_every_example_once_in_an_order_set_by_the_seed():
    batches = list(epoch())
    assert sorted(example for batch, _ in batches for example in batch) == list(range(SHARDS * ROWS))
    assert all(len(batch) == size <= 8 for batch, size in batches)
    assert batches == list(epoch()) != list(epoch((0, 1)))


def test_batches_are_bucketed_by_length():
    lengths = [[length(example) for example in batch] for batch, _ in epoch()]
    assert sum(map(sum, lengths)) / sum(max(batch) * len(batch) for batch in lengths) > 0.75  # shuffled: 0.56
    assert abs(np.corrcoef([np.mean(batch) for batch in lengths], range(len(lengths)))[0, 1]) < 0.3


def test_only_one_window_of_shards_is_read_at_a_time():
    CountingShard.reads = 0
    next(iter(epoch()))
    assert 1 < CountingShard.reads <= WINDOW


def test_loader_processes_share_the_same_batches_out():
    loaded = DataLoader(epoch(), batch_size=None, num_workers=2, multiprocessing_context="fork")
    assert sorted(batch for batch, _ in loaded) == sorted(batch for batch, _ in epoch())
