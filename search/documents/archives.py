"""A zip of XML files, as office documents and e-books are."""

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

Element = Any  # lxml's

_MOST_NODES, _MOST_PARAGRAPHS = 4_000_000, 300_000
_MOST_NODES_IN_PART = 2_000_000  # anydoc's own limit, which it reaches only after all our work
_PARAGRAPH_ENDS = (b"</p>", b"</w:p>", b"</a:p>", b"</text:p>", b":p/>")
_ENTITY = re.compile(rb"&(?!amp;|lt;|gt;)\w+;")


class Archive:
    def __init__(self, data: bytes) -> None:
        self.zip = zipfile.ZipFile(io.BytesIO(data))
        require_size(sum(part.file_size for part in self.zip.infolist() if _is_text(part.filename)))
        self.trees: dict[str, Element] = {}
        self.parts, self.nodes, self.paragraphs = dict.fromkeys(self.zip.namelist()), 0, 0

    def names(self, pattern: str) -> list[str]:
        return sorted(name for name in self.parts if re.fullmatch(pattern, name))

    def read(self, name: str) -> bytes:
        require_size(self.zip.getinfo(name).file_size)
        return self.zip.read(name)

    def xml(self, name: str) -> Element:
        """Changes to it go into `saved`."""
        if name not in self.trees:
            data = self.read(name)
            tags = data.count(b"<")
            elements, texts = tags - data.count(b"</"), tags - data.count(b"><")
            self.count(elements + texts, sum(map(data.count, _PARAGRAPH_ENDS)))
            data = _ENTITY.sub(_as_numbers, data)  # e-books use HTML's entities without declaring them
            self.trees[name] = etree.fromstring(data, etree.XMLParser(resolve_entities=False, huge_tree=True))
        return self.trees[name]

    def count(self, nodes: int = 0, paragraphs: int = 0) -> None:
        """Of one part. A small file can unpack to millions of them."""
        self.nodes, self.paragraphs = self.nodes + nodes, self.paragraphs + paragraphs
        if nodes > _MOST_NODES_IN_PART or self.nodes > _MOST_NODES or self.paragraphs > _MOST_PARAGRAPHS:
            limits = (
                f"{_MOST_PARAGRAPHS:,} paragraphs, or of {_MOST_NODES:,} XML nodes, "
                f"with {_MOST_NODES_IN_PART:,} in one sheet or part"
            )
            raise Rejected("too_long", f"it is past the limit of {limits}; split it")

    def related(self, name: str, kind: str) -> Iterator[Element]:
        """The parts of one kind that a part of a Microsoft file refers to."""
        folder, file = posixpath.split(name)
        for link in self.xml(links) if (links := f"{folder}/_rels/{file}.rels") in self.parts else ():
            target = posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))[1:]
            if link.get("Type", "").endswith(f"/{kind}") and target in self.parts:
                yield self.xml(target)

    def each(self, pattern: str) -> list[Element]:
        return list(map(self.xml, self.names(pattern)))

    def saved(self) -> bytes:
        """Without pictures and other media, which are never read."""
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
            for name in self.parts:
                if name in self.trees:
                    copy.writestr(name, etree.tostring(self.trees[name], encoding="utf-8"))
                else:
                    copy.writestr(name, self.read(name) if _is_text(name) else b"")
        return buffer.getvalue()


def _as_numbers(entity: re.Match[bytes]) -> bytes:
    return b"".join(b"&#%d;" % ord(character) for character in unescape(entity[0].decode()))


def _is_text(name: str) -> bool:
    return name.lower().endswith((".xml", ".rels", "mimetype", "html", ".htm", ".css"))
