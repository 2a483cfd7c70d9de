"""A zip of XML files, as office documents and e-books are."""

import io
import re
import zipfile
from typing import Any

from lxml import etree

from . import require_size

Element = Any  # lxml's


class Archive:
    def __init__(self, data: bytes) -> None:
        self.zip = zipfile.ZipFile(io.BytesIO(data))
        require_size(sum(part.file_size for part in self.zip.infolist() if _is_text(part.filename)))
        self.trees: dict[str, Element] = {}

    def names(self, pattern: str) -> list[str]:
        return sorted(name for name in self.zip.namelist() if re.fullmatch(pattern, name))

    def read(self, name: str) -> bytes:
        require_size(self.zip.getinfo(name).file_size)
        return self.zip.read(name)

    def xml(self, name: str) -> Element:
        """Changes to it go into `saved`."""
        if name not in self.trees:
            parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
            self.trees[name] = etree.fromstring(self.read(name), parser)
        return self.trees[name]

    def each(self, pattern: str) -> list[Element]:
        return list(map(self.xml, self.names(pattern)))

    def saved(self) -> bytes:
        """Without pictures and other media, which are never read."""
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy:
            for name in dict.fromkeys(self.zip.namelist()):
                if name in self.trees:
                    copy.writestr(name, etree.tostring(self.trees[name], encoding="utf-8"))
                else:
                    copy.writestr(name, self.read(name) if _is_text(name) else b"")
        return buffer.getvalue()


def _is_text(name: str) -> bool:
    return name.lower().endswith((".xml", ".rels", "mimetype", "html", ".htm", ".css"))
