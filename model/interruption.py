"""Ctrl-C and SIGTERM, held back until the training loop has saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


@contextmanager
def holding_signals() -> Iterator[list[int]]:
    """Gives the signals received so far. A second Ctrl-C is not held."""
    received: list[int] = []

    def hold(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()  # no other may handle signals
    earlier = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def leave(number: int) -> NoReturn:
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
