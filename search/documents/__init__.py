"""Converts a user's files into blocks of text: headings, paragraphs, list items, table rows and code.

For most formats a library turns the file into HTML, and `walker.py` turns the HTML into blocks. Nothing here
imports Beam, so `answer` can read documents without it.
"""

from pathlib import Path, PurePosixPath
from pkgutil import resolve_name

from ...pipeline.annotate.sentences import has_word
from ...pipeline.example import Rejected
from .blocks import Extracted, require_length

MAX_FILE_BYTES = 100 << 20

# Each converter is given by its name, so that its library is imported only when a file needs it.
FORMATS = {
    **dict.fromkeys((".txt", ".text"), "plain:read_plain"),
    **dict.fromkeys((".md", ".markdown"), "markdown:read_markdown"),
    **dict.fromkeys((".rst", ".rest"), "rst:read_rst"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html:read_html"),
    ".epub": "epub:read_epub",
    ".pdf": "pdf:read_pdf",
    **dict.fromkeys((".docx", ".pptx", ".xlsx", ".odt", ".odp", ".ods", ".rtf"), "office:read_office"),
}


def suffix(source: str) -> str:
    return PurePosixPath(source).suffix.lower()


def why_not_read(source: str) -> str:
    """Explain to the user why a file whose suffix is not in `FORMATS` is skipped."""
    if suffix(source) in (".doc", ".ppt", ".xls"):
        return f"hidden text cannot be told apart in this format; save it as {suffix(source)}x"
    return f"only {', '.join(FORMATS)} files are read"


def extract(source: str, data: bytes) -> Extracted:
    """Convert a file's bytes in the format that its suffix names, or as plain text for an unknown suffix.

    Raises `Rejected` if the file is damaged, too large or has no words.
    """
    require_size(len(data))
    read = resolve_name(f"{__name__}.{FORMATS.get(suffix(source), FORMATS['.txt'])}")
    try:
        extracted = read(data)
    except (Rejected, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the libraries share no base class, and a Rust panic is no `Exception`
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise Rejected("unreadable", f"it cannot be read as {suffix(source)} ({cause})") from error
    require_length(len(extracted.text))
    if not has_word(extracted.text):
        others = f" but for {'; '.join(extracted.dropped)}" if extracted.dropped else ""
        raise Rejected("empty", f"it has no words{others}")
    return extracted


def require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Rejected("too_long", f"it is past the limit of {MAX_FILE_BYTES >> 20} MiB; split it")


def read_bytes(path: Path) -> bytes:
    """Read a file. Raises `Rejected` if it is too large or cannot be opened."""
    try:
        require_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Rejected("unreadable", f"it cannot be opened ({error.strerror})") from error
