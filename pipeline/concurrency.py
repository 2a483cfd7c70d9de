"""Several requests to an object store at once. One after another, each would wait for a round trip."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

_REQUESTS = 16
_QUIET_SECONDS = 2  # before progress is shown

_Item = TypeVar("_Item")
_Done = TypeVar("_Done")


def map_requests(
    request: Callable[[_Item], _Done], items: Iterable[_Item], place: str, label: str
) -> Iterator[_Done]:
    """As `map` does. `place` is the folder that is asked; on a disk, threads would only cost memory."""
    results = _ahead(request, items) if "://" in place else map(request, items)
    yield from tqdm(results, label, len(items) if isinstance(items, Sized) else None, delay=_QUIET_SECONDS)


def _ahead(request: Callable[[_Item], _Done], items: Iterable[_Item]) -> Iterator[_Done]:
    """`Executor.map` would take all of `items` at once, and hold all their results."""
    with ThreadPoolExecutor(_REQUESTS) as pool:
        pending = deque[Future[_Done]]()
        for item in items:
            pending.append(pool.submit(request, item))
            if len(pending) == _REQUESTS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
