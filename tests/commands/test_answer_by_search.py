"""`hopgraph answer` and `Answerer` with no run: pretrained models over an index."""

import io
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import CASES, ROOT, hopgraph, python, read_json_lines
from support.documents import HANDBOOK, docx, pdf

from hopgraph.answer import Answerer
from hopgraph.errors import UserError
from hopgraph.index import index

QUESTION = "Which team maintains the service that turns invoices into PDF files?"
STEPS = "To rotate the signing key:\n\n1. Stop the gateway.\n2. Press Renew.\n3. Wait for the green light."
RUNBOOK = f"""# Runbook

## Keys

{STEPS}

## Database

To wipe the database, run:

```sh
make stop
make wipe
```

## Plans

| Plan | Price |
|---|---|
| Solo | $5 |
| Team | $40 |
"""


@pytest.fixture(autouse=True)
def models_loaded_once(handbook, monkeypatch):
    monkeypatch.setattr(Answerer, "_search", handbook._search)


@pytest.fixture
def runbook(tmp_path):
    (tmp_path / "runbook.md").write_text(RUNBOOK)
    answerer = Answerer(documents=tmp_path)
    answerer.folder = tmp_path
    return answerer


@pytest.mark.parametrize(
    ("question", "answer", "sources"),
    [
        (QUESTION, "Documents", ["billing.md", "services/quillpress.md"]),
        ("How long does a shift last?", "one week", ["on-call.rst"]),
        ("After how many days is an overdue account suspended?", "45", ["collections.html"]),
    ],
)
def test_a_short_answer_stands_at_the_end_of_its_chain(handbook_index, question, answer, sources):
    prediction = Answerer(index=handbook_index, form="short").answer(question)
    evidence = prediction["evidence"]
    source = next(fact for fact in evidence if prediction["answer"] in fact["text"])
    assert answer in prediction["answer"]
    assert (source["hop"], source["source"], source["marked"]) == (len(sources), sources[-1], True)
    assert list(dict.fromkeys(fact["source"] for fact in evidence))[: len(sources)] == sources
    assert (prediction["form"], len(prediction["passages"])) == ("short", 5)


def test_a_bridge_is_not_given_as_the_answer_where_the_readings_differ(handbook):
    prediction = handbook.answer("Which team maintains the service that makes PDF files?")
    assert "Documents" in prediction["answer"]


def test_evidence_has_its_place_in_the_text(handbook):
    text = "Rain fell.\n\nThe pump is kept dry.  It must be oiled, or its seal cracks."
    evidence = handbook.answer("Why must the pump be oiled?", text)["evidence"]
    assert "It must be oiled, or its seal cracks." in [fact["text"] for fact in evidence]
    assert all(text[fact["start"] : fact["end"]] == fact["text"] for fact in evidence)


def test_a_procedure_is_quoted_whole_with_its_numbers(runbook):
    prediction = runbook.answer("How do I rotate the signing key?")
    assert (prediction["form"], prediction["answer"]) == ("quote", STEPS)


def test_a_command_is_quoted_with_the_sentence_that_introduces_it(runbook):
    explanation = runbook.explain("How do I wipe the database?")
    assert "To wipe the database, run:\n\nmake stop\nmake wipe" in explanation.prediction["answer"]
    assert ">     make stop\n       >     make wipe" in explanation.text()


def test_a_passage_is_quoted_whole_with_its_best_sentence_marked(handbook):
    text = "The shed is red. Clean the filter in warm water. It was built in May. Rain fell on it."
    explanation = handbook.explain("How do I clean the filter?", text)
    assert explanation.prediction["answer"] == text
    assert [fact.get("marked") for fact in explanation.prediction["evidence"]] == [None, True, None, None]
    assert "> The shed is red. **Clean the filter in warm water.** It was built" in explanation.text()
    assert '<mark class="key">Clean the filter in warm water.</mark>' in explanation.page()


def test_a_list_that_is_too_long_to_quote_is_said_to_go_on(tmp_path):
    steps = "".join(f"{number}. Turn the valve of tank {number} by one notch.\n" for number in range(1, 41))
    (tmp_path / "a.md").write_text(f"# Draining\n\nTo drain the plant:\n\n{steps}")
    explanation = Answerer(documents=tmp_path).explain("How do I drain the plant?")
    assert 100 < len(explanation.prediction["answer"].split()) <= 250
    assert "> [It goes on in the document.]" in explanation.text()


def test_the_next_two_passages_are_shown_by_their_best_sentences(handbook):
    texts = {
        "Wiping": "To reset the router, wipe it with the red button.",
        "Safe": "The box is grey. To reset the router and keep its settings, hold the blue button.",
        "Lights": "The router blinks after a reset. Its cable is long.",
        "Weather": "Rain fell.",
    }
    explanation = handbook.explain("How do I reset the router?", texts)
    prediction = explanation.prediction
    quoted = {fact["title"] for fact in prediction["evidence"]}
    others = [passage["title"] for passage in prediction["passages"] if passage["title"] not in quoted]
    assert [fact["title"] for fact in prediction["runners_up"]] == others[:2]
    for fact in prediction["runners_up"]:
        assert "reset" in fact["text"]
        assert f"  {fact['title']}\n       > {fact['text']}" in explanation.text().partition("Next best")[2]
        assert fact["text"] in explanation.page().partition("Next best")[2].partition("passages found")[0]


def test_a_row_is_quoted_with_its_columns_and_without_its_neighbours(runbook):
    prediction = Answerer(documents=runbook.folder, form="quote").answer("What does the Team plan cost?")
    assert prediction["answer"] == "Plan: Team; Price: $40"


def test_two_hops_are_quoted_with_the_link_between_them(handbook_index):
    prediction = Answerer(index=handbook_index, form="quote").answer(QUESTION)
    assert re.search("PDF files by Quillpress.*\n\n.*the Documents team", prediction["answer"], re.DOTALL)
    assert "“Quillpress” in hop 1" in prediction["evidence"][-1]["via"]


@pytest.mark.parametrize("question", ["Who won the 2018 World Cup?", "How do I bake sourdough bread?"])
def test_it_declines_and_shows_the_nearest_passages(handbook, question):
    explanation = handbook.explain(question)
    assert (explanation.prediction["answer"], explanation.prediction["evidence"]) == ("", [])
    assert explanation.text().startswith("The documents do not say.\n\nNearest passages\n  ")
    assert len(explanation.prediction["runners_up"]) == 3


def test_the_threshold_decides_what_is_declined(handbook_index):
    def answer(question, min_confidence):
        return Answerer(index=handbook_index, min_confidence=min_confidence).answer(question)

    off_topic = answer("How do I bake sourdough bread?", 0)  # the default threshold declines this
    assert off_topic["passages"][0]["text"] in off_topic["answer"]
    assert answer("How long does a shift last?", 1)["answer"] == ""


def test_a_comparison_shows_each_sides_value(handbook):
    texts = {"Tern": "Tern was launched on 3 May 2019.", "Siskin": "Siskin was launched in 2011."}
    explanation = handbook.explain("Which was launched later, Siskin or Tern?", texts)
    prediction = explanation.prediction
    assert (prediction["answer"], prediction["form"]) == ("Tern", "short")
    assert [fact["text"][-5:] for fact in prediction["evidence"]] == ["2011.", "2019."]
    assert all(value in prediction["reason"] for value in ("2011", "3 May 2019"))
    assert all(prediction["reason"] in shown for shown in (explanation.text(), explanation.page()))


@pytest.mark.parametrize(
    "case", read_json_lines(CASES / "answers/questions.jsonl"), ids=lambda case: case["folder"]
)
def test_no_verdict_or_short_answer_is_wrong(case):
    prediction = Answerer(documents=CASES / "answers" / case["folder"]).answer(case["question"])
    if prediction["form"] == "short":
        assert case["right"] is not None
        assert case["right"] in prediction["answer"]
    elif case["folder"].startswith("compare"):
        sides = len({fact["source"] for fact in prediction["evidence"]})
        assert sides == 2 or (sides == 0 and case["right"] is None), "each side is quoted, if the text says"
    else:
        assert {"no": "not"}.get(case["right"], case["right"]) in prediction["answer"]


def test_a_question_may_be_as_long_as_a_forum_post(handbook):
    story = "I joined the team last spring and nobody has told me much yet. " * 20
    assert (
        "one week" in handbook.answer(f"How long does an on-call shift last? {story}")["passages"][0]["text"]
    )
    assert len(handbook.retrieve("Which port? " * 333)) == 5  # just under the limit
    with pytest.raises(UserError, match="the limit is 4,000"):
        handbook.answer("Which port? " * 334)
    assert max(len(passage["text"]) for passage in handbook.retrieve("Why?", "QUJD" * 20_000)) < 3_200


def test_retrieving_takes_a_number_and_a_source_and_gives_scores(handbook, handbook_index, capsys):
    scores = [passage["score"] for passage in handbook.retrieve("Which port does it listen on?", k=7)]
    assert (len(scores), scores) == (7, sorted(scores, reverse=True))
    assert 0 <= scores[-1] < scores[0] <= 1
    asked = ("answer", "--index", handbook_index, "--question", "Which port does it listen on?", "--json")
    hopgraph(*asked, "--retrieve", 3, "--source", "tidewatch*")
    line = json.loads(capsys.readouterr().out)
    assert {passage["source"] for passage in line["passages"]} == {"services/tidewatch.md"}
    hopgraph(*asked, "--source", "services/quill*")
    assert "8443" in json.loads(capsys.readouterr().out)["answer"]
    with pytest.raises(UserError, match="nowhere"):
        handbook.retrieve("Why?", source="nowhere/")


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
    asked = ("--question", "How much does the pump weigh?", "--json", "--explain", tmp_path / "out/page.html")
    hopgraph("answer", "--document", tmp_path, *asked)
    assert 'href="./../pump.pdf#page=2"' in (tmp_path / "out/page.html").read_text()
    printed, notes = capsys.readouterr()
    marked = [fact for fact in json.loads(printed)["evidence"] if fact.get("marked")]
    assert [(fact["source"], fact["page"]) for fact in marked] == [("pump.pdf", 2)]
    assert "Left out scan.pdf" in notes


def test_with_no_question_it_takes_one_from_each_line(handbook_index, monkeypatch, capsys):
    monkeypatch.setattr(
        "sys.stdin", io.StringIO("How long does a shift last?\n\n?!\nWhen does a shift start?\n")
    )
    hopgraph("answer", "--index", handbook_index, "--json")
    printed, errors = capsys.readouterr()
    first, second = (json.loads(line)["answer"] for line in printed.splitlines())
    assert "one week" in first
    assert "Tuesday" in second
    assert "the question has no words" in errors


def test_an_open_answerer_follows_its_index_and_says_when_the_documents_are_gone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(HANDBOOK, "docs")
    index(input="docs", output="index")
    answerer = Answerer(index="index")

    def sources(**options):
        return {passage["source"] for passage in answerer.retrieve(QUESTION, k=100, **options)}

    assert sources(source="docs/billing.md") == sources(source=tmp_path / "docs/billing.md") == {"billing.md"}
    with pytest.raises(UserError, match=r"docs/biling\.md matches nothing"):
        sources(source=["docs/billing.md", "docs/biling.md"])
    index(input="docs", output="index", exclude="docs/billing.md")
    assert "billing.md" not in sources()
    assert "warning" not in answerer.answer(QUESTION)
    shutil.rmtree("docs")
    assert "out of reach" in answerer.answer(QUESTION)["warning"]


def test_one_answerer_serves_several_threads(runbook):
    (runbook.folder / "relay.pdf").write_bytes((CASES / "office/relay.pdf").read_bytes())
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(runbook.answer, ["How do I rotate the signing key?"] * 4))
    assert answers == [runbook.answer("How do I rotate the signing key?")] * 4


def test_an_edited_file_answers_as_it_stands_today(runbook):
    (runbook.folder / "runbook.md").write_text(RUNBOOK.replace("Press Renew", "Press Replace key"))
    assert "2. Press Replace key." in runbook.answer("How do I rotate the signing key?")["answer"]


def test_a_run_reads_every_format(extractive_run, tmp_path, capsys):
    (tmp_path / "a.docx").write_bytes(docx(("Normal", "Knead the dough.")))
    (tmp_path / "b.html").write_text("<nav>Home</nav><p>Bake the <b>loaf</b>.</p>")
    documents = ("--document", tmp_path / "a.docx", tmp_path / "b.html")
    hopgraph("answer", "--run", extractive_run, *documents, "--question=How?", "--json", "--top-k=9")
    assert json.loads(capsys.readouterr().out)["answer"] == "Knead the dough.\nBake the loaf."


def test_an_hgn_run_reads_what_the_search_finds(handbook_index, monkeypatch):
    monkeypatch.chdir(ROOT / "tests/released/format-1")
    explanation = Answerer("runs/hgn", index=handbook_index).explain(QUESTION)
    prediction = explanation.prediction
    assert explanation.run.row["titles"] == [passage["title"] for passage in prediction["passages"]]
    assert all(f'id="{part}"' in explanation.page() for part in ("search", "paths"))
    assert "confidence" not in prediction, "it would be the search's, and not the run's"


def test_an_hgn_run_quotes_where_it_would_guess_a_verdict(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/released/format-1")
    texts = {"Falcon": "Falcon listens on port 2016.", "Heron": "Heron is written in Go."}
    prediction = Answerer("runs/hgn").answer("Are Falcon and Heron both open source?", texts)
    assert prediction["form"] == "quote"
    assert set(prediction["answer"].split("\n")) <= set(texts.values())


def test_passages_come_as_retrievers_give_them(handbook):
    from langchain_core.documents import Document

    passages = [
        Document("The kettle is made by Ferrowell.", metadata={"source": "kettle.txt"}),
        {"title": "Ferrowell", "text": "Ferrowell is based in Tarnby.", "source": "firms.txt"},
        "Rain fell.",
    ]
    prediction = handbook.answer("Where is the maker of the kettle based?", passages)
    assert "Tarnby" in prediction["answer"]
    assert [fact["source"] for fact in prediction["evidence"]] == ["kettle.txt", "firms.txt"]
    with pytest.raises(UserError, match="has no `text`"):
        handbook.answer("Why?", [{"body": "So."}])


def test_the_manuals_examples_print_what_it_says(handbook_index, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "index").symlink_to(handbook_index)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/documents.md").read_text(), re.DOTALL):
        exec(code, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*  # (.*)", code, re.MULTILINE)
    assert [document.metadata["source"] for document in names["documents"][:2]] == [
        "billing.md",
        "services/quillpress.md",
    ]


def test_an_explanation_shows_itself_briefly(handbook, extractive_run):
    for explanation in (handbook.explain(QUESTION), Answerer(extractive_run).explain("Why?", "So it is.")):
        assert repr(explanation) == explanation.text()
        assert explanation._repr_html_().startswith("<iframe sandbox")


def test_an_answer_needs_neither_beam_nor_torch_and_logs_nothing(handbook_index, handbook):
    assert handbook._search.reader  # convert the reader here, since converting it needs torch
    result = python(
        "-c",
        "import logging, sys; logging.basicConfig(); from hopgraph.answer import Answerer\n"
        f"prediction = Answerer(index='{handbook_index}').answer('How long does a shift last?')\n"
        "assert 'one week' in prediction['answer']\n"
        "print({'apache_beam', 'spacy', 'torch'} & sys.modules.keys())",
    )
    assert (result.stdout, result.stderr) == ("set()\n", "")
