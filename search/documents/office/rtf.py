"""RTF. anydoc reports italic and struck text, so those stand in for raised and hidden text."""

import re

from .edits import CHARTS, COMMENTS, SUBSCRIPT

_STAND_INS = {b"v": rb"\strike", b"deleted": rb"\strike", b"super": rb"\i", b"nosupersub": rb"\i0"}
_CONTROL = re.compile(rb"\\[\\{}]|\\(i|sub|%b)(\d?)(?![a-z\d])( ?)" % b"|".join(_STAND_INS))
_HIDDEN_NOTE = re.compile(rb"(\\(?:v|deleted)(?![a-z0])[^{}]{0,200}\\chftn\s*\{)(?:\\\*)?\\footnote")
_MARGIN = re.compile(rb"(?<!\\)\{\\(?:head|foot)er[lrf]?(?![a-z])")


def edit_rtf(data: bytes) -> tuple[bytes, list[str]]:
    """With what anydoc will leave out."""
    dropped = [COMMENTS] * (rb"\annotation" in data) + [CHARTS] * (rb"\objdata" in data)
    data = _HIDDEN_NOTE.sub(rb"\1\\*\\unread", data)  # a reader passes over a group that it does not know
    return _MARGIN.sub(b"{", _CONTROL.sub(_stand_in, data)), dropped


def _stand_in(control: re.Match[bytes]) -> bytes:
    word, switch, space = control.groups()
    if word == b"sub":
        return b"" if switch == b"0" else rb"{\uc0\u%d }" % (ord(SUBSCRIPT) - 2**16)
    if word == b"i":
        return rb"\noproof" + space  # which changes nothing
    return _STAND_INS[word] + switch + space if word else control[0]
