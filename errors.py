"""`UserError`, which the command line prints without a traceback, and helpers for messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


def printable(text: str) -> str:
    """Escape the control characters in a user's text, which a terminal would otherwise act on."""
    return _CONTROL.sub(lambda character: repr(character[0])[1:-1], text)


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Turn Google Cloud errors and out-of-memory errors into a `UserError` that says what to do.

    They are recognised by module name and message, so that their libraries need not be imported here.
    """
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("google."):
            raise UserError(
                f"Google Cloud refused: {error}\nCheck your access to the bucket, and run "
                "`gcloud auth application-default login`."
            ) from error
        is_torch_oom = isinstance(error, RuntimeError) and re.search(
            "can't allocate|out of memory", str(error)
        )
        if is_torch_oom or isinstance(error, MemoryError):
            raise UserError(
                "Memory ran out. For a run, repeat the command with a lower --batch-tokens: "
                "training goes on from its last save, with the same batches. "
                "Otherwise use a smaller model or input, or fewer --workers."
            ) from error
        raise
