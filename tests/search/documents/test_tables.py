"""In every format that has tables, a cell gets its own column's name or none, and never a wrong one."""

import io
import re
from datetime import date

import openpyxl
import pytest
from openpyxl.styles import Font
from support.documents import word

from hopgraph.search.documents import extract


def sheet(rows, *merged):
    """Build an Excel file. A cell that starts with * is bold."""
    page = (book := openpyxl.Workbook()).active
    for row in rows:
        page.append([cell.lstrip("*") if isinstance(cell, str) else cell for cell in row])
        for column, cell in enumerate(row, start=1):
            page.cell(page._current_row, column).font = Font(bold=str(cell).startswith("*"))
            if isinstance(cell, date):
                page.cell(page._current_row, column).number_format = "mmm-yy"
    for cells in merged:
        page.merge_cells(cells)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def html(rows):
    cells = ("".join(f"<td>{'' if cell is None else cell}" for cell in row) for row in rows)
    return re.sub(r"\*([^<]+)", r"<b>\1</b>", "<table><tr>" + "<tr>".join(cells)).encode()


def document(rows):
    def cell(value):
        _, star, text = ("" if value is None else str(value)).rpartition("*")
        return f"<w:tc><w:p><w:r><w:rPr>{'<w:b/>' * len(star)}</w:rPr><w:t>{text}</w:t></w:r></w:p></w:tc>"

    return word(
        "<w:tbl>" + "".join(f"<w:tr>{''.join(map(cell, row or [None]))}</w:tr>" for row in rows) + "</w:tbl>"
    )


VANS = [["Van", "Depot", "Load"], ["Yew", "North", 6], ["Elm", "South", 7]]
READ = ["Van: Yew; Depot: North; Load: 6", "Van: Elm; Depot: South; Load: 7"]
TABLES = {
    "a table under another": (
        [*VANS, [], ["Driver", "Licence", "Years"], ["Ida", "C1", 12]],
        [*READ, "Driver: Ida; Licence: C1; Years: 12"],
    ),
    "with no gap": (
        [*VANS, ["*Driver", "*Licence", "*Years"], ["Ida", "C1", 12]],
        [*READ, "Driver: Ida; Licence: C1; Years: 12"],
    ),
    "a bold row of words, which may be a header or not": (
        [
            ["*Van", "*Depot", "*Fuel"],
            ["Yew", "North", "Gas"],
            ["*Elm", "*South", "*Oil"],
            ["Ash", "East", "Gas"],
        ],
        ["Van: Yew; Depot: North; Fuel: Gas", "Elm; South; Oil", "Ash; East; Gas"],
    ),
    "an empty row within a table": ([*VANS[:2], [], VANS[2]], READ),
    "an empty row under the header": ([VANS[0], [], *VANS[1:]], READ),
    "other figures under a table": ([*VANS, [], ["Tax rate", "20%"]], [*READ, "Tax rate: 20%"]),
    "a total": ([*VANS, ["*Total", None, "*13"]], [*READ, "Van: Total; Load: 13"]),
    "a note": ([*VANS, ["Loads are in tonnes."]], [*READ, "Loads are in tonnes."]),
    "a form": (
        [["Customer", "Acme"], ["Invoice", 1042], ["Total", 340]],
        ["Customer: Acme", "Invoice: 1042", "Total: 340"],
    ),
    "a form of four columns": (
        [["*Name", "Ida", "*Depot", "North"], ["*Age", 32, "*Years", 4]],
        ["Name; Ida; Depot; North", "Age; 32; Years; 4"],
    ),
    "no header": (VANS[1:], ["Yew; North; 6", "Elm; South; 7"]),
    "years": ([["Van", 2025, 2026], ["Yew", 6, 7]], ["Van: Yew; 2025: 6; 2026: 7"]),
    "an empty column within a table": (
        [["Van", None, "Front", "Back"], ["Yew", None, 6, 7]],
        ["Van: Yew; Front: 6; Back: 7"],
    ),
    "one name over two columns": (
        [["Van", "Load", "Load"], ["Yew", 6, 7]],
        ["Van; Load; Load", "Van: Yew; 6; 7"],
    ),
    "units under the names": (
        [["Van", "Load", "Length"], [None, "kg", "m"], ["Yew", 6, 7]],
        ["Van: Yew; Load, kg: 6; Length, m: 7"],
    ),
}


@pytest.mark.parametrize("case", TABLES)
@pytest.mark.parametrize(("name", "write"), [("a.xlsx", sheet), ("a.html", html), ("a.docx", document)])
def test_a_cell_has_its_own_columns_name_or_none(case, name, write):
    rows, lines = TABLES[case]
    assert extract(name, write(rows)).text.split("\n\n") == lines


def test_a_sheet_may_have_lines_above_its_header_and_a_header_of_two_rows():
    rows = [["Exported:", "3 May"], ["Van", None, "Load"], ["Name", "Depot", "Front", "Back"]]
    text = extract("a.xlsx", sheet([*rows, ["Yew", "North", 6, 7]], "A2:B2", "C2:D2")).text
    assert text == "Exported: 3 May\n\nVan, Name: Yew; Van, Depot: North; Load, Front: 6; Load, Back: 7"


def test_a_month_gains_no_day():
    assert extract("a.xlsx", sheet([["Expires", date(2027, 5, 1)]])).text == "Expires: May 2027"


@pytest.mark.parametrize("place", ["AD30000", "Z200000", "XFD1048576"])
def test_a_stray_cell_costs_a_workbook_nothing(place):
    book = openpyxl.load_workbook(io.BytesIO(sheet([*VANS, [None, "Loads are in tonnes."]], "B4:C4")))
    book.active[place] = "Stray"
    book.save(saved := io.BytesIO())
    assert extract("a.xlsx", saved.getvalue()).text.split("\n\n") == [*READ, "Loads are in tonnes.", "Stray"]


def test_rows_of_words_in_a_word_file_have_a_header_only_if_it_is_marked():
    rows = [["Ida", "North", "Cook"], ["Tom", "South", "Clerk"]]
    assert extract("a.docx", document(rows)).text == "Ida; North; Cook\n\nTom; South; Clerk"
    cells = ["".join(f"<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>" for text in row) for row in rows]
    marked = word(
        f"<w:tbl><w:tr><w:trPr><w:tblHeader/></w:trPr>{cells[0]}</w:tr><w:tr>{cells[1]}</w:tr></w:tbl>"
    )
    assert extract("a.docx", marked).text == "Ida: Tom; North: South; Cook: Clerk"
