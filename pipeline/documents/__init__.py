"""A user's files, read into headings and paragraphs. It needs no Beam, so `answer` can use it alone."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name

import webencodings

from ..example import Rejected
from ..sentences import has_word, unwrap
from .blocks import Block, Extracted

INDEX_MARKER = ".hopgraph-index"
MAX_FILE_BYTES = 100 << 20
MAX_CHARACTERS = 10_000_000

# Readers are named, so that a format's library is imported only for a file of that format.
FORMATS = {
    **dict.fromkeys((".txt", ".text"), ":read_plain"),
    **dict.fromkeys((".md", ".markdown"), ".markup:read_markdown"),
    **dict.fromkeys((".rst", ".rest"), ".markup:read_rst"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), ".html:read_html"),
    ".pdf": ".pdf:read_pdf",
    ".docx": ".markup:read_docx",
}
UNKNOWN_FORMAT = f"only {', '.join(FORMATS)} files are read"


def suffix(source: str) -> str:
    return PurePosixPath(source).suffix.lower()


def extract(source: str, data: bytes) -> Extracted:
    """By the suffix of `source`, and as plain text if that is no format's. Raises `Rejected`."""
    require_size(len(data))
    try:
        extracted = resolve_name(__name__ + FORMATS.get(suffix(source), ":read_plain"))(data)
    except Rejected:
        raise
    except Exception as error:  # the libraries share no base class
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise Rejected("unreadable", f"it cannot be read as {suffix(source)} ({cause})") from error
    require_length(extracted.text)
    if not has_word(extracted.text):
        raise Rejected("empty", "it has no words")
    return extracted


def require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Rejected("too_long", f"it is past the limit of {MAX_FILE_BYTES >> 20} MiB; split it")


def require_length(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise Rejected("too_long", f"it is past the limit of {MAX_CHARACTERS:,} characters; split it")


def decode(data: bytes) -> str:
    """UTF-8, or whatever a byte-order mark says. Any other encoding could only be guessed."""
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        raise Rejected("encoding", f"it is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    if "\0" in text:
        raise Rejected("encoding", "it is not UTF-8 text (it holds zero bytes); save it as UTF-8")
    require_length(text)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_plain(data: bytes) -> Extracted:
    return plain_text(decode(data))


def plain_text(text: str) -> Extracted:
    """The extracted text is the text itself, so offsets into one are offsets into the other."""
    unwrapped, paragraphs = unwrap(text)
    return Extracted("", text, [Block(text=unwrapped[start:end], start=start) for start, end in paragraphs])


def walk(folder: Path) -> Iterator[Path]:
    """Files in a fixed order. Hidden ones and indexes are passed over, and no folder is entered twice."""
    seen = set()

    def unlisted(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=unlisted, followlinks=True):
        if (real := os.path.realpath(parent)) in seen or INDEX_MARKER in files:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def source_name(path: Path, folder: Path) -> str:
    """A file's name may be bytes that are not text."""
    return os.fsencode(path.relative_to(folder).as_posix()).decode(errors="backslashreplace")


def read_bytes(path: Path) -> bytes:
    """Raises `Rejected`."""
    try:
        require_size(path.stat().st_size)
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Rejected("unreadable", f"it cannot be opened ({error.strerror})") from error
