"""Stream records out of CSV, JSON, JSON Lines and Parquet files, plain or compressed."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any, BinaryIO

import ijson
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import UserError
from .. import storage
from ..example import Rejected

# Beam's own decompression takes a truncated file for a whole one; Arrow's does not.
COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
LOOKAHEAD = 20  # lines searched for a header, and records searched for the expected fields
MAX_CSV_FIELD = 1 << 24  # only an unclosed quote gets this far

# A position such as "line 7", and the record there, with lower-cased field names.
Located = tuple[str, dict[str, Any] | Rejected]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The fields that a data set's files have, in lower case."""

    name: str
    alternatives: tuple[tuple[str, ...], ...]
    lookalikes: tuple[tuple[str, str], ...] = ()  # a field that betrays the wrong file, and the remedy
    optional: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # fields that a record needs for training, and not to be answered
    remedy: str = ""

    def unlabelled(self) -> "Layout":
        needed = (tuple(field for field in own if field not in self.labels) for own in self.alternatives)
        return replace(self, alternatives=tuple(needed))

    def fits(self, fields: Iterable[str]) -> bool:
        present = set(fields)
        if any(field in present for field, _ in self.lookalikes):
            return False
        return any(present.issuperset(wanted) for wanted in self.alternatives)

    def mismatch(self, fields: list[str]) -> str:
        expected = " or ".join(f"({', '.join(wanted)})" for wanted in self.alternatives)
        found = ", ".join(repr(field[:40]) for field in fields[:12]) or "none"
        remedies = "".join(f" {remedy}" for field, remedy in self.lookalikes if field in fields)
        return f"expected the fields {expected}; found {found}.{remedies}"

    def refusal(self, path: str, fields: list[str]) -> UserError:
        return UserError(
            f"{path} is not in the {self.name} layout: {self.mismatch(fields)} {self.remedy}".strip()
        )


def is_data_file(path: str) -> bool:
    return _suffixes(path)[0] in _READERS and not storage.base_name(path).startswith(".")


def read_records(path: str, layout: Layout) -> Iterator[Located]:
    """Every record of a file. A file that is unreadable, empty or in another layout is refused."""
    kind = _suffixes(path)[0]
    with refusing_unreadable(path):
        records = _READERS[kind](path, layout)
        first = list(islice(records, LOOKAHEAD))
        parsed = [record for _, record in first if isinstance(record, dict)]
        if not first:
            raise UserError(f"{path} holds no records. Remove it from the input, or fetch it again.")
        if not parsed and kind == "jsonl":
            raise UserError(
                f"{path} does not hold one JSON object a line. If it is one document, name it .json."
            )
        if not parsed and kind == "json":
            raise layout.refusal(path, [])
        if parsed and not any(map(layout.fits, parsed)):
            raise layout.refusal(path, list(parsed[0]))
        for position, record in chain(first, records):
            if isinstance(record, dict) and not layout.fits(record):
                record = Rejected("missing_field", layout.mismatch(list(record)))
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
    parts = storage.base_name(path).lower().split(".")
    compression = COMPRESSIONS.get(parts.pop()) if len(parts) > 1 and parts[-1] in COMPRESSIONS else None
    return parts[-1] if len(parts) > 1 else "", compression


def _open(path: str) -> BinaryIO:
    return pa.input_stream(storage.open_bytes(path), compression=_suffixes(path)[1])


def open_text(path: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open(path), encoding="utf-8-sig")


@contextmanager
def _open_for_ijson(path: str) -> Iterator[Any]:
    """ijson wants bytes, with no byte-order mark."""
    with open_text(path) as text:
        yield SimpleNamespace(read=lambda size: text.read(size).encode())


def field_name(name: str) -> str:
    return name.strip().lower()


def _record(value: Any) -> dict[str, Any] | Rejected:
    if not isinstance(value, dict):
        return Rejected("malformed", f"expected an object, found {type(value).__name__}")
    return {field_name(name): field for name, field in value.items()}


def _read_csv(path: str, layout: Layout) -> Iterator[Located]:
    csv.field_size_limit(MAX_CSV_FIELD)
    with open_text(path) as text:
        header_line, delimiter, header = _find_header(path, text, layout)
        rows = csv.reader(text, delimiter=delimiter, strict=True)
        line = header_line + 1
        try:
            for cells in rows:
                position, line = f"line {line}", header_line + rows.line_num + 1
                if not any(cell.strip() for cell in cells):
                    continue
                if len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
                    yield position, Rejected("malformed", f"{len(cells)} cells under {len(header)} columns")
                else:
                    yield position, dict(zip(header, cells, strict=False))
        except csv.Error as error:
            # After a broken quote there is no telling where the next record starts.
            raise UserError(
                f"{path} has broken quoting in the row at line {line} ({error}). Mend it."
            ) from error


def _find_header(path: str, text: Iterable[str], layout: Layout) -> tuple[int, str, list[str]]:
    """The first line that holds the layout's fields, with its number and its delimiter."""
    candidates = []
    for number, line in enumerate(islice(text, LOOKAHEAD), start=1):
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        header = [field_name(cell) for cell in splits[delimiter]]
        while header and not header[-1]:
            header.pop()
        if layout.fits(header):
            for field in chain(*layout.alternatives, layout.optional):
                if header.count(field) > 1:
                    raise UserError(f"{path} has more than one column named {field!r}. Keep one.")
            return number, delimiter, header
        candidates.append(header)
    raise layout.refusal(path, next((header for header in candidates if len(header) > 1), []))


def _read_json_lines(path: str, layout: Layout) -> Iterator[Located]:
    with open_text(path) as text:
        for number, line in enumerate(text, start=1):
            if line.strip():
                try:
                    record = _record(json.loads(line))
                except (ValueError, RecursionError) as error:
                    record = Rejected("malformed", f"not JSON: {error}")
                yield f"line {number}", record


def _read_json(path: str, layout: Layout) -> Iterator[Located]:
    """A list of records, an object of records by id, or records one after another."""

    with _open_for_ijson(path) as file:
        opening = list(islice(ijson.parse(file, multiple_values=True), 3))
    events = [event for _, event, _ in opening]
    keyed_by_id = events == ["start_map", "map_key", "start_map"] and not any(
        field_name(opening[1][2]) in fields for fields in layout.alternatives
    )
    with _open_for_ijson(path) as file:
        if keyed_by_id:
            for key, value in ijson.kvitems(file, "", use_float=True):
                yield f"key {key}", _record({"id": key, **value} if isinstance(value, dict) else value)
        else:
            prefix = "item" if events[0] == "start_array" else ""
            values = ijson.items(file, prefix, multiple_values=True, use_float=True)
            for number, value in enumerate(values, start=1):
                yield f"record {number}", _record(value)


def _read_parquet(path: str, layout: Layout) -> Iterator[Located]:
    with storage.open_bytes(path) as file:
        batches = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(batch_size=256)
        for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), start=1):
            yield f"row {number}", _record(row)


_READERS: dict[str, Callable[[str, Layout], Iterator[Located]]] = {
    "csv": _read_csv,
    "tsv": _read_csv,
    "json": _read_json,
    "jsonl": _read_json_lines,
    "parquet": _read_parquet,
}
SUPPORTED = (
    f"Files must end in .{', .'.join(_READERS)}; text may be compressed as .{', .'.join(COMPRESSIONS)}."
)
