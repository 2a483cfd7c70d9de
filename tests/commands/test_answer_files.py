"""The files that `hopgraph answer` reads and writes, and those that it must not replace."""

import json
import os
import shutil

import pytest
from support import hopgraph, read_json_lines
from support.documents import HANDBOOK

from hopgraph.answer import Answerer

QUESTION = "Which team maintains the service that turns invoices into PDF files?"


@pytest.fixture(autouse=True)
def models_loaded_once(handbook, monkeypatch):
    monkeypatch.setattr(Answerer, "_search", handbook._search)


def test_a_file_of_questions_gets_a_line_for_each(handbook_index, tmp_path):
    (tmp_path / "in.csv").write_text(f"id,question\na,{QUESTION}\nb,?\n")
    hopgraph(
        "answer", "--index", handbook_index, "--input", tmp_path / "in.csv", "--output", tmp_path / "out"
    )
    lines = read_json_lines(tmp_path / "out")
    assert [(line["id"], line.get("answer"), line.get("reason")) for line in lines] == [
        ("a", "Documents", None),
        ("b", None, "empty_question"),
    ]


def test_a_failed_command_spares_the_earlier_output_the_input_and_the_run(extractive_run, tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.jsonl"
    source.write_text(text := "question,document\n" + "Why?,So.\n" * 30 + 'Why?,"never closed\n')
    output.write_text(earlier := json.dumps({"id": "1", "question": "Why?", "answer": "", "evidence": []}))
    os.link(source, tmp_path / "link")
    run = shutil.copytree(extractive_run, tmp_path / "run")
    refusals = {
        output: "broken quoting",
        tmp_path / "link": "an input",
        run / "gmqs.safetensors": "did not write",
    }
    for path, message in refusals.items():
        with pytest.raises(SystemExit, match=message):
            hopgraph("answer", "--run", run, "--dataset=custom", "--input", source, "--output", path)
    assert (output.read_text(), source.read_text()) == (earlier, text)


@pytest.mark.parametrize("flag", ["--output", "--explain"])
@pytest.mark.parametrize("name", ["docs/billing.md", "index/manifest.json", "notes.html"])
def test_an_output_never_replaces_a_document_an_index_or_another_file(handbook_index, tmp_path, flag, name):
    shutil.copytree(HANDBOOK, tmp_path / "docs")
    shutil.copytree(handbook_index, tmp_path / "index")
    (tmp_path / "notes.html").write_text("<p>Mine.</p>")
    (tmp_path / "in.jsonl").write_text('{"question": "Why?"}')
    before = (tmp_path / name).read_bytes()
    asked = ("--input", tmp_path / "in.jsonl") if flag == "--output" else ("--question", "Why?")
    with pytest.raises(SystemExit, match="did not write"):
        hopgraph("answer", "--index", tmp_path / "index", *asked, flag, tmp_path / name)
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize("in_evidence", [False, True])
def test_a_file_of_answers_keeps_its_permissions_and_a_users_fields(handbook_index, tmp_path, in_evidence):
    questions, output = tmp_path / "in.jsonl", tmp_path / "out"
    questions.write_text(json.dumps({"question": QUESTION}))
    command = ("answer", "--index", handbook_index, "--input", questions, "--output", output)
    hopgraph(*command)
    output.chmod(0o600)
    hopgraph(*command)
    assert output.stat().st_mode & 0o777 == 0o600
    (line,) = read_json_lines(output)
    edited = line["evidence"][0] if in_evidence else line
    edited["verdict"] = "right"
    output.write_text(json.dumps(line))
    with pytest.raises(SystemExit, match="`verdict` has been added"):
        hopgraph(*command)
    assert read_json_lines(output) == [line]


@pytest.mark.parametrize("flag", ["--document", "--index"])
def test_an_empty_path_is_refused(flag):
    with pytest.raises(SystemExit, match=f"{flag} is empty"):
        hopgraph("answer", flag, "", "--question", "Why?")


def test_a_page_replaces_an_earlier_page(handbook_index, tmp_path):
    for question in ("Why?", QUESTION):
        hopgraph(
            "answer", "--index", handbook_index, "--question", question, "--explain", tmp_path / "a.html"
        )
    assert QUESTION in (tmp_path / "a.html").read_text()
