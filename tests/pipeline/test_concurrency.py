import threading
from itertools import count, islice

from hopgraph.pipeline.concurrency import map_requests


def test_requests_to_an_object_store_overlap_and_keep_their_order():
    all_waiting = threading.Barrier(8, timeout=30)

    def request(number):
        all_waiting.wait()
        return -number

    assert list(map_requests(request, range(8), "gs://bucket", "")) == [-number for number in range(8)]


def test_only_a_few_items_are_taken_ahead():
    items = count()
    assert list(islice(map_requests(str, items, "gs://bucket", ""), 2)) == ["0", "1"]
    assert next(items) < 20
