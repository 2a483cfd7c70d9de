from concurrent.futures import ThreadPoolExecutor

import pytest
from support.documents import CASES, docx, pdf, word

from hopgraph.pipeline.example import Rejected
from hopgraph.search.documents import extract

SAME = {
    "a.md": b"# Ovens\n\nHeat it *well*.\n\n## Trays\n\nSee [the rack](b.md).\n",
    "a.rst": b"Ovens\n=====\n\nHeat it *well*.\n\nTrays\n-----\n\nSee :doc:`the rack <b.md>`.\n",
    "a.HTML": b"<nav><a href=x>Home</a></nav><script>go()</script><h1>Ovens</h1><p>Heat it\n<i>well</i>."
    b'<!-- no --><h2>Trays</h2><p>See <a href="b.md">the rack</a>.',
    "a.docx": docx(
        ("Heading1", "Ovens"), ("", "Heat it well."), ("Heading2", "Trays"), ("", "See the rack.")
    ),
    "a.pdf": pdf([("Ovens", 20), ("Heat it well.", 10)], [("Trays", 15), ("See the rack.", 10)]),
}


@pytest.mark.parametrize("name", SAME)
def test_every_format_keeps_its_headings_and_drops_its_markup(name):
    title, text, blocks, _ = extract(name, SAME[name])
    assert (title, text) == ("Ovens", "Ovens\n\nHeat it well.\n\nTrays\n\nSee the rack.")
    assert [block.level for block in blocks] == [1, 0, 2, 0]
    assert [text[block.start :][: len(block.text)] for block in blocks] == [block.text for block in blocks]


@pytest.mark.parametrize("name", ["a.md", "a.rst", "a.HTML"])
def test_links_are_kept(name):
    assert extract(name, SAME[name]).blocks[-1].links == [("the rack", "b.md")]


def test_a_pdf_loses_page_numbers_keeps_a_running_title_once_and_names_a_scan():
    bodies = ["Mix it.", "Knead it.", "Bake it.", "Cool it."]
    pages = [
        [("Baking", 10, 0.96), (body, 10), (str(number), 10, 0.04)] for number, body in enumerate(bodies, 1)
    ]
    extracted = extract("a.pdf", pdf(*pages, []))
    assert [(block.text, block.page) for block in extracted.blocks] == [
        ("Baking", 1),
        *zip(bodies, range(1, 5), strict=True),
    ]
    assert extracted.dropped == ("page 5 (probably scanned; run OCR on it)", "its running titles")


def test_a_sentence_that_goes_over_a_page_stays_whole():
    first = "The relay must be changed as soon as it has switched more than a"
    rest = "million times. Keep a spare."
    blocks = extract("a.pdf", pdf([(first, 10)], [(rest, 10)])).blocks
    assert [(block.text, block.page) for block in blocks] == [
        (f"{first} million times.", 1),
        ("Keep a spare.", 2),
    ]


TITLES = ["Mixing", "Kneading", "Baking"]
WITH_CONTENTS = {
    "a.md": "".join(
        [*(f"- [{name}](#{name})\n" for name in TITLES), *(f"\n## {name}\n\nDo it." for name in TITLES)]
    ).encode(),
    "a.rst": "".join([".. contents::\n", *(f"\n{name}\n========\n\nDo it.\n" for name in TITLES)]).encode(),
    "a.pdf": pdf(
        [("Contents", 16), *((f"{name} {'.' * 40} {page}", 10) for page, name in enumerate(TITLES, start=2))],
        *([(name, 16), ("Do it.", 10)] for name in TITLES),
    ),
}


@pytest.mark.parametrize("name", WITH_CONTENTS)
def test_a_table_of_contents_is_left_out_and_named(name):
    extracted = extract(name, WITH_CONTENTS[name])
    assert extracted.text == "\n\n".join(f"{title}\n\nDo it." for title in TITLES)
    assert extracted.dropped == ("a table of contents",)


@pytest.mark.parametrize(
    ("name", "source", "text"),
    [
        *(
            ("a.md", f"<{tag}> starts it.\n\nThe end.", f"<{tag}> starts it.\n\nThe end.")
            for tag in ("script", "style", "iframe", "!-- note")
        ),
        ("a.md", "Use <b> or <kbd>Ctrl</kbd>.<br>Done.", "Use <b> or Ctrl.\nDone."),
        ("a.md", "<details><summary>Why?</summary>\n\nSo.\n\n</details>", "Why?\n\nSo."),
        (
            "a.md",
            "".join("  " * depth + "- x\n" for depth in range(12)) + "\nEnd.",
            "".join("  " * depth + "- x\n" for depth in range(12)) + "\nEnd.",
        ),
        ("a.md", "Fee[^a].\n\n## Pro\n\nMore.\n\n[^a]: Half.", "Fee[1].\n\nHalf.\n\nPro\n\nMore."),
        ("a.md", '=== "Linux"\n\n    Port 80.\n\n```\n=== "x"\n```', 'Linux\n\nPort 80.\n\n=== "x"'),
        ("a.md", "---\nNo matter.\n\n---\nMore.", "No matter.\n\nMore."),
        ("a.md", "3. Three\n4. Four\n   - Inner", "3. Three\n4. Four\n  - Inner"),
        (
            "a.rst",
            "Fee [1]_.\n\nPro\n===\n\nMore.\n\n.. [1] Half.",
            "Fee [1].\n\nHalf.\n\nPro\n\nMore.",
        ),
        (
            "a.rst",
            ".. warning::\n   :collapsible:\n\n   Hot.\n\n.. py:class:: Pool()\n   :no-index:\n\n   Big.",
            "Warning:\n\nHot.\n\nPool()\n\nBig.",
        ),
        ("a.rst", "a. One\nb. Two\n\n10\\ :sup:`6` times", "a. One\nb. Two\n\n10⁶ times"),
        ("a.html", "<ol type=i start=4><li>Four<li value=9>Nine</ol>", "iv. Four\nix. Nine"),
        (
            "a.html",
            "<style>.old{display:none}</style><p class=old>Old.<p>On the 1<sup>st</sup>: 2<sup>k+1</sup>",
            "On the 1st: 2^(k+1)",
        ),
        ("a.html", "<button aria-controls=a>Why?</button><div id=a hidden>So.</div>", "Why?\n\nSo."),
        (
            "a.html",
            "<p><input type=checkbox checked>Cables <input type=checkbox>Gas <input value=LT-7>",
            "☒ Cables ☐ Gas LT-7",
        ),
        (
            "a.html",
            "<ul><li><a href=a>Postgres</a><li><a href=b>MySQL</a><li><a href=c>SQLite</a></ul>",
            "- Postgres\n- MySQL\n- SQLite",
        ),
        ("a.html", "<table><tr><td>Name<td>Bob<tr><td>Age<td>32</table>", "Name: Bob\n\nAge: 32"),
        (
            "a.html",
            "<table><tr><td>Van<td>Load<tr><td>Yew<td>6 kg<tr><td>Elm<td>7 kg</table>",
            "Van: Yew; Load: 6 kg\n\nVan: Elm; Load: 7 kg",
        ),
        (
            "a.html",
            "<table><tr><td rowspan=2><img><th>Note<tr><td colspan=2>It is hot.</table>",
            "Note\n\nIt is hot.",
        ),
        (
            "a.html",
            "<div class=navheader><table><tr><th>Chapter 9. Ovens<td><a href=b>Next</a></table></div><p>Hot.",
            "Hot.",
        ),
        ("a.txt", "\x1b[32mIt passed.\x1b[0m", "It passed."),
        ("a.md", "::: app.Client\n\n# Use\n\nCall it.", "::: app.Client\n\nUse\n\nCall it."),
        ("a.html", "<font>" * 5_000 + "Deep.", "Deep."),
    ],
    ids=lambda value: value[:24],
)
def test_markup_reads_as_a_person_sees_it(name, source, text):
    assert extract(name, source.encode()).text == text


LOWERED = (
    '</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="subscript"/></w:rPr><w:t>2</w:t></w:r>'
    '<w:r><w:t xml:space="preserve">'
)
SUBSCRIPTS = {
    "a.html": b"Set 101<sub>2</sub> for H<sub>2</sub>O.",
    "a.htm": b"<style>i{position:relative; top:.33em}</style>Set 101<i>2</i> for H<i>2</i>O.",
    "a.md": b"Set 101{sub}`2` for H<sub>2</sub>O.",
    "a.rst": rb"Set 101\ :sub:`2` for H\ :sub:`2`\ O.",
    "a.docx": docx(("", f"Set 101{LOWERED} for H{LOWERED}O.")),
    "a.rtf": rb"{\rtf1\ansi Set 101{\sub\f0 2} for H\sub 2\nosupersub O.\par}",
    "a.pdf": pdf([(r"Set $\mathrm{101_2}$ for $\mathrm{H_2O}$.", 10)]),
}


@pytest.mark.parametrize("name", SUBSCRIPTS)
def test_a_subscript_does_not_join_a_number(name):
    assert extract(name, SUBSCRIPTS[name]).text == "Set 101₂ for H2O."


def test_a_page_may_declare_its_encoding():
    assert extract("a.html", "<meta charset=windows-1252><p>£12 or €5".encode("cp1252")).text == "£12 or €5"


def test_html_may_leave_out_head_and_body():
    page = b"<title>Ovens</title><main><p>Heat it.</main><footer>All rights reserved.</footer>"
    assert extract("a.html", page)[:2] == ("Ovens", "Heat it.")


def test_a_row_of_a_table_names_its_columns():
    table = b"| Oven | Heat |\n|---|---|\n| Gas | 240 |\n| Wood | 400 |\n"
    assert extract("a.md", table).text == "Oven: Gas; Heat: 240\n\nOven: Wood; Heat: 400"


def test_rst_cannot_pull_in_another_file(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("Hidden words.")
    source = f"Open words.\n\n.. include:: {secret}\n\n.. raw:: html\n   :file: {secret}\n"
    assert extract("a.rst", source.encode()).text == "Open words."


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.rst", "a.html"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(name, encoding):
    text = "Café au lait.\n\nIt is hot.\n"
    assert extract(name, text.replace("\n", "\r\n").encode(encoding)) == extract(name, text.encode())


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.pdf", pdf([]), "probably scanned"),
        ("a.pdf", SAME["a.pdf"][:200], "cannot be read as .pdf"),
        ("a.docx", b"Plain text.", "not in the format that its name says"),
        ("a.md", "Café".encode("cp1252"), "not UTF-8"),
        ("a.html", b"<script>go()</script>", "no words"),
        ("a.html", (CASES / "documents/undeclared-cp1252.html").read_bytes(), "not UTF-8"),
        ("a.md", b"".join(b"  " * depth + b"- x\n" for depth in range(120)), "nested more than 99 deep"),
        ("a.html", b"<table>" + b"<tr><td colspan=1000 rowspan=0>x" * 9_000, "past the limit"),
        ("a.txt", b"word " * 2_000_001, "limit of 10,000,000 characters"),
        ("a.docx", word("<w:p><w:r><w:t>a</w:t></w:r></w:p>" * 300_001), "limit of 300,000 paragraphs"),
        ("a.docx", word("<w:r><w:t>a</w:t></w:r>" * 700_000), "2,000,000 in one sheet or part"),
        ("a.pdf", SAME["a.docx"], "not in the format that its name says"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(name, data, message):
    with pytest.raises(Rejected, match=message):
        extract(name, data)


@pytest.mark.parametrize("start", [b"\n", b"\xef\xbb\xbf", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_pdf_may_have_bytes_before_its_header(start):
    assert extract("a.pdf", start + SAME["a.pdf"]) == extract("a.pdf", SAME["a.pdf"])


def test_pdfs_can_be_read_on_several_threads():
    data = (CASES / "office/relay.pdf").read_bytes()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(extract, ["a.pdf"] * 80, [data] * 80)) == [extract("a.pdf", data)] * 80


def test_thousands_of_unclosed_marks_are_read_as_a_few_are():
    page = "".join(f"<p><font color=#{number:06}>Line {number}." for number in range(10_000))
    assert len(extract("a.html", page.encode()).blocks) == 10_000
    stray = "a *b `c " * 7_500
    assert (
        extract("a.rst", f"{stray}\n\nIt is *so*, as ``x`` is.".encode()).text
        == f"{stray[:-1]}\n\nIt is so, as x is."
    )


def test_a_hyphen_that_ends_a_line_goes_if_the_document_has_the_whole_word():
    lines = [
        "Every one of the many services is started in one of the run-",
        "levels, and so there are runlevels.",
    ]
    assert "of the runlevels, and" in extract("a.pdf", pdf([(line, 10) for line in lines])).text
