"""Concurrent requests to an object store, where sequential ones would each wait for a round trip."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

_MAX_IN_FLIGHT = 16
_PROGRESS_DELAY = 2  # seconds

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_requests(
    request: Callable[[_Item], _Result], items: Iterable[_Item], place: str, label: str
) -> Iterator[_Result]:
    """Like `map`, with a progress bar, and on several threads if `place` is a URL.

    `place` is the folder that the requests go to. For a local folder, threads would only cost memory.
    """
    results = _map_in_threads(request, items) if "://" in place else map(request, items)
    total = len(items) if isinstance(items, Sized) else None
    yield from tqdm(results, label, total, delay=_PROGRESS_DELAY)


def _map_in_threads(request: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yields results in order, with a bounded number of requests in flight.

    `Executor.map` would consume all of `items` at once, and hold all their results in memory.
    """
    with ThreadPoolExecutor(_MAX_IN_FLIGHT) as pool:
        pending = deque[Future[_Result]]()
        for item in items:
            pending.append(pool.submit(request, item))
            if len(pending) == _MAX_IN_FLIGHT:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
