"""Builds small PDF and Word files for tests, and locates the sample documents."""

import io
import zipfile
from pathlib import Path

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

HANDBOOK = Path(__file__).parents[2] / "sample" / "handbook"
CASES = Path(__file__).parents[1] / "cases"
OUTLINE = {f"Heading{level}": f'<w:outlineLvl w:val="{level - 1}"/>' for level in (1, 2)}


def pdf(*pages):
    """Build a PDF. Each page is a list of (text, font size) or (text, font size, height on the page) lines.

    A page with no lines holds only a picture, as a scan does.
    """
    with PdfPages(buffer := io.BytesIO()) as document:
        for lines in pages:
            figure, height = Figure(figsize=(8, 11)), 0.8
            for text, size, *place in lines:
                figure.text(0.1, *place or [height], text, fontsize=size)
                height -= size / 600
            if not lines:
                figure.add_axes((0, 0, 1, 1)).imshow([[0, 1], [1, 0]], aspect="auto")
                figure.axes[0].set_axis_off()
            document.savefig(figure)
    return buffer.getvalue()


def docx(*paragraphs):
    """Build a Word file from (style, text) paragraphs."""
    body = "".join(
        f"<w:p><w:pPr>{OUTLINE.get(style, '')}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>"
        for style, text in paragraphs
    )
    return word(body)


def word(body, footnotes=""):
    """Build a Word file from the XML of its body and footnotes."""
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    return zipped(
        {
            "[Content_Types].xml": "<Types/>",
            "word/document.xml": f"<w:document {namespace}><w:body>{body}</w:body></w:document>",
            "word/footnotes.xml": f"<w:footnotes {namespace}>{footnotes}</w:footnotes>",
        }
    )


def zipped(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return buffer.getvalue()
