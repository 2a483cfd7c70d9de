"""The index's format: its records, their Parquet tables, and the manifest."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import UserError
from ...pipeline.annotate.sentences import normalise, unwrap
from ...pipeline.annotate.terms import terms
from ...pipeline.concurrency import map_requests
from ...pipeline.shards import MANIFEST, checksum, locate, read_file, read_versioned
from ..documents.blocks import Kind

FORMAT_VERSION = 2

_LABEL_CHARACTERS = 200  # how much of a path, and of a title, the models read
_CONTENTS_LINKS = 6  # the fewest links in a table of contents
_WORD_CHARACTERS = 20  # in text with few spaces, such as base64, this many characters count as a word


class Sentence(NamedTuple):
    """A sentence, a row of a table, or a code listing."""

    text: str  # exactly as in the extracted text
    gap: str  # the whitespace between it and the sentence before
    kind: Kind  # of its block
    is_tied: bool  # it belongs with the sentence before it; see passages.py
    paragraph: int
    number: int  # within the paragraph
    start: int  # its offset in the extracted text
    page: int | None

    @property
    def plain(self) -> str:
        """The text on one line, as the models read it."""
        return normalise(unwrap(self.text)[0] if "\n" in self.text and self.kind != "code" else self.text)


class NameMention(NamedTuple):
    sentence: int
    words: str


class Hyperlink(NamedTuple):
    sentence: int
    words: str
    href: str


@dataclass(frozen=True, kw_only=True)
class Passage:
    source: str
    title: str
    path: str  # the words of its file's folders and name
    section: int
    headings: list[str]
    sentences: list[Sentence]
    anchors: list[str]  # the normalised ids and headings that links can point to
    links: list[Hyperlink]
    names: list[NameMention]
    id: int = -1  # its position in an index

    @classmethod
    def of_row(cls, row: dict[str, Any], id: int = -1) -> Self:
        nested = {"sentences": Sentence, "links": Hyperlink, "names": NameMention}
        records: dict[str, Any] = {
            name: [kind(**item) for item in row[name]] for name, kind in nested.items()
        }
        return cls(**row | records, id=id)

    @cached_property
    def label(self) -> str:
        """Where the passage comes from: its path, its title and its two innermost headings."""
        names = [self.path[-_LABEL_CHARACTERS:], self.title[:_LABEL_CHARACTERS], *self.headings[-2:]]
        return ": ".join(filter(None, names))

    @cached_property
    def plain_sentences(self) -> list[str]:
        return [sentence.plain for sentence in self.sentences]

    @property
    def text(self) -> str:
        return join_sentences(self.sentences)

    @property
    def prefix(self) -> str:
        return f"{self.label}: " if self.label else ""

    @property
    def labelled(self) -> str:
        """The passage's label and text, as the models read them."""
        return self.prefix + " ".join(self.plain_sentences)

    @cached_property
    def is_contents(self) -> bool:
        """Whether it is a table of contents: a long list whose items are mostly nothing but a link."""
        bare = {
            link.sentence
            for link in self.links
            if self.plain_sentences[link.sentence].partition(" ")[2] == link.words
        }
        return len(bare) >= max(_CONTENTS_LINKS, len(self.sentences) / 2)

    @cached_property
    def terms(self) -> list[str]:
        return terms(" ".join([self.path, self.title, *self.headings, *self.plain_sentences]))


class IndexedDocument(NamedTuple):
    source: str
    title: str
    text: str
    passages: list[Passage]
    dropped: list[str]  # a description of each kind of text that was left out
    digest: str = ""  # a hash of the original file or record
    rejected: list[str] | None = None  # the reason and the detail, if it could not be read


_TEXT, _NUMBER, _TEXTS = pa.string(), pa.int32(), pa.list_(pa.string())
_SENTENCE = zip(Sentence._fields, [_TEXT] * 3 + [pa.bool_()] + [_NUMBER] * 4, strict=True)
_PASSAGE = pa.struct(
    [
        *((name, _TEXT) for name in ("source", "title", "path")),
        ("section", _NUMBER),
        ("headings", _TEXTS),
        ("sentences", pa.list_(pa.struct(_SENTENCE))),
        ("anchors", _TEXTS),
        ("links", pa.list_(pa.struct([("sentence", _NUMBER), ("words", _TEXT), ("href", _TEXT)]))),
        ("names", pa.list_(pa.struct([("sentence", _NUMBER), ("words", _TEXT)]))),
    ]
)
DOCUMENTS = pa.schema(
    zip(
        IndexedDocument._fields,
        [_TEXT, _TEXT, pa.large_string(), pa.list_(_PASSAGE), _TEXTS, _TEXT, _TEXTS],
        strict=True,
    )
)
KEYS = pa.schema([("key", pa.int64()), ("passage", _NUMBER), ("count", _NUMBER)])
SOURCES = pa.schema([("source", _TEXT), ("digest", _TEXT), ("signature", _TEXT)])


def join_sentences(sentences: Sequence[Sentence]) -> str:
    """Join consecutive sentences with their original line breaks and indentation."""
    return "".join(
        (sentence.gap if position else "") + sentence.text for position, sentence in enumerate(sentences)
    )


def word_count(text: str) -> int:
    return max(len(text.split()), len("".join(text.split())) // _WORD_CHARACTERS)


def document_table(documents: Iterable[IndexedDocument]) -> pa.Table:
    names = [field.name for field in fields(Passage) if field.name != "id"]
    rows = [
        document._asdict()
        | {"passages": [{name: vars(passage)[name] for name in names} for passage in document.passages]}
        for document in documents
    ]
    return pa.Table.from_pylist(rows, DOCUMENTS)


def passages_of(documents: pa.Table) -> list[Passage]:
    return [Passage.of_row(row) for rows in documents["passages"].to_pylist() for row in rows]


def vector_table(digests: list[str], vectors: np.ndarray) -> pa.Table:
    """A table of vectors, each with a digest of its text, so that an update can reuse it."""
    values = pa.array(vectors.astype(np.float16).ravel())
    nested = pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])
    return pa.table({"digest": pa.array(digests, _TEXT), "vector": nested})


def vectors_of(table: pa.Table) -> np.ndarray:
    column = table["vector"].combine_chunks()
    return column.flatten().to_numpy().reshape(len(table), column.type.list_size)


def decode(data: bytes, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read(columns)


def read_manifest(folder: str) -> dict[str, Any]:
    return read_versioned(folder, MANIFEST, FORMAT_VERSION, "index", {"tables": dict, "embedder": dict})


def read_table(folder: str, entry: dict[str, Any], columns: list[str] | None = None) -> pa.Table:
    """Read the table that an entry of the manifest describes, and verify its checksum."""
    (table,) = read_tables(folder, [entry], columns)
    return table


def read_tables(folder: str, entries: list[dict[str, Any]], columns: list[str] | None) -> Iterator[pa.Table]:
    located = locate(folder)

    def read(entry: dict[str, Any]) -> pa.Table:
        if checksum(data := read_file(folder, entry["path"], located)) != entry["sha256"]:
            raise UserError(f"{folder}/{entry['path']} is damaged. Run `hopgraph index` again.")
        return decode(data, columns)

    return map_requests(read, entries, folder, "Reading parts")
