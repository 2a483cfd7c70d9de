"""The default writer from end to end, with the real flan-t5-base and the real NLI check."""

import re
import shutil

import pytest
from support import CPU, SAMPLE, rows_of

from hopgraph.answer import Answerer
from hopgraph.errors import UserError
from hopgraph.model.decoding.claims import as_claim
from hopgraph.model.entailment import Entailment
from hopgraph.model.gmqs.defaults import BACKBONE
from hopgraph.model.gmqs.labels import sentences_by_paragraph
from hopgraph.model.settings import ENTAILMENT_MODEL, JUDGE
from hopgraph.model.training.run import Run
from hopgraph.pipeline.annotate.stems import stems
from hopgraph.train import train

pytestmark = pytest.mark.system

FUNCTION_WORDS = set(stems("a an and for in into it of on the them then to with you your"))


@pytest.fixture
def second_judge():
    """An NLI model that takes no part in the check."""
    try:
        return Entailment(ENTAILMENT_MODEL, CPU)
    except UserError as error:
        pytest.skip(f"needs Hugging Face: {error}")


@pytest.fixture
def default_run(shards, tmp_path):
    path = tmp_path / "run"
    try:
        train(model="gmqs-abs-joint", data=shards, output=path, device="cpu", max_steps=4, dev_examples=1)
    except UserError as error:
        if "cannot be loaded" not in str(error):
            raise
        pytest.skip(f"needs Hugging Face: {error}")
    yield path
    shutil.rmtree(path)  # it holds 1 GB, and pytest keeps the folders of its last three sessions


def is_whole_sentence(text):
    return re.fullmatch(r"[A-Z]\S*( \S+){2,}[.!]", text) is not None


def is_supported(sentence, source, question, judge):
    """Whether `source` has every content word of `sentence`, and `judge` finds that it entails it."""
    if not set(stems(sentence)) - FUNCTION_WORDS <= set(stems(source)):
        return False
    pair = source, as_claim(sentence, question, judge.is_word)
    return judge([pair])[pair].is_entailed


def supported_sentences(answerer, question, document, judge):
    """The answer's whole sentences that are not in the document, but that their cited sources support."""
    prediction = answerer.answer(question, document)
    print(prediction["answer"])  # pytest shows it if the test fails
    lines = zip(prediction["answer"].splitlines(), prediction["quoted"], prediction["citations"], strict=True)
    supported = []
    for line, is_quoted, citations in lines:
        cited = [prediction["evidence"][index]["text"] for index in citations]
        assert cited
        assert all(sentence in document for sentence in cited)
        is_written = not is_quoted and line not in document
        if is_written and is_whole_sentence(line) and is_supported(line, " ".join(cited), question, judge):
            supported.append(line)
    return supported


def unseen_articles(shards):
    """Questions and documents that training never read: the sample's bread.txt and its test split."""
    articles = [("How to Bake Bread", (SAMPLE / "bread.txt").read_text())]
    for row in rows_of(shards, "test"):
        paragraphs = sentences_by_paragraph(row).values()
        texts = [" ".join(row["sentences"][index] for index in paragraph) for paragraph in paragraphs]
        articles.append((row["question"], "\n\n".join(texts)))
    trained_on = [sentence for row in rows_of(shards, "train") for sentence in row["sentences"]]
    assert not any(sentence in document for sentence in trained_on for _, document in articles)
    return articles


@pytest.mark.usefixtures("entailment")  # which skips the test if the check's own model cannot be loaded
def test_it_writes_a_sentence_of_its_own_that_the_cited_source_supports(shards, second_judge, default_run):
    settings = Run(str(default_run)).description["settings"]
    assert (settings["backbone"], settings["judge"], settings["checked_search"]) == (BACKBONE, JUDGE, True)
    answerer = Answerer(default_run, device="cpu")
    # The wording depends on the hardware's rounding, so the next article is tried if one has only quotes.
    assert any(
        supported_sentences(answerer, question, document, second_judge)
        for question, document in unseen_articles(shards)
    )


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [("Let the dough rise.", True), ("Let the dough rise overnight.", False), ("Do not let it rise.", False)],
)
def test_the_measure_of_support_refuses_new_words_and_reversed_advice(second_judge, sentence, expected):
    source = "Cover the bowl and let the dough rise for an hour. Do not stir it."
    assert is_supported(sentence, source, "How to Bake Bread", second_judge) == expected
