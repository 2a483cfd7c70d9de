"""Small files in the binary formats, and a folder of documents."""

import io
import zipfile
from pathlib import Path

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

HANDBOOK = Path(__file__).parent.parent / "sample" / "handbook"


def pdf(*pages):
    """A page is lines, each with its type size. A page with no lines is a picture, as a scan is."""
    with PdfPages(buffer := io.BytesIO()) as document:
        for lines in pages:
            figure, height = Figure(figsize=(8, 11)), 0.8
            for text, size in lines:
                figure.text(0.1, height, text, fontsize=size)
                height -= size / 600
            if not lines:
                figure.figimage([[0, 1], [1, 0]])
            document.savefig(figure)
    return buffer.getvalue()


def docx(*paragraphs):
    """Each paragraph is a style and a text."""
    body = "".join(
        f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'
        for style, text in paragraphs
    )
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", f"<w:document {namespace}><w:body>{body}</w:body></w:document>")
    return buffer.getvalue()
