"""The one error that the command line prints without a traceback."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


def printable(text: str) -> str:
    """For a terminal, which would obey the control characters in a user's text."""
    return _CONTROL.sub(lambda character: repr(character[0])[1:-1], text)


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Failures that are no fault of our code, from libraries that may not be imported yet."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith("google."):
            raise UserError(
                f"Google Cloud refused: {error}\nCheck your access to the bucket, and run "
                "`gcloud auth application-default login`."
            ) from error
        is_full = isinstance(error, RuntimeError) and re.search("can't allocate|out of memory", str(error))
        if is_full or isinstance(error, MemoryError):
            raise UserError(
                "Memory ran out. For a run, repeat the command with a lower --batch-tokens, or for hgn "
                "--reader-batch-tokens: training goes on from its last save, with the same batches. "
                "Otherwise use a smaller model or input, or fewer --workers."
            ) from error
        raise
