import pytest
from document_support import docx, pdf

from hopgraph.pipeline import documents
from hopgraph.pipeline.documents import extract
from hopgraph.pipeline.example import Rejected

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
    title, text, blocks, warning = extract(name, SAME[name])
    assert (title, text, warning) == ("Ovens", "Ovens\n\nHeat it well.\n\nTrays\n\nSee the rack.", "")
    assert [block.level for block in blocks] == [1, 0, 2, 0]
    assert [text[block.start :][: len(block.text)] for block in blocks] == [block.text for block in blocks]


@pytest.mark.parametrize("name", ["a.md", "a.rst", "a.HTML"])
def test_links_are_kept(name):
    assert extract(name, SAME[name]).blocks[-1].links == [("the rack", "b.md")]


def test_a_pdf_keeps_page_numbers_and_loses_running_titles():
    bodies = ["Mix it.", "Knead it.", "Bake it.", "Cool it."]
    pages = [[(f"Baking, page {number}", 10), (body, 10)] for number, body in enumerate(bodies, start=1)]
    extracted = extract("a.pdf", pdf(*pages, []))
    assert [(block.text, block.page) for block in extracted.blocks] == list(
        zip(bodies, range(1, 5), strict=True)
    )
    assert extracted.warning.startswith("no text on page 5")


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
        ("a.docx", b"Plain text.", "cannot be read as .docx"),
        ("a.md", "Café".encode("cp1252"), "not UTF-8"),
        ("a.html", b"<script>go()</script>", "no words"),
        ("a.txt", b"word " * 2_000_001, "limit of 10,000,000 characters"),
    ],
    ids=["scanned", "cut", "not docx", "encoding", "empty", "long"],
)
def test_a_bad_file_is_refused_with_its_cause(name, data, message):
    with pytest.raises(Rejected, match=message):
        extract(name, data)


def test_a_walk_passes_over_hidden_files_indexes_and_loops(tmp_path):
    for name in ("b/c.md", "a.md", ".git/d.md", "index/e.md", f"index/{documents.INDEX_MARKER}"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert [documents.source_name(path, tmp_path) for path in documents.walk(tmp_path)] == ["a.md", "b/c.md"]
