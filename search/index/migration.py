"""Opens indexes of format 1. Their keys are rebuilt on opening, and their stored vectors are used."""

import re
from typing import Any

import numpy as np

from ...pipeline.annotate.titles import phrase_key
from ..documents import FORMATS, suffix
from . import tables
from .passages import path_words
from .tables import Hyperlink, IndexedDocument, NameMention, Passage, Sentence

TABLE_NAME = re.compile(r"(?:documents|edges|terms|vectors)-[0-9a-f]{16}\.parquet")


def is_old(manifest: dict[str, Any]) -> bool:
    return manifest.get("format_version") == 1


def migrate_sources(folder: str, manifest: dict[str, Any]) -> list[dict[str, str]]:
    """The input files. Format 1 lists only those that it indexed, and stores no signatures."""
    rows = tables.read_table(folder, manifest["tables"]["documents"], ["source", "digest"]).to_pylist()
    return [row | {"signature": ""} for row in rows if suffix(row["source"]) in FORMATS]


def migrate_documents(folder: str, manifest: dict[str, Any]) -> tuple[list[IndexedDocument], np.ndarray]:
    documents, vectors = (
        tables.read_table(folder, manifest["tables"][name]) for name in ("documents", "vectors")
    )
    return list(map(_document, documents.to_pylist())), tables.vectors_of(vectors)


def _document(row: dict[str, Any]) -> IndexedDocument:
    source, title, text = row["source"], row["title"], row["text"]
    passages = [
        Passage(
            source=source,
            title=title,
            path=path_words(source, title) if suffix(source) in FORMATS else "",
            section=stored["section"],
            headings=stored["headings"],
            sentences=_sentences(text, stored),
            anchors=sorted(set(map(phrase_key, stored["anchors"] + stored["section_anchors"]))),
            links=[Hyperlink(**link) for link in stored["links"]],
            names=[NameMention(**name) for name in stored["names"]],
        )
        for stored in row["passages"]
    ]
    return IndexedDocument(source, title, text, passages, list(filter(None, [row["warning"]])), row["digest"])


def _sentences(text: str, stored: dict[str, Any]) -> list[Sentence]:
    """Rebuild a passage's sentences from their offsets.

    Format 1 stored long listings apart from the prose, so the text between two paragraphs is not used as a
    gap.
    """
    sentences, before = list[Sentence](), 0
    columns = (stored[name] for name in ("starts", "ends", "paragraphs", "numbers", "pages"))
    for start, end, paragraph, number, page in zip(*columns, strict=True):
        gap = text[before:start] if number and sentences else "\n\n"
        sentences.append(Sentence(text[start:end], gap, "paragraph", False, paragraph, number, start, page))
        before = end
    return sentences
