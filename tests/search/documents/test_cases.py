"""Converts whole files. Each case lists text that must be read, in that order, and text that must not."""

import json
import re

import pytest
from support.documents import CASES

from hopgraph.search.documents import extract

RELAY = [
    "The fee is 55 euros.",
    "10⁶ cycles in 12 years.",
    "Switch off the pump.",
    "Relay: Beech; Volts: 24; Depot: South",
]
WRITTEN = [
    "Form WH-2291",
    *RELAY[:2],
    "[1] Export relays differ.",
    "2. Pull the relay.",
    "# test first\n  relay --test",
    RELAY[3],
]
STOCK = ["Stock list", "Relay: Alder; Cycles: 10⁶; Fee: 55; Tax: 20%", "Relay: Beech; Cycles: 900"]
RIGHT = {
    "documents/long-code-block.md": (
        ["To deploy, run:\n\n# build first\nmake build", "database, run:\n\nmake wipe"],
        [],
    ),
    "documents/command-apart.md": (
        [
            "staging cache, run:\n\ncachectl rebuild --target blue",
            "live cache, run:\n\ncachectl rebuild --target green",
        ],
        [],
    ),
    "documents/code-lines.rst": (["# comment\nmake one\nmake two"], []),
    "documents/step-numbers.md": (["4. Replace the cartridge."], []),
    "documents/clause-numbers.docx": (["2.2 Goods left behind are sold after 90 days."], []),
    "documents/angle-brackets.md": (["<hostname>", "List<Invoice>", "<title>", "35 days"], []),
    "documents/myst.md": (["Linux\n\n~/.cache/pip", "See the cache."], ["my-label", "{ref}"]),
    "documents/front-matter.md": (["Harbour guide", "Berth: North", "closes in January"], ["title:"]),
    "documents/struck.md": (["allowance is 60 euros"], ["45", "Taxis"]),
    "documents/corrected-price.html": (["costs $75 a year"], ["90", "$10"]),
    "documents/superscript.html": (["10⁶", "40²"], []),
    "documents/fields.docx": (
        ["Notice is 60 days", "is 55 euros", "25 m²", "10⁶", "ends on 30 June 2027"],
        ["Hidden"],
    ),
    "documents/footnote.docx": (["Basic fee is 40[1]", "[1] Students pay half", "Pro"], []),
    "documents/equation.docx": (["c≤3.5"], []),
    "documents/header-footer.docx": (["WH-2291", "Check the forks"], []),
    "documents/smartart.docx": (["Front desk", "Duty manager", "Regional ombudsman"], []),
    "documents/check-boxes.docx": (["☐ Asbestos", "☒ Overhead cables", "☐ Flooding"], []),
    "documents/drop-cap.docx": (["Barlowe Mill"], []),
    "documents/word-table.docx": (["Room: Yew West; Seats: 26"], []),
    "documents/pdf-table.pdf": (["Pump: Myrtle Max; Flow: 27"], []),
    "documents/rowspan.html": (["Depot: Southbank; Van: Yew van"], []),
    "documents/two-row-header.html": (["Route: Beech", "Sunday fare, Adult: $20"], []),
    "documents/faq-buttons.html": (["islands take?\n\nAbout nine", "refund take?\n\nAbout three"], []),
    "documents/tabs.html": (
        ["Linux:\n\nThe default port is 8080.", "Windows:\n\nThe default port is 9090."],
        [],
    ),
    "documents/two-columns.pdf": (["opens at six for lorries", "washed down.\n\nVisitors sign in"], []),
    "documents/filled-form.pdf": (["Asset tag: LT-40718"], []),
    "documents/repeated-line.pdf": (["Cutting tiles\n\nWear a face shield"], []),
    "documents/invoices.pdf": (
        ["Invoice 1042", "340", "Invoice 1043\nCustomer: Cedar Ltd\nThe total is 560"],
        [],
    ),
    "documents/dot-leaders.pdf": (["key card: 25\nLost parking ticket: 40\nLate checkout: 65"], []),
    "documents/sphinx-class.rst": (
        ["Pool(size=10)\n\nA pool holds", "connect(timeout=5)", "not thread safe"],
        [],
    ),
    "documents/misaligned-table.rst": (["gateway | 8443", "End text."], []),
    "documents/long-line.rst": (["The gateway is fast.", "The port is 8443."], []),
    **{f"office/relay.{kind}": (WRITTEN, ["floor price"]) for kind in ("docx", "odt", "rtf")},
    **{f"office/relay.{kind}": (RELAY, ["floor price"]) for kind in ("pdf", "epub")},
    **{f"office/stock.{kind}": (STOCK, ["Hidden", "77"]) for kind in ("xlsx", "ods")},
    **{
        f"office/slides.{kind}": (["The fee is 55 euros.", "10⁶ cycles"], ["Hidden"])
        for kind in ("pptx", "odp")
    },
}


def read(name):
    return extract(name, (CASES / name).read_bytes())


@pytest.mark.parametrize("name", RIGHT)
def test_a_file_reads_as_a_person_reads_it(name):
    (wanted, unwanted), extracted = RIGHT[name], read(name)
    rest = extracted.text
    for words in wanted:
        assert words in rest
        rest = rest.partition(words)[2]
    assert not [words for words in unwanted if words in extracted.text]
    assert all(extracted.text[block.start :].startswith(block.text) for block in extracted.blocks)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("documents/stamped-scan.pdf", "pages 2 to 4 (probably scanned; run OCR on it)"),
        (
            "documents/misaligned-table.rst",
            "the structure at line 7, which is read as plain text (Malformed table)",
        ),
        *(
            (name, "hidden or struck text")
            for name in ("documents/struck.md", *(name for name in RIGHT if "office/" in name))
        ),
    ],
)
def test_what_is_left_out_is_named(name, cause):
    assert cause in read(name).dropped


EXPECTED = json.loads((CASES / "office/expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_value_is_under_its_own_name_or_is_named_as_left_out(name):
    extracted, expected = read(f"office/{name}"), EXPECTED[name]
    if not (extracted.dropped and expected.get("may_be_named_as_left_out")):
        assert [words for words in expected["has"] if words not in extracted.text] == []
        assert bool(extracted.dropped) == expected.get("must_be_named_as_left_out", False)
    assert [
        words for words in expected["lacks"] if re.search(rf"{re.escape(words)}(?!\d)", extracted.text)
    ] == []


@pytest.mark.parametrize("name", ["shape-order", "stacked-tables", "hidden-slide-notes"])
def test_an_open_document_file_reads_as_its_original(name):
    (copy,) = CASES.glob(f"office/{name}.od?")
    original = next(CASES.glob(f"*/{name}.*x"))
    assert read(str(copy)).text == read(str(original)).text


@pytest.mark.parametrize("name", ["lookups/folder/untitled-slide.pptx", "office/untitled-slide.odp"])
def test_a_slide_with_no_title_is_not_under_the_one_before(name):
    headings = [block.text for block in read(name).blocks if block.level]
    assert headings == ["Summer timetable", "Untitled slide"]


def test_a_header_is_read_once_and_front_matter_gives_the_title():
    assert read("documents/header-footer.docx").text.count("WH-2291") == 1
    assert read("documents/front-matter.md").title == "Harbour guide"
