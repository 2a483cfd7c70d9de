"""Edits OpenDocument texts, spreadsheets and presentations, which share one XML schema."""

import re
from collections.abc import Iterable, Iterator

from lxml import etree

from ..archives import Element
from .edits import EditedArchive, Settings, attributes, mark_header, style_lookup, tag_of
from .slides import Shape, put_in_order

_ODF = "urn:oasis:names:tc:opendocument:xmlns"
_UNTITLED = f"""<frame xmlns="{_ODF}:drawing:1.0" xmlns:p="{_ODF}:presentation:1.0" p:class="title">
<text-box><p xmlns="{_ODF}:text:1.0">Untitled slide</p></text-box></frame>"""


def edit_open_document(file: EditedArchive) -> None:
    for part in file.xml_matching(r"(content|styles)\.xml"):
        style = style_lookup(
            (
                attributes(style).get("name", ""),
                attributes(style).get("parent-style-name", ""),
                _settings(style),
            )
            for sheet in (*file.xml_matching("styles.xml"), part)
            for style in sheet.iterfind("*/{*}style")
        )
        for table in part.iterfind(".//{*}spreadsheet/{*}table"):
            _edit_sheet(table, file)
        for element in list(part.iter(etree.Element)):
            direct, tag, parent = attributes(element), tag_of(element), element.getparent()
            settings = style(direct.get("style-name")) | direct
            is_hidden, shift = _is_hidden(settings), _shift(settings)
            file.restyle(element, is_hidden=is_hidden, shift=shift)
            if is_hidden and tag == "hidden-paragraph" and parent is not None:
                file.hide(next(element.iterancestors("{*}p", "{*}h"), parent))
            elif is_hidden and tag == "table-row" and parent is not None:
                parent.remove(element)  # an empty row would split the table
            elif tag == "table-header-rows" or (
                tag == "table-cell" and settings.get("font-weight") == "bold"
            ):
                mark_header(element)
        for group in part.findall(".//{*}presentation//{*}page") + part.findall(".//{*}presentation//{*}g"):
            put_in_order(group, [Shape(shape, _box(shape)) for shape in group if _has_text(shape)])
        # A slide with no title is given one, or its text would fall under the previous slide's title.
        for page in part.iterfind(".//{*}presentation/{*}page"):
            titles = (shape for shape in page.iter("{*}frame") if attributes(shape).get("class") == "title")
            if _has_text(page) and not any(map(_has_text, titles)):
                page.append(etree.fromstring(_UNTITLED))
        if file.read("mimetype").endswith(b"text"):
            file.margin_lines += (
                "".join(line.itertext()) for line in part.iterfind(".//{*}master-page//{*}p")
            )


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


def _shift(settings: Settings) -> int:
    """1 for a superscript, -1 for a subscript, and 0 for other text."""
    position = settings.get("text-position", "")
    if re.match(r"super|[1-9]", position):
        return 1
    return -1 if position.startswith(("sub", "-")) else 0


def _box(shape: Element) -> tuple[float, ...]:
    """A shape's top, left, height and width. A group has the box of its first shape.

    The unit is dropped, since all the lengths in a file have the same one.
    """
    place = next((place for place in map(attributes, shape.iter(etree.Element)) if "width" in place), {})
    return tuple(float(re.sub("[a-z%]", "", place.get(name, "0"))) for name in ("y", "x", "height", "width"))


def _edit_sheet(table: Element, file: EditedArchive) -> None:
    """Empty the cells of hidden columns, and collapse repeated empty rows."""

    def numbered(elements: Iterable[Element]) -> Iterator[tuple[range, Element]]:
        """Pair each cell or column element with the range of columns that it covers."""
        start = 0
        for element in elements:
            count = int(attributes(element).get("number-columns-repeated", 1))
            yield range(start, start + count), element
            start += count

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
