"""Text that a person who opens the file would not see is never extracted."""

import io

import pypdfium2
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from support.documents import CASES, word, zipped

from hopgraph.search.documents import extract

SEEN = "The office opens at nine."


@pytest.mark.parametrize("path", sorted((CASES / "hidden").iterdir()), ids=lambda path: path.name)
def test_hidden_text_is_left_out(path):
    extracted = extract(path.name, path.read_bytes())
    assert SEEN in extracted.text
    assert "SECRET" not in extracted.text
    assert extracted.dropped or path.suffix == ".md"


@pytest.mark.parametrize(
    ("css", "attributes", "is_seen"),
    [
        ("#a {display: none} .b.c {display: block}", "", False),
        (".b {display: none} .c {display: block}", "", True),
        (".b {display: none}", "style='display: block'", True),
        (".b {display: none !important}", "style='display: block'", False),
        (".b {visibility: hidden} .c {display: block}", "", False),
        ("h1, .b {DISPLAY: None}", "", False),
        ("@media print {.b {display: none}}", "", True),
        ("@media (max-width: 600px) {.b {display: none}}", "", True),
        ("@media print, screen {@supports (gap: 0) {.b {display: none}}}", "", False),
        (".b {display: none} @media (min-width: 600px) {.b {display: block}}", "", True),
        ("", "style='opacity: 0'", False),
        ("", "style='opacity: 0.5'", True),
        ("", "style='font-size: 0px'", False),
        (".b {font-size: 0} .b p {font-size: 14px}", "", True),
        (".b {font-size: 0} .b p {font-size: 2em}", "", False),
        (".b {display: none}", "role=tabpanel", True),
    ],
)
def test_style_rules_are_weighed_as_a_browser_does(css, attributes, is_seen):
    page = f"<style>{css}</style><p>{SEEN}<div id=a class='b c' {attributes}><p>Words.</div>"
    assert ("Words." in extract("a.html", page.encode()).text) == is_seen


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("One. <!-- a\n\nSECRET\n\n```\ncode\n```\n--> Two.", "One. Two."),
        ("- One <!-- a\n- SECRET\n- -->\n- Two", "- One\n- Two"),
        ("Type `<!--`, then words, then `-->`.", "Type <!--, then words, then -->."),
        ("```\na <!-- b -->\n```\n\n    c <!-- d -->", "a <!-- b -->\n\nc <!-- d -->"),
        ("Open with <!-- and go on.\n\n```\nA --> B\n```", "Open with <!-- and go on.\n\nA --> B"),
    ],
)
def test_a_comment_in_markdown_goes_unless_it_is_code(source, text):
    assert extract("a.md", source.encode()).text == text


@pytest.mark.parametrize("tag", ["del", "moveFrom"])
def test_a_tracked_deletion_takes_its_footnote_along(tag):
    cited = '<w:r><w:t>SECRET</w:t></w:r><w:r><w:footnoteReference w:id="2"/></w:r>'
    body = f"<w:p><w:r><w:t>{SEEN}</w:t></w:r><w:{tag}>{cited}</w:{tag}></w:p>"
    note = '<w:footnote w:id="2"><w:p><w:r><w:t>SECRET</w:t></w:r></w:p></w:footnote>'
    assert "[1] SECRET" in extract("a.docx", word(body.replace(tag, "ins"), footnotes=note)).text
    extracted = extract("a.docx", word(body, footnotes=note))
    assert (extracted.text, extracted.dropped) == (SEEN, ("hidden or struck text",))


def drawn(draw):
    figure = Figure(figsize=(8, 11))
    figure.text(0.1, 0.8, SEEN)
    draw(figure)
    figure.savefig(saved := io.BytesIO(), format="pdf")
    return saved.getvalue()


def test_a_box_hides_only_the_words_under_it():
    def draw(figure):
        figure.text(0.1, 0.6, "The price is SECRET for now.")
        figure.add_artist(Rectangle((0.203, 0.595), 0.072, 0.018, color="black", zorder=9))

    assert extract("a.pdf", drawn(draw)).text == f"{SEEN}\n\nThe price is for now."


def test_white_text_is_read_on_a_dark_ground():
    data = drawn(lambda figure: figure.text(0.1, 0.6, "Keep clear.", color="white", bbox={"color": "navy"}))
    extracted = extract("a.pdf", data)
    assert (extracted.text, extracted.dropped) == (f"{SEEN}\n\nKeep clear.", ())


@pytest.mark.parametrize("turn", [90, 180, 270])
def test_white_text_is_found_on_a_page_that_is_turned_and_cropped(turn):
    figure = Figure(figsize=(8, 11))
    figure.text(0.3, 0.7, SEEN, rotation=turn)
    figure.text(0.6, 0.4, "The SECRET price.", rotation=turn, color="white")
    figure.savefig(saved := io.BytesIO(), format="pdf")
    document = pypdfium2.PdfDocument(saved.getvalue())
    document[0].set_rotation(turn)
    document[0].set_cropbox(40, 60, 560, 780)
    document.save(saved := io.BytesIO())
    assert extract("a.pdf", saved.getvalue()).text == SEEN


def test_an_e_books_style_sheet_hides_text_and_may_be_missing():
    items = '<item id="c" href="c.html"/><item id="s" href="gone.css" media-type="text/css"/>'
    spine = '<itemref idref="c"/>' * 5_000  # the chapter is still read once
    book = {
        "META-INF/container.xml": '<container><rootfile full-path="p.opf"/></container>',
        "p.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
        "c.html": f'<html><body><p>{SEEN}</p><p class="old">SECRET</p></body></html>',
        "main.css": ".old {display: none}",
    }
    assert extract("a.epub", zipped(book)).text == SEEN


def test_a_footnote_is_hidden_with_the_text_that_cites_it():
    source = rb"{\rtf1\ansi Nine.{\super\v \chftn{\*\footnote \chftn\pard\plain SECRET}}\par}"
    assert "SECRET" in extract("a.rtf", source.replace(rb"\v", b"")).text
    assert extract("a.rtf", source).text == "Nine."
