"""What anydoc does not tell: hidden, raised and lowered text, drop caps, headers and footers.

So these are settled in the file itself, before anydoc reads it.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lxml import etree

from ...pipeline.annotate.sentences import has_word, normalise
from .archives import Archive, Element
from .blocks import superscript

SUBSCRIPT = "\ufdd0"  # no text has this character, so it can mark where a subscript starts

_RTF_WORDS = {b"i": b"", b"v": rb"\strike", b"super": rb"\i", b"nosupersub": rb"\i0"}
_RTF_WORDS[b"sub"] = rb"{\uc0\u%d }" % (ord(SUBSCRIPT) - 2**16)
_RTF_CONTROL = re.compile(rb"\\[\\{}]|\\(i|v|super|sub|nosupersub)(\d?)(?![a-z\d])( ?)")
_RTF_MARGIN = re.compile(rb"(?<!\\)\{\\(?:head|foot)er[lrf]?(?![a-z])")
_PAGE_NUMBER = re.compile(r"\W*(?:page)?[\W\d]*(?:of)?[\W\d]*", re.IGNORECASE)


class Styled(NamedTuple):
    data: bytes
    margins: list[str]  # each line of the headers and footers, once
    has_hidden: bool


class _Edits:
    def __init__(self) -> None:
        self.has_hidden, self.margins = False, list[str]()

    def hide(self, element: Element) -> None:
        """It stays, empty, so that a hidden cell keeps its column."""
        self.has_hidden |= bool(has_word("".join(element.itertext())))
        spans = {name: value for name, value in element.items() if name.endswith(("repeated", "spanned"))}
        element.clear(keep_tail=True)
        element.attrib.update(spans)

    def restyle(self, element: Element, *, is_hidden: bool, shift: float) -> None:
        """`shift` is above 0 for raised text, and below it for lowered text."""
        if is_hidden:
            self.hide(element)
        elif shift:
            for part in element.iter():
                if part.text and etree.QName(part).localname in ("t", "span"):
                    part.text = superscript(part.text) if shift > 0 else SUBSCRIPT + part.text


def apply_styles(data: bytes, kind: str) -> Styled:
    if kind == "rtf":
        return Styled(_RTF_MARGIN.sub(b"{", _RTF_CONTROL.sub(_rtf_word, data)), [], False)
    archive, edits = Archive(data), _Edits()
    {"docx": _word, "pptx": _slides, "xlsx": _sheets}.get(kind, _open_document)(archive, edits)
    lines = dict.fromkeys(map(normalise, edits.margins))
    margins = [line for line in lines if len(line) > 20 or not _PAGE_NUMBER.fullmatch(line)]
    return Styled(archive.saved(), margins, edits.has_hidden)


def _rtf_word(control: re.Match[bytes]) -> bytes:
    """anydoc reports italic and struck text, so those stand in for raised and hidden text."""
    if not control[1]:
        return control[0]
    word = _RTF_WORDS[control[1]]
    if control[1] == b"sub":
        return b"" if control[2] == b"0" else word
    return word + control[2] + control[3] if word else rb"\noproof" + control[3]  # which changes nothing


def _attribute(element: Element, name: str) -> str | None:
    """In any namespace: strict Word files have their own."""
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), None)


def _settings(properties: Element | None) -> dict[str, str]:
    """Of a Word or Excel run. A switch with no value is on."""
    children = () if properties is None else properties.iterchildren(etree.Element)
    values = {etree.QName(child).localname: _attribute(child, "val") or "on" for child in children}
    return {name: "" if value in ("0", "false", "off") else value for name, value in values.items()}


def _inheriting(styles: Iterable[tuple[str, str, dict[str, str]]]) -> Callable[[str | None], dict[str, str]]:
    """From each style's name, parent and settings: the settings by name, with those that it inherits."""
    known = {name: (parent, settings) for name, parent, settings in styles}

    def settings_of(name: str | None) -> dict[str, str]:
        settings, seen = dict[str, str](), set()
        while name in known and name not in seen:
            seen.add(name)
            name, settings = known[name][0], known[name][1] | settings
        return settings

    return settings_of


def _restyle_run(run: Element, settings: dict[str, str], edits: _Edits) -> None:
    is_hidden = any(map(settings.get, ("vanish", "strike", "dstrike")))
    shift = {"superscript": 1, "subscript": -1}.get(settings.get("vertAlign", ""), 0)
    edits.restyle(run, is_hidden=is_hidden, shift=shift)


def _word(archive: Archive, edits: _Edits) -> None:
    style = _inheriting(
        (
            _attribute(style, "styleId") or "",
            _settings(style).get("basedOn", ""),
            _settings(style.find("{*}rPr")),
        )
        for sheet in archive.each("word/styles.xml")
        for style in sheet.iterfind("{*}style")
    )
    for part in archive.each(r"word/(document|footnotes|endnotes|header|footer)\d*\.xml"):
        for run in list(part.iter(f"{{{etree.QName(part).namespace}}}r")):
            paragraph = next(run.iterancestors("{*}p"), run)
            inherited, direct = _settings(paragraph.find("{*}pPr")), _settings(run.find("{*}rPr"))
            if run.find("{*}t") is not None:
                _restyle_run(
                    run, style(inherited.get("pStyle")) | style(direct.get("rStyle")) | direct, edits
                )
        for frame in list(part.iter("{*}framePr")):
            paragraph = frame.getparent().getparent()
            if (
                _attribute(frame, "dropCap") in ("drop", "margin")
                and (rest := paragraph.getnext()) is not None
            ):
                start = int(rest.find("{*}pPr") is not None)
                rest[start:start] = paragraph.findall("{*}r")
    for margin in archive.each(r"word/(header|footer)\d*\.xml"):
        for paragraph in margin.iter("{*}p"):
            parts = paragraph.iterfind(".//{*}r/*")
            texts = (part.text or " " for part in parts if etree.QName(part).localname in ("t", "tab", "br"))
            edits.margins.append("".join(texts))


def _slides(archive: Archive, edits: _Edits) -> None:
    for slide in archive.each(r"ppt/(slides|notesSlides)/\w+\.xml"):
        for properties in list(slide.iterfind(".//{*}r/{*}rPr")):
            is_struck = properties.get("strike", "noStrike") != "noStrike"
            shift = float(properties.get("baseline", "0").rstrip("%"))
            edits.restyle(properties.getparent(), is_hidden=is_struck, shift=shift)
        for properties in list(slide.iter("{*}cNvPr")):
            if properties.get("hidden") in ("1", "true"):
                edits.hide(properties.getparent().getparent())
        if slide.get("show") in ("0", "false"):
            edits.hide(slide.find(".//{*}spTree"))


def _sheets(archive: Archive, edits: _Edits) -> None:
    """anydoc itself leaves out hidden sheets, rows and columns."""
    struck = set[str]()
    for styles in archive.each("xl/styles.xml"):
        fonts = [_settings(font).get("strike") for font in styles.iterfind("{*}fonts/{*}font")]
        formats = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        struck = {str(number) for number, form in formats if fonts and fonts[int(form.get("fontId", 0))]}
    # Text of several runs has its own fonts.
    strings = (string for part in archive.each("xl/sharedStrings.xml") for string in part)
    rich = {str(number) for number, string in enumerate(strings) if string.find("{*}r") is not None}
    for part in archive.each(r"xl/(workbook|sharedStrings|worksheets/\w+)\.xml"):
        for run in list(part.iter("{*}r")):
            _restyle_run(run, _settings(run.find("{*}rPr")), edits)
        for cell in part.iter("{*}c"):
            is_rich = cell.get("t") == "s" and cell.findtext("{*}v") in rich
            if cell.get("s") in struck and len(cell) and not is_rich:
                edits.has_hidden, cell[:] = True, []
                cell.attrib.pop("t", None)
        edits.has_hidden |= bool(
            part.xpath("//*[@hidden='1' or @hidden='true' or contains(@state, 'idden')]")
        )


def _open_document(archive: Archive, edits: _Edits) -> None:
    def properties(style: Element) -> dict[str, str]:
        return {name.rpartition("}")[2]: value for part in style for name, value in part.items()}

    for part in archive.each(r"(content|styles)\.xml"):
        style = _inheriting(
            (_attribute(style, "name") or "", _attribute(style, "parent-style-name") or "", properties(style))
            for sheet in (*archive.each("styles.xml"), part)
            for style in sheet.iterfind("*/{*}style")
        )
        for table in part.iterfind(".//{*}spreadsheet/{*}table"):
            _hide_columns(table, edits)
        for element in list(part.iter(etree.Element)):
            settings = style(_attribute(element, "style-name"))
            is_hidden = (
                settings.get("display") in ("none", "false")
                or settings.get("visibility") == "hidden"
                or settings.get("text-line-through-style", settings.get("text-line-through-type"))
                not in (None, "none")
                or _attribute(element, "visibility") in ("collapse", "filter")
                or _attribute(element, "display") == "none"
            )
            position = settings.get("text-position", "")
            shift = bool(re.match(r"super|[1-9]", position)) - position.startswith(("sub", "-"))
            edits.restyle(element, is_hidden=is_hidden, shift=shift)
        if archive.read("mimetype").endswith(b"text"):
            edits.margins += ("".join(line.itertext()) for line in part.iterfind(".//{*}master-page//{*}p"))


def _hide_columns(table: Element, edits: _Edits) -> None:
    def numbered(elements: Iterable[Element]) -> Iterable[tuple[range, Element]]:
        start = 0
        for element in elements:
            count = int(_attribute(element, "number-columns-repeated") or 1)
            yield range(start, start := start + count), element

    columns = numbered(table.iter("{*}table-column"))
    hidden = [span for span, column in columns if _attribute(column, "visibility") == "collapse"]
    for row in table.iter("{*}table-row") if hidden else ():
        for span, cell in numbered(row):
            if any(span[0] in columns and span[-1] in columns for columns in hidden):
                edits.hide(cell)
