"""Reads the zip archives of XML files that office documents and e-books are stored as."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from html import unescape
from typing import Any

from lxml import etree

from ...pipeline.example import Rejected
from . import require_size

Element = Any  # an lxml element

_MOST_NODES, _MOST_PARAGRAPHS = 4_000_000, 300_000
# This is anydoc's limit. Checking it here refuses the file before the time is spent on editing it.
_MOST_NODES_IN_PART = 2_000_000
_PARAGRAPH_ENDS = (b"</p>", b"</w:p>", b"</a:p>", b"</text:p>", b":p/>")
_ENTITY = re.compile(rb"&(?!amp;|lt;|gt;)\w+;")


class Archive:
    """A zip archive whose files ("parts") are parsed on demand, within limits on their size."""

    def __init__(self, data: bytes) -> None:
        self.zip = zipfile.ZipFile(io.BytesIO(data))
        require_size(sum(part.file_size for part in self.zip.infolist() if _is_text(part.filename)))
        self.trees: dict[str, Element] = {}
        self.parts = dict.fromkeys(self.zip.namelist())
        self.nodes = self.paragraphs = 0

    def names(self, pattern: str) -> list[str]:
        return sorted(name for name in self.parts if re.fullmatch(pattern, name))

    def read(self, name: str) -> bytes:
        require_size(self.zip.getinfo(name).file_size)
        return self.zip.read(name)

    def xml(self, name: str) -> Element:
        """Parse a part, once. Edits to the returned tree are included in `to_bytes`."""
        if name not in self.trees:
            data = self.read(name)
            # Nodes are estimated from the raw bytes, so that a huge part is refused before it is parsed.
            tags = data.count(b"<")
            elements, texts = tags - data.count(b"</"), tags - data.count(b"><")
            self.count(elements + texts, sum(map(data.count, _PARAGRAPH_ENDS)))
            # E-books use HTML's entities without declaring them.
            data = _ENTITY.sub(_as_numeric_references, data)
            self.trees[name] = etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))
        return self.trees[name]

    def count(self, nodes: int = 0, paragraphs: int = 0) -> None:
        """Add one part's nodes and paragraphs to the totals, and refuse the file if it passes a limit.

        A small file can unpack to millions of them.
        """
        self.nodes, self.paragraphs = self.nodes + nodes, self.paragraphs + paragraphs
        if nodes > _MOST_NODES_IN_PART or self.nodes > _MOST_NODES or self.paragraphs > _MOST_PARAGRAPHS:
            limits = (
                f"{_MOST_PARAGRAPHS:,} paragraphs, or of {_MOST_NODES:,} XML nodes, "
                f"with {_MOST_NODES_IN_PART:,} in one sheet or part"
            )
            raise Rejected("too_long", f"it is past the limit of {limits}; split it")

    def related(self, name: str, kind: str) -> Iterator[Element]:
        """The parts of one kind, such as "slideLayout", that the Microsoft Office part `name` refers to."""
        folder, file = posixpath.split(name)
        relationships = f"{folder}/_rels/{file}.rels"
        if relationships not in self.parts:
            return
        for link in self.xml(relationships):
            target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))[1:]
            if link.get("Type", "").endswith(f"/{kind}") and target in self.parts:
                yield self.xml(target)

    def xml_matching(self, pattern: str) -> list[Element]:
        return list(map(self.xml, self.names(pattern)))

    def to_bytes(self) -> bytes:
        """The edited archive as a zip file. Pictures and other media are emptied, as they are never read."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as copy:
            for name in self.parts:
                if name in self.trees:
                    copy.writestr(name, etree.tostring(self.trees[name], encoding="utf-8"))
                else:
                    copy.writestr(name, self.read(name) if _is_text(name) else b"")
        return buffer.getvalue()


def _as_numeric_references(entity: re.Match[bytes]) -> bytes:
    return b"".join(b"&#%d;" % ord(character) for character in unescape(entity[0].decode()))


def _is_text(name: str) -> bool:
    return name.lower().endswith((".xml", ".rels", "mimetype", "html", ".htm", ".css"))
