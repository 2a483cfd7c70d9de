"""An e-book: its chapters, which are HTML, as one page."""

import posixpath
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
        item: posixpath.normpath(posixpath.join(posixpath.dirname(path), unquote(item.get("href"))))
        for item in package.iterfind(".//{*}manifest/{*}item")
        if "nav" not in item.get("properties", "").split()
    }
    sheets = [name for item, name in files.items() if item.get("media-type") == "text/css"]
    parts = [f"<style>{archive.read(name).decode(errors='replace')}</style>" for name in sheets]
    by_id = {item.get("id"): name for item, name in files.items()}
    for entry in package.iterfind(".//{*}spine/{*}itemref"):
        if name := by_id.get(entry.get("idref")):
            chapter = archive.xml(name)
            for element in chapter.iter(etree.Element):  # only so does lxml write HTML's own end tags
                element.tag = etree.QName(element).localname
                if "#" in (href := element.get("href", "")) and "//" not in href:
                    element.set("href", href[href.index("#") :])
            parts.append(etree.tostring(chapter, method="html", encoding="unicode"))
    title = package.findtext(".//{*}title", "").strip()
    extracted = read_converted("".join(parts))
    return extracted._replace(title=title or extracted.title)
