"""`hopgraph answer` and `Answerer`, on GMQS runs."""

import io
import json
import shutil

import pytest
from support import CASES, SAMPLE, evaluate, hopgraph, loaded_after, read_json_lines

from hopgraph.answer import Answerer
from hopgraph.errors import UserError
from hopgraph.pipeline.sources.raw_input import RawInput

BREAD = SAMPLE / "bread.txt"
QUESTION = "How to Bake Bread"


def ask(run, *flags, documents=(BREAD,)):
    hopgraph("answer", "--run", run, "--question", QUESTION, "--document", *documents, *flags)


def as_answer_gives_it(prediction):
    """Drop the id and the fields that only `evaluate` gives, and let scores differ by their rounding.

    The other examples in a batch can move a score in its seventh digit.
    """
    evidence = [fact | {"score": pytest.approx(fact["score"], abs=2e-4)} for fact in prediction["evidence"]]
    kept = {
        key: value
        for key, value in prediction.items()
        if key not in ("id", "reference", "generated", "replaced")
    }
    return kept | {"evidence": evidence}


@pytest.mark.parametrize("fixture", ["run", "extractive_run"])
def test_answer_gives_what_evaluate_gives(shards, fixture, request, tmp_path):
    run = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "moved")
    _, evaluated = evaluate(shards, tmp_path / "test", "--run", run)
    hopgraph("answer", "--run", run, "--dataset", "wikihow", "--input", SAMPLE, "--output", tmp_path / "a")
    from_file = {line.pop("id"): line for line in read_json_lines(tmp_path / "a")}
    examples = {example.id: example for *_, example in RawInput("wikihow", str(SAMPLE)).outcomes("")}
    assert list(from_file) == list(examples)

    answerer = Answerer(run)
    for expected in evaluated:
        example = examples[expected["id"]]
        alone = answerer.answer(example.question, "\n\n".join(example.texts))
        del alone["id"]
        assert alone == as_answer_gives_it(expected)
        assert from_file[expected["id"]] == as_answer_gives_it(expected)


def test_several_files_keep_their_titles_however_they_were_saved(extractive_run, tmp_path, capsys):
    (tmp_path / "oven.txt").write_bytes("\ufeffHeat the oven.\r\n\r\nWait. Then bake.\r\n".encode())
    ask(extractive_run, "--json", "--top-k", 99, documents=(BREAD, tmp_path / "oven.txt"))
    evidence = json.loads(capsys.readouterr().out)["evidence"]
    assert [(e["title"], e["paragraph"], e["sentence"], e["text"]) for e in evidence[-4:]] == [
        ("bread", 3, 1, "The loaf is done when it sounds hollow."),
        ("oven", 4, 0, "Heat the oven."),
        ("oven", 5, 0, "Wait."),
        ("oven", 5, 1, "Then bake."),
    ]


def test_text_that_the_terminal_cannot_show_is_escaped(extractive_run, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("Bake at 200 °C.", "utf-8")
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr("sys.stdout", terminal)
    ask(extractive_run, documents=[tmp_path / "a.txt"])
    assert rb"Bake at 200 \xb0C." in terminal.buffer.getvalue()


def test_an_extractive_answer_has_no_sentence_twice(extractive_run):
    text = (CASES / "text/repeated-sentence.txt").read_text()
    lines = Answerer(extractive_run, top_k=4).answer(QUESTION, text)["answer"].splitlines()
    assert len(lines) == len(set(lines)) == 3


def test_the_length_can_be_set(run, extractive_run):
    text = BREAD.read_text()
    assert len(Answerer(extractive_run, top_k=5).answer(QUESTION, text)["answer"].splitlines()) == 5
    assert len(Answerer(run, max_answer_words=3).explain(QUESTION, text).run.trace.origins) == 3
    assert len(Answerer(run, min_answer_words=45).explain(QUESTION, text).run.trace.origins) == 45
    with pytest.raises(UserError, match="--max-answer-words does not apply to a trained gmqs-ext run"):
        Answerer(extractive_run, max_answer_words=3)
    with pytest.raises(UserError, match="at most 1,000"):
        Answerer(run, max_answer_words=10**9)


def test_a_long_document_is_read_whole_or_the_answer_says_what_was_not(extractive_run, monkeypatch):
    # Pretend that cutting any path lowers its sentence's score, so that there are paths to draw.
    monkeypatch.setattr(
        "hopgraph.model.trace.Trace.needed_path", lambda trace, end: (trace.strongest_paths([end])[end], 0.1)
    )
    text = "\n\n".join(f"Step {n} is to knead the dough well for ten minutes." for n in range(1_000))
    whole = Answerer(extractive_run).explain(QUESTION, text)
    assert (len(whole.run.trace.scores), "warning" in whole.prediction) == (1_000, False)
    assert "best-scored or visited of 1000 sentences" in whole.page()

    capped = Answerer(extractive_run, whole_documents=False).explain(QUESTION, text)
    assert capped.prediction["warning"].startswith(f"{904 * 12:,} of 12,004 tokens were not read")
    assert capped.page().count('title="not read"') == 904
    endless = Answerer(extractive_run).answer(QUESTION, "knead " * 300)
    assert endless["warning"].startswith("44 of 304 tokens were not read")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"word " * 40_001, "past the limit of 200,000 characters"),
        (b"Go now. " * 2_001, "2,001 sentences; the limit is 2,000"),
        (b" \n", "has no words"),
        ("Café".encode("cp1252"), "is not UTF-8"),
    ],
    ids=["characters", "sentences", "empty", "encoding"],
)
def test_a_bad_document_is_refused_before_the_run_is_opened(content, message, tmp_path):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        ask(tmp_path / "no run", documents=[tmp_path / "a.txt"])


def test_in_a_file_a_bad_record_gets_an_error_and_the_rest_go_on(extractive_run, tmp_path, capsys):
    good = {"id": "a", "ask": QUESTION, "document": "Knead it.", "split": "?", "answer": ["any"]}
    records = [good, good | {"id": "b", "document": ""}, {"ask": "Why?"}, good]
    (tmp_path / "in.jsonl").write_text("\n".join([*map(json.dumps, records), "{cut"]))
    flags = ("--dataset", "custom", "--input", tmp_path / "in.jsonl", "--question-column", "ask")
    hopgraph("answer", "--run", extractive_run, *flags, "--output", tmp_path / "out.jsonl")
    lines = read_json_lines(tmp_path / "out.jsonl")
    assert [(line["id"], line.get("answer"), line.get("position")) for line in lines] == [
        ("a", "Knead it.", None),
        ("b", None, "line 2"),
        (None, None, "line 3"),
        ("a", "Knead it.", None),
        (None, None, "line 5"),
    ]
    assert lines[1]["error"] == "the document has no words"
    assert "2 answered, and 3 with an `error`" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="which is an input"):
        hopgraph("answer", "--run", extractive_run, *flags, "--output", tmp_path / "in.jsonl")


@pytest.mark.parametrize(
    ("dataset", "content"),
    [
        ("wikihow", {"title": "How to Go", "text": "Go."}),
        ("pubmedqa", {"question": "Go?", "contexts": ["Go."]}),
    ],
)
def test_public_layouts_need_no_labels(extractive_run, dataset, content, tmp_path):
    (tmp_path / "in.jsonl").write_text(json.dumps(content))
    (line,) = Answerer(extractive_run).answer_file(dataset, tmp_path / "in.jsonl")
    assert line["answer"] == "Go."


@pytest.mark.parametrize("flags", [("--question", "Why?"), ("--dataset", "custom", "--input", "a", "--json")])
def test_an_incomplete_set_of_flags_is_refused(flags):
    with pytest.raises(SystemExit, match="Give --question and --document"):
        hopgraph("answer", "--run", "run", *flags)


def test_one_question_does_not_import_beam(extractive_run):
    loaded = loaded_after(
        f"from hopgraph.answer import *; Answerer('{extractive_run}').answer('Why?', 'So.')"
    )
    assert "gensim" in loaded
    assert "apache_beam" not in loaded
