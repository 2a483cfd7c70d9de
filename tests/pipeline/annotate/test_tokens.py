import pytest
from nltk.tokenize import NLTKWordTokenizer
from support import needs_real_data
from support.raw import document, real_documents

from hopgraph.pipeline.annotate.tokens import MAX_SENTENCES, tokenize
from hopgraph.pipeline.example import Rejected


def test_tokens():
    assert tokenize("“Don’t,” say those aged<70.") == [
        *("``", "Do", "n't", ",", "''", "say", "those", "aged", "<", "70", ".")
    ]


@pytest.mark.parametrize(
    "text", ['I cannot, "gonna" pay $3,000.50 (approx. 5%).', "Stop. Wait, no...", "a 1, b."]
)
def test_cached_tokens_match_nltk(text):
    assert tokenize(text) == NLTKWordTokenizer().tokenize(text)


@needs_real_data
def test_cached_tokens_match_nltk_on_real_text():
    sentences = [s for found in real_documents() for s in found.sentences if not set(s) & set("‘’“”")]
    assert len(sentences) > 200
    assert [tokenize(text) for text in sentences] == NLTKWordTokenizer().tokenize_sents(sentences)


def test_sentences_keep_their_paragraph_even_after_an_empty_one():
    assert document("Why?", "One. Two.", "", "Three.").paragraphs == [0, 0, 2]


def test_too_many_sentences_are_rejected():
    with pytest.raises(Rejected, match="the limit is 2,000"):
        document("Why?", "Go\n" * (MAX_SENTENCES + 1))
