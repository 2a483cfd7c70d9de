"""The one error that the command line prints without a traceback."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


def printable(text: str) -> str:
    """For a terminal, which would obey the control characters in a user's text."""
    return _CONTROL.sub(lambda character: repr(character[0])[1:-1], text)
