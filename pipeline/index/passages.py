"""One document, cut into passages, with all that its edges will need. Nothing here sees another document."""

import re
from collections.abc import Iterator
from itertools import pairwise
from math import ceil
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ..coreference import lexical
from ..documents import extract, plain_text
from ..documents.blocks import Block, Extracted
from ..example import Rejected
from ..sentences import Span, has_word, normalise, sentence_spans
from .words import STOPWORDS, key

PASSAGE_WORDS = 150  # at most
_SENTENCE_WORDS, _SENTENCE_CHARACTERS = 100, 1_000  # a longer sentence is cut
_WORD_CHARACTERS = 20  # text with few spaces, such as base64, counts as a word for each of these
_HEADING_CHARACTERS = 200  # that are kept with each passage
_INLINE_WORDS = 12  # a listing this short is read with the prose around it
_PRONOUN_SENTENCES = 2  # on each side of a cut between passages
_PIECE = re.compile(rf"\S{{1,{_SENTENCE_CHARACTERS}}}")
_TERM = re.compile(r"\w+(?:[-.]\w+)*")
_TECHNICAL = re.compile(r"[a-z][A-Z]|[A-Z]{2}|[^\W\d]\d|[^\W\d][-_.][^\W\d]")


class _Sentence(NamedTuple):
    text: str
    block: Block
    paragraph: int
    number: int  # within the paragraph
    span: Span  # in the extracted text


def file_row(source: str, data: bytes) -> dict[str, Any]:
    """A row of the documents' table. A file that gives no title is called by its name. Raises `Rejected`."""
    extracted = extract(source, data)
    return _row(source, extracted.title or PurePosixPath(source).stem, extracted)


def text_row(source: str, title: str, text: str) -> dict[str, Any]:
    if not has_word(text):
        raise Rejected("empty", "it has no words")
    return _row(source, title, plain_text(text))


def _row(source: str, title: str, extracted: Extracted) -> dict[str, Any]:
    passages: list[dict[str, Any]] = []
    for section, (path, sentences, listings) in enumerate(_sections(extracted.blocks)):
        headings = [block.text[:_HEADING_CHARACTERS] for block in path if block.text != title]
        anchors = [name for block in path for name in (*block.anchors, key(block.text).replace(" ", "-"))]
        shared: dict[str, Any] = {"section": section, "headings": headings, "section_anchors": anchors}
        prose = [_passage(own) | shared for own in _cut(sentences)]
        for before, after in pairwise(prose):
            after["antecedent"] = _antecedent(before["sentences"], after["sentences"])
        passages += prose + [_passage(own) | shared for own in _cut(listings)]
    row = {"source": source, "title": title, "warning": extracted.warning or None}
    return row | {"text": extracted.text, "passages": passages}


def _sections(blocks: list[Block]) -> Iterator[tuple[list[Block], list[_Sentence], list[_Sentence]]]:
    """Each section's headings from the top down, its prose and its listings, which would drown the prose."""
    path: list[Block] = []
    prose: list[_Sentence] = []
    listings: list[_Sentence] = []
    for paragraph, (block, following) in enumerate(pairwise([*blocks, None])):
        assert block
        if block.level:
            yield path, prose, listings
            path, prose, listings = [*(own for own in path if own.level < block.level), block], [], []
            if following and not 0 < following.level <= block.level:
                continue  # a heading with nothing under it is all that its section says
        is_listing = block.is_code and len(block.text.split()) > _INLINE_WORDS
        (listings if is_listing else prose).extend(_sentences(block, paragraph))
    yield path, prose, listings


def _sentences(block: Block, paragraph: int) -> Iterator[_Sentence]:
    whole = [(0, len(block.text))] if block.is_code else sentence_spans(block.text)
    spans = (span for sentence in whole for span in _bounded(block.text, sentence))
    for number, (start, end) in enumerate(spans):
        if has_word(text := normalise(block.text[start:end])):
            yield _Sentence(text, block, paragraph, number, (block.start + start, block.start + end))


def _bounded(text: str, span: Span) -> Iterator[Span]:
    start, end, words = span[0], span[0], 0
    for word in _PIECE.finditer(text, *span):
        if words == _SENTENCE_WORDS or (words and word.end() - start > _SENTENCE_CHARACTERS):
            yield start, end
            words = 0
        start, end, words = start if words else word.start(), word.end(), words + 1
    yield start, end


def _cut(sentences: list[_Sentence]) -> Iterator[list[_Sentence]]:
    """Into passages of about equal length, between paragraphs where that can be done."""
    lengths = [max(own.text.count(" ") + 1, len(own.text) // _WORD_CHARACTERS) for own in sentences]
    paragraph_words: dict[int, int] = {}
    for sentence, length in zip(sentences, lengths, strict=True):
        paragraph_words[sentence.paragraph] = paragraph_words.get(sentence.paragraph, 0) + length
    left, start, words = sum(lengths), 0, 0
    for at, (sentence, length) in enumerate(zip(sentences, lengths, strict=True)):
        share = (words + left) / ceil((words + left) / PASSAGE_WORDS)
        paragraph = paragraph_words[sentence.paragraph] if sentence.number == 0 else 0
        is_good_place = words >= share / 2 and (
            words + paragraph > PASSAGE_WORDS or (paragraph and words >= share)
        )
        if words + length > PASSAGE_WORDS or is_good_place:
            yield sentences[start:at]
            start, words = at, 0
        words, left = words + length, left - length
    if words:
        yield sentences[start:]


def _passage(sentences: list[_Sentence]) -> dict[str, Any]:
    texts = [sentence.text for sentence in sentences]
    links = [
        {"sentence": at, "words": link.words, "href": link.href}
        for at, sentence in enumerate(sentences)
        for link in sentence.block.links
        if link.words and _holds(sentence.text, link.words)
    ]
    return {
        "sentences": texts,
        "paragraphs": [sentence.paragraph for sentence in sentences],
        "numbers": [sentence.number for sentence in sentences],
        "starts": [sentence.span[0] for sentence in sentences],
        "ends": [sentence.span[1] for sentence in sentences],
        "pages": [sentence.block.page for sentence in sentences],
        "anchors": [name for own in sentences if own.number == 0 for name in own.block.anchors],
        "links": links,
        "names": [
            {"sentence": at, "words": words} for at, own in enumerate(sentences) for words in _names(own)
        ],
        "acronyms": [
            {"short": short, "long": long} for short, long in sorted(lexical.defined_acronyms(texts))
        ],
        "antecedent": None,
    }


def _holds(text: str, words: str) -> bool:
    return words in text and f" {key(words)} " in f" {key(text)} "


def _names(sentence: _Sentence) -> list[str]:
    """Capitalised phrases, identifiers, compounds, and what the author set as code."""
    text = sentence.text
    if sentence.block.is_code:
        return []
    found = [literal for literal in dict.fromkeys(sentence.block.literals) if _holds(text, literal)]
    found += [term for term in _TERM.findall(text) if _TECHNICAL.search(term)]
    for mention in lexical.capitalised_phrases([text]):
        first, _, rest = (phrase := text[mention.start : mention.end]).partition(" ")
        found.append(rest if first.lower() in STOPWORDS else phrase)
    return [name for name in dict.fromkeys(found) if len(name) > 2 and name.lower() not in STOPWORDS]


def _antecedent(before: list[str], after: list[str]) -> dict[str, Any] | None:
    """What the end of one passage and the start of the next both speak of, by a pronoun if there is one."""
    tail = before[-_PRONOUN_SENTENCES:]
    nodes, found = ["", *tail, *after[:_PRONOUN_SENTENCES]], []
    for cluster in lexical.resolve(nodes):
        named = [(mention.node, nodes[mention.node][mention.start : mention.end]) for mention in cluster]
        (node, words), later = named[0], [own for own in named if own[0] > len(tail)]
        if node <= len(tail) and later:
            antecedent = {"sentence": len(before) - len(tail) + node - 1, "words": words}
            antecedent |= {"later_sentence": later[0][0] - len(tail) - 1, "later_words": later[0][1]}
            found.append((later[0][1].lower() in STOPWORDS, len(words), antecedent))
    return max(found, key=lambda own: own[:2])[2] if found else None
