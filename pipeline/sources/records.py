"""Stream records out of CSV, Excel, JSON, JSON Lines and Parquet files, plain or compressed."""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count, islice
from types import SimpleNamespace
from typing import Any, BinaryIO, TextIO

import ijson
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import UserError
from ..beam import storage
from ..example import Rejected
from .delimited import read_csv, read_workbook
from .layout import LOOKAHEAD, MAX_RECORD, Layout, LocatedRecord, field_name, record_too_long

# Beam's own decompression takes a truncated file for a whole one; Arrow's does not.
COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
MAX_DEPTH = 100  # the deepest nesting allowed in JSON
_STRING = r'"(?:[^"\\]++|\\.)*+"'
# The longest prefix of some JSON that does not end inside a string or inside "NaN".
_WHOLE_TOKENS = re.compile(rf'(?:[^"N]++|{_STRING}|NaN|N(?!a?\Z))*+', re.DOTALL)
_STRING_OR_NAN = re.compile(rf"({_STRING})|NaN", re.DOTALL)
_DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def is_data_file(path: str) -> bool:
    return _suffixes(path)[0] in _READERS and not is_hidden(path)


def is_hidden(path: str) -> bool:
    """Whether a file is a dot file, or the ~$ lock file that Excel keeps beside an open workbook."""
    return storage.base_name(path).startswith((".", "~$"))


def read_records(path: str, layout: Layout, kind: str = "") -> Iterator[LocatedRecord]:
    """Every record of a file. A file that is unreadable, empty or in another layout is refused."""
    kind = kind or _suffixes(path)[0]
    with refusing_unreadable(path):
        records = _READERS[kind](path, layout)
        first = list(islice(records, LOOKAHEAD))
        parsed = [record for _, record in first if isinstance(record, dict)]
        if not first:
            raise UserError(f"{path} holds no records. Remove it from the input, or fetch it again.")
        if not parsed and kind in ("jsonl", "ndjson"):
            raise UserError(
                f"{path} does not hold one JSON object a line. If it is one document, name it .json."
            )
        if not parsed and kind == "json":
            raise layout.refusal(path, [])
        if parsed and not any(map(layout.fits, parsed)):
            raise layout.refusal(path, list(parsed[0]))
        for position, record in chain(first, records):
            if isinstance(record, dict) and not layout.fits(record):
                record = Rejected("missing_field", layout.mismatch(list(record)), record)
            yield position, record


@contextmanager
def refusing_unreadable(path: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    except (ijson.JSONError, json.JSONDecodeError, pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{path} cannot be read: {cause.rstrip('.')}. Mend it, or fetch it again.") from error


def _suffixes(path: str) -> tuple[str, str | None]:
    """A file's format and its compression: ("csv", "gzip") for a.csv.gz."""
    parts = storage.base_name(path).lower().split(".")
    compression = None
    if len(parts) > 1 and parts[-1] in COMPRESSIONS:
        compression = COMPRESSIONS[parts.pop()]
    kind = parts[-1] if len(parts) > 1 else ""
    return kind, compression


def _open(path: str) -> BinaryIO:
    return pa.input_stream(storage.open_input(path), compression=_suffixes(path)[1])


def open_text(path: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open(path), encoding="utf-8-sig")


def _lines(path: str) -> Iterator[str]:
    with open_text(path) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD + 1), ""), start=1):
            if len(line) > MAX_RECORD:
                raise record_too_long(path, f"line {number}")
            yield line


def _record(value: Any) -> dict[str, Any] | Rejected:
    """Normalises a parsed object's field names, and replaces NaN, a data frame's missing value, with None."""
    if not isinstance(value, dict):
        return Rejected("malformed", f"expected an object, found {type(value).__name__}")
    # Only NaN is unequal to itself.
    return {field_name(name): field if field == field else None for name, field in value.items()}


def _read_csv(path: str, layout: Layout) -> Iterator[LocatedRecord]:
    return read_csv(path, _lines(path), layout)


def _read_workbook(path: str, layout: Layout) -> Iterator[LocatedRecord]:
    with storage.open_input(path) as file:
        yield from read_workbook(path, file, layout)


def _read_json_lines(path: str, layout: Layout) -> Iterator[LocatedRecord]:
    for number, line in enumerate(_lines(path), start=1):
        if line.strip():
            try:
                record = _record(json.loads(line.removeprefix("\ufeff")))
            except (ValueError, RecursionError) as error:
                record = Rejected("malformed", f"not JSON: {error}")
            yield f"line {number}", record


def _with_null_for_nan(text: TextIO) -> Iterator[str]:
    """Yields a JSON text in pieces, with null in place of NaN, which Python writes and ijson refuses.

    Each piece ends outside a string, unless that string is unclosed or longer than `MAX_RECORD`.
    """
    buffer = ""
    while len(buffer) <= MAX_RECORD:
        piece = text.read(max(1 << 16, len(buffer)))
        if not piece:
            break
        buffer += piece
        end = _WHOLE_TOKENS.match(buffer).end()  # type: ignore[union-attr]
        whole, buffer = buffer[:end], buffer[end:]
        if "NaN" in whole:
            whole = _STRING_OR_NAN.sub(lambda match: match[1] or "null", whole)
        if whole:
            yield whole
    yield buffer


def _read_json(path: str, layout: Layout) -> Iterator[LocatedRecord]:
    """Streams a JSON file: a list of records, an object of records by id, or records one after another."""
    numbers, position, size = count(1), "record 1", 0

    def read(length: int) -> bytes:
        nonlocal size
        piece = next(pieces, "") if length else ""  # ijson first reads 0 bytes, to learn the type
        size += len(piece)  # the characters read since the last whole record
        if size > MAX_RECORD:
            raise record_too_long(path, position)
        return piece.encode()

    with open_text(path) as text:
        pieces = _with_null_for_nan(text)
        # `ijson.items` names each value by its whole path, which takes memory in the square of the depth.
        events = ijson.basic_parse(SimpleNamespace(read=read), multiple_values=True, use_float=True)
        opening = list(islice(events, 3))
        kinds = [kind for kind, _ in opening]
        is_keyed = kinds == ["start_map", "map_key", "start_map"] and not any(
            field_name(opening[1][1]) in fields for fields in layout.alternatives
        )
        record_depth = 1 if is_keyed or kinds[0] == "start_array" else 0  # the depth at which records start
        depth, key, builder = 0, "", ijson.ObjectBuilder()
        for kind, value in chain(opening, events):
            before, depth = depth, depth + _DEPTH_CHANGES.get(kind, 0)
            if depth > MAX_DEPTH:
                raise UserError(f"{path}, {position}, is nested more than {MAX_DEPTH} deep. Flatten it.")
            if kind == "map_key" and depth == record_depth:
                key = value
            elif min(before, depth) >= record_depth:
                builder.event(kind, value)
                if depth == record_depth:
                    whole, number = builder.value, next(numbers)
                    if is_keyed:
                        if isinstance(whole, dict):
                            whole = {"id": key, **whole}
                        yield f"key {key}", _record(whole)
                    else:
                        yield position, _record(whole)
                    position, size, builder = f"record {number + 1}", 0, ijson.ObjectBuilder()


def _read_parquet(path: str, layout: Layout) -> Iterator[LocatedRecord]:
    with storage.open_input(path) as file:
        batches = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(batch_size=256)
        for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), start=1):
            yield f"row {number}", _record(row)


_READERS: dict[str, Callable[[str, Layout], Iterator[LocatedRecord]]] = {
    "csv": _read_csv,
    "tsv": _read_csv,
    "json": _read_json,
    "jsonl": _read_json_lines,
    "ndjson": _read_json_lines,
    "parquet": _read_parquet,
    "xlsx": _read_workbook,
}
SUPPORTED = (
    f"Files must end in .{', .'.join(_READERS)}; text may be compressed as .{', .'.join(COMPRESSIONS)}."
)
