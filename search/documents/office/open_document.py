"""OpenDocument's text, sheets and slides, which share one form of XML."""

import re
from collections.abc import Iterable, Iterator

from lxml import etree

from ..archives import Element
from .edits import Edited, Settings, attributes, inheriting, mark_header, tag_of
from .slides import Shape, put_in_order

_ODF = "urn:oasis:names:tc:opendocument:xmlns"
_UNTITLED = f"""<frame xmlns="{_ODF}:drawing:1.0" xmlns:p="{_ODF}:presentation:1.0" p:class="title">
<text-box><p xmlns="{_ODF}:text:1.0">Untitled slide</p></text-box></frame>"""


def edit_open_document(file: Edited) -> None:
    for part in file.each(r"(content|styles)\.xml"):
        style = inheriting(
            (
                attributes(style).get("name", ""),
                attributes(style).get("parent-style-name", ""),
                _settings(style),
            )
            for sheet in (*file.each("styles.xml"), part)
            for style in sheet.iterfind("*/{*}style")
        )
        for table in part.iterfind(".//{*}spreadsheet/{*}table"):
            _edit_sheet(table, file)
        for element in list(part.iter(etree.Element)):
            own, tag, parent = attributes(element), tag_of(element), element.getparent()
            settings = style(own.get("style-name")) | own
            position, is_hidden = settings.get("text-position", ""), _is_hidden(settings)
            shift = bool(re.match(r"super|[1-9]", position)) - position.startswith(("sub", "-"))
            file.restyle(element, is_hidden=is_hidden, shift=shift)
            if is_hidden and tag == "hidden-paragraph" and parent is not None:
                file.hide(next(element.iterancestors("{*}p", "{*}h"), parent))
            elif is_hidden and tag == "table-row" and parent is not None:
                parent.remove(element)  # an empty row would part the table
            elif tag == "table-header-rows" or (
                tag == "table-cell" and settings.get("font-weight") == "bold"
            ):
                mark_header(element)
        for group in part.findall(".//{*}presentation//{*}page") + part.findall(".//{*}presentation//{*}g"):
            put_in_order(group, [Shape(shape, _box(shape)) for shape in group if _has_text(shape)])
        for page in part.iterfind(".//{*}presentation/{*}page"):  # or its text would go under the last title
            titles = (shape for shape in page.iter("{*}frame") if attributes(shape).get("class") == "title")
            if _has_text(page) and not any(map(_has_text, titles)):
                page.append(etree.fromstring(_UNTITLED))
        if file.read("mimetype").endswith(b"text"):
            file.margins += ("".join(line.itertext()) for line in part.iterfind(".//{*}master-page//{*}p"))


def _has_text(shape: Element) -> bool:
    return bool("".join(shape.itertext()).strip())


def _settings(style: Element) -> Settings:
    return {
        name: value for part in style.iterchildren(etree.Element) for name, value in attributes(part).items()
    }


def _is_hidden(settings: Settings) -> bool:
    return (
        settings.get("display") in ("none", "false")
        or settings.get("visibility") in ("hidden", "collapse", "filter")
        or settings.get("is-hidden") == "true"
        or settings.get("text-line-through-style", settings.get("text-line-through-type", "none")) != "none"
    )


def _box(shape: Element) -> tuple[float, ...]:
    """A file's lengths all have one unit. A group stands where its first shape does."""
    place = next((place for place in map(attributes, shape.iter(etree.Element)) if "width" in place), {})
    return tuple(float(re.sub("[a-z%]", "", place.get(name, "0"))) for name in ("y", "x", "height", "width"))


def _edit_sheet(table: Element, file: Edited) -> None:
    def numbered(elements: Iterable[Element]) -> Iterator[tuple[range, Element]]:
        start = 0
        for element in elements:
            count = int(attributes(element).get("number-columns-repeated", 1))
            yield range(start, start := start + count), element

    columns = numbered(table.iter("{*}table-column"))
    hidden = [span for span, column in columns if attributes(column).get("visibility") == "collapse"]
    for row in table.iter("{*}table-row"):
        repeats = row.tag.replace("table-row", "number-rows-repeated")
        filled = [(span, cell) for span, cell in numbered(row) if len(cell)]
        if not filled:
            row.set(repeats, "1")  # a stray cell far below would cost a million empty rows
        for span, cell in filled:
            file.count(paragraphs=len(span) * int(row.get(repeats, 1)) - 1)
            if any(span[0] in columns and span[-1] in columns for columns in hidden):
                file.hide(cell)
