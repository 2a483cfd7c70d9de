"""A user's files, read into blocks. It needs no Beam, so `answer` can use it alone.

A library turns each format into HTML, and `walker.py` turns that into blocks.
"""

from pathlib import Path, PurePosixPath
from pkgutil import resolve_name

from ...pipeline.annotate.sentences import has_word
from ...pipeline.example import Rejected
from .blocks import Extracted, require_length

MAX_FILE_BYTES = 100 << 20

# Readers are named, so that a format's library is imported only for a file of that format.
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
    """Of a file in none of `FORMATS`."""
    if suffix(source) in (".doc", ".ppt", ".xls"):
        return f"hidden text cannot be told apart in this format; save it as {suffix(source)}x"
    return f"only {', '.join(FORMATS)} files are read"


def extract(source: str, data: bytes) -> Extracted:
    """By the suffix of `source`, and as plain text if that is no format's. Raises `Rejected`."""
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
    """Raises `Rejected`."""
    try:
        require_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Rejected("unreadable", f"it cannot be opened ({error.strerror})") from error
