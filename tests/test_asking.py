"""`hopgraph answer` and `Answerer` with no run: pretrained models over an index."""

import io
import json
import os
import re
import shutil

import pytest
from document_support import HANDBOOK, docx, pdf
from support import ROOT, hopgraph, loaded_after, read_json_lines

from hopgraph import __version__, cli
from hopgraph.answer import Answerer
from hopgraph.errors import UserError

QUESTION = "Which team maintains the service that turns invoices into PDF files?"


@pytest.fixture(autouse=True)
def models_loaded_once(handbook, monkeypatch):
    monkeypatch.setattr(Answerer, "_search", handbook._search)


@pytest.mark.parametrize(
    ("question", "answer", "sources"),
    [
        (QUESTION, "Documents", ["billing.md", "services/quillpress.md"]),
        ("How long does a shift last?", "one week", ["on-call.rst"]),
        ("Within how many days is a root cause analysis due?", "five", ["on-call.rst", "reviews.txt"]),
    ],
)
def test_an_answer_stands_at_the_end_of_its_chain(handbook, question, answer, sources):
    prediction = handbook.answer(question)
    evidence = prediction["evidence"]
    assert answer in prediction["answer"] in evidence[-1]["text"]
    assert [(fact["hop"], fact["source"]) for fact in evidence] == list(enumerate(sources, start=1))
    documents = {row["source"]: row["text"] for row in handbook._index.documents.to_pylist()}
    assert all(documents[own["source"]][own["start"] : own["end"]] == own["text"] for own in evidence)
    assert len(prediction["passages"]) == 5


@pytest.mark.parametrize("question", ["Who won the 2018 World Cup?", "Who founded the Documents team?"])
def test_it_declines_and_shows_the_nearest_passages(handbook, question):
    explanation = handbook.explain(question)
    assert (explanation.prediction["answer"], explanation.prediction["evidence"]) == ("", [])
    assert explanation.text().startswith("The documents do not say.\n\nNearest passages\n  1  ")


def test_a_comparison_shows_each_sides_value(handbook):
    texts = {
        "Tern": "Tern is a rail service. It was launched on 3 May 2019.",
        "Siskin": "Siskin opened in 2011.",
    }
    explanation = handbook.explain("Which service is newer, Siskin or Tern?", texts)
    reason = "Siskin: 2011. Tern: 3 May 2019. Tern has the later date."
    assert (explanation.prediction["answer"], explanation.prediction["reason"]) == ("Tern", reason)
    assert [own["text"][-5:] for own in explanation.prediction["evidence"]] == ["2011.", "2019."]
    assert all(reason in shown for shown in (explanation.text(), explanation.page()))
    assert (
        handbook.answer("Are Siskin and Tern both rail services?", texts | {"Siskin": "Siskin is a cheese."})[
            "answer"
        ]
        == "no"
    )


def test_what_a_reader_is_given_is_bounded(handbook):
    with pytest.raises(UserError, match="the limit is 1,000"):
        handbook.answer("Which port? " * 100)
    assert max(len(own["text"]) for own in handbook.retrieve("Why?", "QUJD" * 20_000)) < 3_200


def test_the_readme_shows_what_its_command_prints(handbook_index, capsys):
    hopgraph("answer", "--index", handbook_index, "--question", QUESTION)
    printed = capsys.readouterr().out.partition("\nConfidence")[0]
    assert "“Quillpress” in hop 1" in printed
    assert printed in (ROOT / "README.md").read_text()


def test_a_folder_answers_as_its_index_does(handbook):
    assert Answerer(documents=HANDBOOK).answer(QUESTION) == handbook.answer(QUESTION)


def test_a_pdf_gives_its_page_and_a_scan_is_named(tmp_path, capsys):
    (tmp_path / "pump.pdf").write_bytes(pdf([("Keep it dry.", 11)], [("The pump weighs 12 kilograms.", 11)]))
    (tmp_path / "scan.pdf").write_bytes(pdf([]))
    hopgraph("answer", "--document", tmp_path, "--question", "How much does the pump weigh?", "--json")
    printed, notes = capsys.readouterr()
    assert [(own["source"], own["page"]) for own in json.loads(printed)["evidence"]] == [("pump.pdf", 2)]
    assert "Left out scan.pdf" in notes


def test_with_no_question_it_takes_one_from_each_line(handbook_index, monkeypatch, capsys):
    monkeypatch.setattr(
        "sys.stdin", io.StringIO("How long does a shift last?\n\n?!\nWhen does a shift start?\n")
    )
    hopgraph("answer", "--index", handbook_index, "--json")
    printed, errors = capsys.readouterr()
    first, second = (json.loads(line)["answer"] for line in printed.splitlines())
    assert (first, "Tuesday" in second) == ("one week", True)
    assert "the question has no words" in errors


def test_a_file_of_questions_gets_a_line_for_each(handbook_index, tmp_path):
    (tmp_path / "in.csv").write_text("id,question\na,How long does a shift last?\nb,?\n")
    hopgraph(
        "answer", "--index", handbook_index, "--input", tmp_path / "in.csv", "--output", tmp_path / "out"
    )
    lines = read_json_lines(tmp_path / "out")
    assert [(own["id"], own.get("answer"), own.get("reason")) for own in lines] == [
        ("a", "one week", None),
        ("b", None, "empty_question"),
    ]


def test_an_output_never_costs_an_earlier_file_an_input_or_a_run(extractive_run, tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.jsonl"
    source.write_text(text := "question,document\n" + "Why?,So.\n" * 30 + 'Why?,"never closed\n')
    output.write_text("earlier")
    os.link(source, tmp_path / "link")
    run = shutil.copytree(extractive_run, tmp_path / "run")
    refusals = {
        output: "broken quoting",
        tmp_path / "link": "an input",
        run / "gmqs.safetensors": "part of the run",
    }
    for path, message in refusals.items():
        with pytest.raises(SystemExit, match=message):
            hopgraph("answer", "--run", run, "--dataset=custom", "--input", source, "--output", path)
    assert (output.read_text(), source.read_text()) == ("earlier", text)


def test_a_run_reads_every_format(extractive_run, tmp_path, capsys):
    (tmp_path / "a.docx").write_bytes(docx(("Normal", "Knead the dough.")))
    (tmp_path / "b.html").write_text("<nav>Home</nav><p>Bake the <b>loaf</b>.</p>")
    documents = ("--document", tmp_path / "a.docx", tmp_path / "b.html")
    hopgraph("answer", "--run", extractive_run, *documents, "--question=How?", "--json", "--top-k=9")
    assert json.loads(capsys.readouterr().out)["answer"] == "Knead the dough.\nBake the loaf."


def test_an_hgn_run_reads_what_the_search_finds(handbook_index, monkeypatch):
    monkeypatch.chdir(ROOT / "tests/released/format-1")
    answerer = Answerer("runs/hgn", index=handbook_index)
    system, rows = answerer._run.system, []
    predict = type(system).predict
    monkeypatch.setattr(type(system), "predict", lambda own, given: rows.extend(given) or predict(own, given))
    prediction = answerer.answer(QUESTION)
    assert rows[0]["titles"] == [own["title"] for own in prediction["passages"]]
    assert prediction["answer"] in ("", "yes", "no") or any(
        prediction["answer"] in fact["text"] for fact in prediction["evidence"]
    )


def test_passages_come_as_retrievers_give_them(handbook):
    from langchain_core.documents import Document

    passages = [
        Document("The kettle is made by Ferrowell.", metadata={"source": "kettle.txt"}),
        {"title": "Ferrowell", "text": "Ferrowell is based in Tarnby.", "source": "firms.txt"},
        "Rain fell.",
    ]
    prediction = handbook.answer("Where is the maker of the kettle based?", passages)
    assert prediction["answer"] == "Tarnby"
    assert [fact["source"] for fact in prediction["evidence"]] == ["kettle.txt", "firms.txt"]
    with pytest.raises(UserError, match="has no `text`"):
        handbook.answer("Why?", [{"body": "So."}])


def test_the_manuals_examples_run(handbook_index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "index").symlink_to(handbook_index)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/documents.md").read_text(), re.DOTALL):
        exec(code, names)
    assert [own.metadata["source"] for own in names["documents"][:2]] == [
        "billing.md",
        "services/quillpress.md",
    ]


def test_an_explanation_shows_itself_briefly(handbook, extractive_run):
    for explanation in (handbook.explain(QUESTION), Answerer(extractive_run).explain("Why?", "So it is.")):
        assert repr(explanation) == explanation.text()
        assert explanation._repr_html_().startswith("<iframe sandbox")


def test_retrieving_needs_neither_beam_nor_a_reader(handbook_index):
    code = f"from hopgraph.answer import *; Answerer(index='{handbook_index}').retrieve('Why?')"
    assert not {"apache_beam", "spacy", "transformers.models.t5.modeling_t5"} & loaded_after(code)


def test_every_flag_has_help_and_there_is_a_version(capsys):
    (commands,) = cli._parser()._subparsers._group_actions
    assert not [own.dest for each in commands.choices.values() for own in each._actions if not own.help]
    with pytest.raises(SystemExit):
        hopgraph("--version")
    assert capsys.readouterr().out == f"hopgraph {__version__}\n"
