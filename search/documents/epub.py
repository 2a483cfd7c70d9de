"""Reads an EPUB e-book by joining its chapters, which are HTML, into one page."""

import posixpath
from collections import Counter
from urllib.parse import unquote

from lxml import etree

from .archives import Archive
from .blocks import Extracted
from .walker import read_converted


def read_epub(data: bytes) -> Extracted:
    archive = Archive(data)
    path = archive.xml("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    package = archive.xml(path)
    files = {
        item.get("id"): _resolve(path, item.get("href"))
        for item in package.iterfind(".//{*}manifest/{*}item")
        if "nav" not in item.get("properties", "").split()
    }
    reading_order = [files.get(entry.get("idref")) for entry in package.iterfind(".//{*}spine/{*}itemref")]
    chapters = {name: archive.xml(name) for name in reading_order if name}
    # Each chapter may have its own "note1", so ids are made unique across the book.
    ids, uses = dict[tuple[str, str], str](), Counter[str]()
    for name, chapter in chapters.items():
        for element in chapter.iterfind(".//*[@id]"):
            id = element.get("id")
            uses[id] += 1
            element.set("id", ids.setdefault((name, id), id if uses[id] == 1 else f"{id}~{uses[id]}"))
    parts = [
        f"<style>{archive.read(name).decode(errors='replace')}</style>" for name in archive.names(r".*\.css")
    ]
    for name, chapter in chapters.items():
        for element in chapter.iter(etree.Element):
            # lxml follows HTML's rules for end tags only where a tag has no namespace.
            element.tag = etree.QName(element).localname
            file, _, id = element.get("href", "").partition("#")
            if id and "//" not in file:
                element.set("href", "#" + ids.get((_resolve(name, file) if file else name, id), id))
        parts.append(etree.tostring(chapter, method="html", encoding="unicode"))
    extracted = read_converted("".join(parts))
    return extracted._replace(title=package.findtext(".//{*}title", "").strip() or extracted.title)


def _resolve(name: str, href: str) -> str:
    """The path in the archive that `href` points to from the file `name`."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(href)))
