import bz2
import csv
import gzip
import io
import json
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopgraph.errors import UserError
from hopgraph.pipeline.example import Rejected
from hopgraph.pipeline.sources.layout import Layout
from hopgraph.pipeline.sources.records import read_records

LAYOUT = Layout(name="toy", alternatives=(("title", "text"),))
RECORDS = [{"title": "Café; or not", "text": 'Say "hi",\nthen go.'}, {"title": "Two", "text": "More."}]


def as_csv(header=("title", "text"), delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(
        [header, *(r.values() for r in RECORDS)]
    )
    return text.getvalue()


def as_parquet():
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(RECORDS), sink)
    return sink.getvalue()


def as_workbook(*sheets):
    workbook = openpyxl.Workbook()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(list(row))
    workbook.remove(workbook.active)
    workbook.save(sink := io.BytesIO())
    return sink.getvalue()


CSV = as_csv()
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SAVED_AS = {
    "plain.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "windows.CSV": CSV.replace("\n", "\r\n").encode(),
    "semicolons.csv": as_csv(delimiter=";").encode(),
    "tabs.tsv": as_csv(delimiter="\t").encode(),
    "header case.csv": as_csv(header=("Title", " TEXT ")).encode(),
    "title and blank rows.csv": f"My export, 2026\n\n{CSV}\n,\n".encode(),
    "a[1].csv.gz": gzip.compress(CSV.encode()),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "lines.jsonl": LINES.encode(),
    "bom.jsonl": f"{LINES}\n".encode("utf-8-sig"),
    "lines.json": LINES.encode(),
    "list.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    "list.json.gz": gzip.compress(json.dumps(RECORDS).encode()),
    "a.parquet": as_parquet(),
    "a.ndjson": LINES.encode(),
    "joined.jsonl": "".join(f"\ufeff{json.dumps(record)}\n" for record in RECORDS).encode(),
    "joined.csv": (CSV.replace("Two,More.", "\ufefftext,Title\nMore.,Two")).encode(),
    "spaces.csv": CSV.replace("title,", "title, ").replace("not,", "not, ").replace("Two,", "Two, ").encode(),
    "a.xlsx": as_workbook([["My export"], [], ["Title", "text"], *(record.values() for record in RECORDS)]),
    "sheets.xlsx": as_workbook(*([record, record.values()] for record in RECORDS)),
}


def read(folder, name, data):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return list(read_records(str(folder / name), LAYOUT))


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_gives_the_same_records_however_it_was_saved(tmp_path, name):
    assert [record for _, record in read(tmp_path, name, SAVED_AS[name])] == RECORDS


def test_an_object_of_records_gives_its_keys_as_ids(tmp_path):
    assert read(tmp_path, "a.json", json.dumps({"7": RECORDS[1]})) == [("key 7", {"id": "7", **RECORDS[1]})]


def test_a_workbooks_cells_read_as_they_are_shown_and_other_sheets_are_named(tmp_path, capsys):
    cells = [1932, 0.1 + 0.2, datetime(2026, 3, 1), "#N/A", None, "one_x000D_\ntwo"]
    data = as_workbook([["Notes"]], [["title", "text"], *(["a", cell] for cell in cells)])
    texts = [record["text"] for _, record in read(tmp_path, "a.xlsx", data)]
    assert texts == ["1932", "0.3", "2026-03-01", "", "", "one\ntwo"]
    assert "Left out sheet Sheet1" in capsys.readouterr().err


def test_commas_in_prose_are_no_sign_of_a_stray_quote(tmp_path):
    ((_, record),) = read(tmp_path, "a.csv", 'title,text\na,"One.\nTwo, and 3.\nNow 1,000."\n')
    assert record["text"].count("\n") == 2


def test_nan_in_a_json_document_becomes_none_wherever_a_buffer_ends(tmp_path):
    for padding in range(65_490, 65_530):
        records = [{"title": 'NaN \\" NaN'.ljust(padding), "text": float("nan")}]
        assert read(tmp_path, "a.json", json.dumps(records)) == [("record 1", records[0] | {"text": None})]


def summary(records):
    return [
        (position, record.reason if isinstance(record, Rejected) else "ok") for position, record in records
    ]


def test_a_bad_csv_row_is_located_by_its_first_line(tmp_path):
    records = read(tmp_path, "a.csv", f"{CSV}short\na,b,c\nLast,Fine.\n")
    assert summary(records) == [
        ("line 2", "ok"),
        ("line 4", "ok"),
        ("line 5", "malformed"),
        ("line 6", "malformed"),
        ("line 7", "ok"),
    ]


def test_bad_lines_at_the_start_do_not_get_the_file_refused(tmp_path):
    records = read(tmp_path, "a.jsonl", f'{{"title": "x"}}\n{{oops\n[1]\n{LINES}')
    assert [reason for _, reason in summary(records)] == [
        "missing_field",
        "malformed",
        "malformed",
        "ok",
        "ok",
    ]


LONG_CSV = (CSV + "".join(f"t{n},{n * 7919}\n" for n in range(5_000))).encode()
REFUSED = {
    "other.csv": ("name,body\na,b\n", r"expected the fields \(title, text\); found 'name', 'body'"),
    "other.jsonl": ('{"name": 1}\n', r"expected the fields \(title, text\); found 'name'"),
    "twice.csv": ("title,text,Text\na,b,c\n", "more than one column named 'text'"),
    "header only.csv": ("title,text\n", "holds no records"),
    "list.jsonl": (json.dumps(RECORDS, indent=1), "one JSON object a line"),
    "strings.json": ('["a", "b"]', "found none"),
    "empty.jsonl": ("", "holds no records"),
    "empty.json": ("", "cannot be read"),
    "latin.csv": (CSV.encode("cp1252"), "not UTF-8"),
    "utf16.json": (json.dumps(RECORDS).encode("utf-16"), "not UTF-8"),
    "open quote.csv": ('title,text\na,b\nc,"never closed\nd,e\n', "broken quoting in the row at line 3"),
    "cut.json": (json.dumps(RECORDS)[:-9], "cannot be read"),
    "cut.csv.gz": (gzip.compress(LONG_CSV)[:-500], "cannot be read"),
    "cut.csv.zst": (pa.compress(LONG_CSV, "zstd", asbytes=True)[:-500], "cannot be read"),
    "one column.csv": ("title\na\n", "found 'title'"),
    "stray.tsv": ('title\ttext\n"a\tb\nc\td\ne 3"\tf\n', "line 2 .a stray quote joins it to line 4"),
    "stray.csv": ('title,text\n"a,b\n3",f\n', "a stray quote joins it to line 3"),
    "deep.json": ("[" * 30_000, "record 1, is nested more than 100 deep"),
    "long.jsonl.gz": (gzip.compress(b"a" * 20_000_000, 1), "line 1, is past the limit of 16,777,216"),
    "long.json.gz": (gzip.compress(b'["' + b"a" * 20_000_000, 1), "record 1, is past the limit"),
    "long.csv.gz": (gzip.compress(b'title,text\na,"' + (b"a" * 999 + b"\n") * 20_000, 1), "past the limit"),
    "other.xlsx": (as_workbook([["name", "body"]]), "found 'name', 'body'"),
    "cut.xlsx": (SAVED_AS["a.xlsx"][:-99], "cannot be read"),
    "cut.parquet": (as_parquet()[:-20], "cannot be read"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, name):
    data, message = REFUSED[name]
    with pytest.raises(UserError, match=message) as refusal:
        read(tmp_path, name, data)
    assert name in str(refusal.value)
