"""The arrays, the sampler and the loader, on made-up shards."""

import resource
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
import torch
from support import CPU, batch_of, untrained

from hopgraph.errors import UserError
from hopgraph.model.data import arrays, loader
from hopgraph.model.data.loader import Batcher, Loader, encode_shards
from hopgraph.model.data.sampler import sample
from hopgraph.model.devices import Packed

SHARDS, ROWS = 40, 25
STEPS = SHARDS * ROWS // 8  # in an epoch


class Shard:
    """A stand-in that holds only ids, and counts how often shards are read."""

    reads = 0

    def __init__(self, number):
        self.ids, self.sha256 = range(number * ROWS, (number + 1) * ROWS), str(number)

    def read(self, columns):
        Shard.reads += 1
        return pa.table({"id": self.ids})


class Batch(NamedTuple):
    ids: torch.Tensor
    words: torch.Tensor


def length(example):
    return 1 + example * 37 % 500


class Toy(Batcher):
    columns = ()

    def __init__(self, key="", most_tokens=np.inf):
        self.key, self.most_tokens = key, most_tokens

    def encode(self, row):
        words = np.full((length(row["id"]), 2), row["id"], np.int32)
        return {
            "id": np.array([row["id"]]),
            "words": words,
            "none": np.zeros((0, 3)),
            "size": np.array([[len(words)]]),
        }

    def fits(self, sizes):
        return len(sizes) * sizes.max() <= self.most_tokens

    def training_batch(self, examples, random):
        return Batch(*(torch.from_numpy(examples[name].values) for name in ("id", "words")))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOPGRAPH_CACHE", str(tmp_path))


def stored(batcher=None, left_out=frozenset(), cores=1):
    return encode_shards([Shard(number) for number in range(SHARDS)], left_out, batcher or Toy(), cores)


def steps(count=STEPS, seen=0, batcher=None, **changes):
    loader = Loader(arrays=stored(), batcher=batcher or Toy(), **{"batch_size": 8, "seed": 0} | changes)
    return list(islice(loader.batches(CPU, seen), count))


def ids(steps):
    return [[key for batch, _ in step.parts for key in batch.ids.tolist()] for step in steps]


@pytest.mark.parametrize("cores", [1, 2])
def test_the_arrays_give_back_what_was_encoded(cores):
    taken = stored(left_out=frozenset(range(30)), cores=cores).take(np.array([969, 0, 500, 0]))
    expected = arrays.stack([Toy().encode({"id": key}) for key in (999, 30, 530, 30)])
    np.testing.assert_equal(taken, expected)
    assert [column.values.dtype for column in taken.values()] == [
        column.values.dtype for column in expected.values()
    ]


def test_shards_are_read_once_and_again_for_other_settings_or_after_damage():
    Shard.reads = 0
    steps(3 * STEPS)
    folder = stored().folder
    assert Shard.reads == SHARDS
    stored(Toy("other"))
    assert Shard.reads == 2 * SHARDS
    (folder / "values").write_bytes(bytes(64))
    assert stored().take(np.array([7]))["words"].values[0, 0] == 7


def test_the_cache_keeps_the_arrays_last_used_and_other_peoples_files(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "KEPT", 2)
    (tmp_path / "arrays-mine").mkdir()
    first, _, _, third = (stored(Toy(key)).folder.name for key in "abac")
    assert {path.name for path in tmp_path.iterdir()} == {first, third, "arrays-mine"}


def test_a_full_disk_is_named_and_leaves_nothing(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(UserError, match="set HOPGRAPH_CACHE"):
            stored()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_a_damaged_shard_has_the_same_message_from_a_worker(monkeypatch):
    def read(shard, columns):
        raise UserError("It is damaged.")

    monkeypatch.setattr(Shard, "read", read)
    with pytest.raises(UserError, match=r"^It is damaged\.$"):
        stored(cores=2)


def test_each_epoch_holds_every_example_once_in_an_order_set_by_the_seed():
    both = ids(steps(2 * STEPS))
    for epoch in (both[:STEPS], both[STEPS:]):
        assert sorted(key for batch in epoch for key in batch) == list(range(SHARDS * ROWS))
    assert both[STEPS:] != both[:STEPS] == ids(steps()) != ids(steps(seed=1))


def test_batches_are_bucketed_by_length():
    lengths = [list(map(length, batch)) for batch in ids(steps())]
    assert sum(map(sum, lengths)) / sum(max(batch) * len(batch) for batch in lengths) > 0.75  # 0.56 if random
    assert abs(np.corrcoef([np.mean(batch) for batch in lengths], range(len(lengths)))[0, 1]) < 0.3


@pytest.mark.parametrize("seen", [0, 4, 5, 10, 23])
def test_sampling_resumes_after_any_number_of_examples(seen):
    def examples(seen):
        return np.concatenate([batch.examples for batch in islice(sample(np.arange(1, 11), 4, 0, seen), 20)])

    assert examples(seen)[:20].tolist() == examples(0)[seen : seen + 20].tolist()


def test_workers_give_the_same_batches_across_epochs(monkeypatch):
    alone = steps(20, seen=920)
    monkeypatch.setattr(loader, "loader_workers", lambda device: 2)
    torch.testing.assert_close(steps(20, seen=920), alone)


def test_ranks_build_separate_parts_of_the_same_batches():
    by_rank = [steps(rank=rank, world_size=9) for rank in range(9)]
    for whole, *local in zip(ids(steps()), *by_rank, strict=True):
        parts = [part for step in local for part in step.parts]
        assert sorted(key for batch, share in parts if share for key in batch.ids.tolist()) == sorted(whole)
        assert [share for _, share in parts] == [1 / 8] * 8 + [0]


def test_a_batch_past_the_limit_is_split_and_loses_no_example():
    split = steps(batcher=Toy(most_tokens=450))
    assert list(map(sorted, ids(split))) == list(map(sorted, ids(steps())))
    for batch, share in (part for step in split for part in step.parts):
        assert len(batch.ids) == 1 or len(batch.ids) * length(batch.ids).max() <= 450
        assert share == len(batch.ids) / 8
    assert {len(step.parts) for step in split} > {1, 8}


def test_a_batch_is_packed_into_one_buffer_for_each_dtype_and_comes_back_unchanged(shards, rows):
    batch = batch_of(untrained(shards), rows)
    assert len(Packed(batch).buffers) == 3
    torch.testing.assert_close(Packed(batch).to(CPU), batch, rtol=0, atol=0)
