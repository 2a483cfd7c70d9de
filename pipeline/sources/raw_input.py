"""Finds the input files, and turns each of their records into an example, a rejection or a skip."""

import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from tqdm import tqdm

from ...errors import UserError, printable
from ..beam import storage
from ..example import Example, Rejected, Skipped
from . import open_source
from .layout import Layout, LocatedRecord
from .records import SUPPORTED, is_data_file, is_hidden, read_records

# A record's file, its position there, and what became of it.
Outcome = tuple[str, str, Example | Rejected | Skipped]

_MAX_NAMED = 50  # the most left-out files that the warning names


def read_questions(path: str) -> Iterator[tuple[str, str, dict[str, Any] | Rejected]]:
    """Reads a file of questions that come without documents."""
    if not is_data_file(path) or not storage.exists(path):
        raise UserError(f"There is no data file at {path}. {SUPPORTED}")
    layout = Layout(name="questions", alternatives=(("question",),), optional=("id",))
    located = ((path, *found) for found in read_records(path, layout))
    return iter(tqdm(located, "Answering", unit=" records", mininterval=1))


class RawInput:
    """A file, or the data files in a folder. Split lists are looked for in the same folder."""

    def __init__(
        self, dataset: str, path: str, columns: dict[str, str] | None = None, *, needs_labels: bool = True
    ) -> None:
        path = storage.absolute(path)
        if not storage.exists(path) and not storage.list_files(path):
            raise UserError(f"{path} does not exist. Give --input a {dataset} file, or a folder of them.")
        is_file = is_data_file(path) and storage.exists(path)
        self.source = open_source(dataset, storage.parent(path) if is_file else path, columns or {})
        self.layout = self.source.layout if needs_labels else self.source.layout.unlabelled()
        self.files = [path] if is_file else list(filter(self._is_data, storage.list_files(path)))
        if not self.files:
            raise UserError(f"There is no data file at or in {path}. {SUPPORTED}")
        for file in self.files:  # refuse a wrong layout before any work is done
            next(read_records(file, self.layout))
        if not is_file and (others := self._unused_names(path)):
            more = f", and {len(others) - _MAX_NAMED:,} more" if len(others) > _MAX_NAMED else ""
            note = f"Left out {', '.join(others[:_MAX_NAMED])}{more}. {SUPPORTED} Subfolders are not read."
            print(printable(note), file=sys.stderr)

    def _unused_names(self, folder: str) -> list[str]:
        """The names of the files and subfolders in `folder` that are not read."""
        if storage.is_remote(folder):
            names = {path[len(folder) + 1 :].partition("/")[0] for path in storage.list_files(folder, "**")}
        else:
            names = set(os.listdir(folder))
        used = {*map(storage.base_name, self.files), *self.source.side_files}
        return sorted(name for name in names - used if not is_hidden(name))

    def _is_data(self, file: str) -> bool:
        return is_data_file(file) and storage.base_name(file) not in self.source.side_files

    def records(self, label: str) -> Iterator[tuple[str, str, dict[str, Any] | Rejected]]:
        located = ((file, *found) for file in self.files for found in self._read(file))
        yield from tqdm(located, label, unit=" records", mininterval=1)

    def _read(self, file: str) -> Iterator[LocatedRecord]:
        """Yields a file's records. Each part of an expanded record counts as one, so it can fail alone."""
        expand = getattr(self.source, "expand", None)
        for position, record in read_records(file, self.layout):
            if not expand or isinstance(record, Rejected):
                yield position, record
                continue
            try:
                parts = list(expand(record))
                if not parts:
                    raise Rejected("empty_question", "the record has no question")
            except Rejected as fault:
                yield position, fault
            else:
                yield from ((f"{position}, example {number}", part) for number, part in enumerate(parts, 1))

    def outcomes(self, label: str) -> Iterator[Outcome]:
        """Yields what becomes of each record. `label` is the progress bar's."""
        if survey := getattr(self.source, "survey", None):
            found = (record for file in self.files for _, record in self._read(file))
            survey(record for record in found if isinstance(record, dict))
        # An unnamed SQLite database spills to disk, so the ids seen so far take no growing memory.
        with closing(sqlite3.connect("")) as seen:
            seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY) WITHOUT ROWID")
            for file, position, record in self.records(label):
                try:
                    if isinstance(record, Rejected):
                        raise record
                    example = self.source.example(record, file)
                    if not seen.execute("INSERT OR IGNORE INTO ids VALUES (?)", [example.id]).rowcount:
                        raise Rejected("duplicate_id", f"an earlier record has the id {example.id!r}")
                except Skipped as skipped:
                    yield file, position, skipped
                except Rejected as fault:
                    fields = record if isinstance(record, dict) else fault.record
                    describe = getattr(self.source, "describe_rejected", None)
                    if fields and describe:
                        with suppress(Rejected):
                            fault.question = describe(fields, file)
                    yield file, position, fault
                else:
                    yield file, position, example
