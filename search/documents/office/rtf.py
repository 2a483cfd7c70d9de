"""Edits RTF before anydoc parses it.

anydoc reports italic and struck text, but not superscripts or hidden text. So real italics are removed,
superscripts are rewritten as italics, and hidden text is rewritten as struck text.
"""

import re

from .edits import CHARTS, COMMENTS, SUBSCRIPT

_STAND_INS = {b"v": rb"\strike", b"deleted": rb"\strike", b"super": rb"\i", b"nosupersub": rb"\i0"}
_CONTROL = re.compile(rb"\\[\\{}]|\\(i|sub|%b)(\d?)(?![a-z\d])( ?)" % b"|".join(_STAND_INS))
_HIDDEN_NOTE = re.compile(rb"(\\(?:v|deleted)(?![a-z0])[^{}]{0,200}\\chftn\s*\{)(?:\\\*)?\\footnote")
_HEADER_OR_FOOTER = re.compile(rb"(?<!\\)\{\\(?:head|foot)er[lrf]?(?![a-z])")


def edit_rtf(data: bytes) -> tuple[bytes, list[str]]:
    """Return the edited file, and descriptions of what anydoc will leave out of it."""
    dropped = []
    if rb"\annotation" in data:
        dropped.append(COMMENTS)
    if rb"\objdata" in data:
        dropped.append(CHARTS)
    data = _HIDDEN_NOTE.sub(rb"\1\\*\\unread", data)  # RTF parsers skip a starred group that they do not know
    data = _CONTROL.sub(_stand_in, data)
    return _HEADER_OR_FOOTER.sub(b"{", data), dropped  # headers and footers become ordinary text


def _stand_in(control: re.Match[bytes]) -> bytes:
    word, switch, space = control.groups()
    if word == b"sub":
        return b"" if switch == b"0" else rb"{\uc0\u%d }" % (ord(SUBSCRIPT) - 2**16)
    if word == b"i":
        return rb"\noproof" + space  # a control word with no effect on the text
    return _STAND_INS[word] + switch + space if word else control[0]
