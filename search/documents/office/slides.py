"""Edits a PowerPoint file. Shapes are stored in drawing order, so they are sorted into reading order."""

from itertools import accumulate
from typing import NamedTuple

from lxml import etree

from ..archives import Element
from .edits import EditedArchive, mark_header

_MOST_SHAPES = 500  # a group with more shapes is a drawing, and is not sorted
_UNTITLED = """<sp xmlns="{}" xmlns:a="{}"><ph type="title"/>
<txBody><a:p><a:r><a:t>Untitled slide</a:t></a:r></a:p></txBody></sp>"""
_ON = ("1", "true")


class Shape(NamedTuple):
    element: Element
    box: tuple[float, ...]  # top, left, height and width


def edit_slides(file: EditedArchive) -> None:
    for name in file.names(r"ppt/slides/\w+\.xml"):
        slide = file.xml(name)
        for part in (slide, *file.related(name, "notesSlide")):
            if slide.get("show") in ("0", "false"):
                file.hide(part.find("{*}cSld/{*}spTree"))
            for run in list(part.iterfind(".//{*}r/{*}rPr")):
                shift = float(run.get("baseline", "0").rstrip("%"))
                file.restyle(
                    run.getparent(), is_hidden=run.get("strike", "noStrike") != "noStrike", shift=shift
                )
            for label in list(part.iter("{*}cNvPr")):
                if label.get("hidden") in _ON:
                    file.hide(label.getparent().getparent())
        for table in slide.iter("{*}tbl"):
            if any(style.get("firstRow") in _ON for style in table.iterfind("{*}tblPr")):
                mark_header(table.find("{*}tr"))
        layout = (shape for part in file.related(name, "slideLayout") for shape in part.iter("{*}sp"))
        placeholders = {
            placeholder.get("idx"): shape for shape in layout for placeholder in shape.iter("{*}ph")
        }
        for group in list(slide.iter("{*}spTree", "{*}grpSp")):
            put_in_order(
                group, [Shape(shape, _box(shape, placeholders)) for shape in group if _has_text(shape)]
            )
        # The title goes first. A slide with none gets one, or its text would fall under the slide before.
        if (text := slide.find(".//{*}t")) is not None:
            tree = slide.find(".//{*}spTree")
            titles = list(filter(_has_text, tree.xpath("*[.//*[@type='title' or @type='ctrTitle']]")))
            namespaces = etree.QName(slide).namespace, etree.QName(text).namespace
            tree[:0] = titles or [etree.fromstring(_UNTITLED.format(*namespaces))]


def _has_text(shape: Element) -> bool:
    """Whether a shape has text. SmartArt (`relIds`) keeps its text in another part of the file."""
    return next(shape.iter("{*}t", "{*}relIds"), None) is not None


def _box(shape: Element, placeholders: dict[str | None, Element]) -> tuple[float, ...]:
    """A shape's top, left, height and width. A placeholder that was never moved has its layout's box."""
    inherited: list[Element] = [
        placeholders.get(placeholder.get("idx"), shape) for placeholder in shape.iter("{*}ph")
    ]
    for element in (shape, *inherited):
        if (corner := element.find(".//{*}off")) is not None and (size := corner.getnext()) is not None:
            return tuple(map(float, (corner.get("y"), corner.get("x"), size.get("cy"), size.get("cx"))))
    return 0, 0, 0, 0


def put_in_order(group: Element, shapes: list[Shape]) -> None:
    """Sort shapes into reading order by recursive XY cut: split at the widest gap, then sort each side."""
    if not 1 < len(shapes) <= _MOST_SHAPES:
        group.extend(shape.element for shape in shapes)
        return
    _, before, after = max(_widest_gap(shapes, 0), _widest_gap(shapes, 1), key=lambda cut: cut[0])
    put_in_order(group, before)
    put_in_order(group, after)


def _widest_gap(shapes: list[Shape], axis: int) -> tuple[float, list[Shape], list[Shape]]:
    """The size of the widest gap along an axis (0 is vertical), and the shapes before and after it."""
    shapes = sorted(shapes, key=lambda shape: shape.box[axis])
    ends = accumulate((shape.box[axis] + shape.box[axis + 2] for shape in shapes[:-1]), max)
    gap, position = max(
        (shapes[position].box[axis] - end, position) for position, end in enumerate(ends, start=1)
    )
    return gap, shapes[:position], shapes[position:]
