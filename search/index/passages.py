"""Cuts one document into passages, and finds the links and names in each.

A sentence is "tied" to the one before it if either would be misleading or meaningless alone, as with the
steps of a procedure, or a command and its introduction. Tied sentences stay in one passage where they fit.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from math import ceil
from pathlib import PurePosixPath

from ...pipeline.annotate.sentences import CAPITALISED, Span, has_word, sentence_spans
from ...pipeline.annotate.titles import phrase_key, stopwords
from ...pipeline.example import Rejected
from ..documents import extract
from ..documents.blocks import Block, Extracted
from ..documents.plain import plain_text
from .tables import Hyperlink, IndexedDocument, NameMention, Passage, Sentence, word_count

PASSAGE_WORDS = 150  # the usual limit
MOST_WORDS = 250  # the limit when tied sentences are kept together
_SENTENCE_WORDS, _SENTENCE_CHARACTERS = 100, 1_000  # a longer sentence is split
_HEADING_CHARACTERS = 200  # a longer heading is really a paragraph in large type
_GAP_CHARACTERS = 80  # the most text between two sentences that is stored
_MOST_MARKED = 100  # how many of a block's links, and of its code spans, are looked for in its sentences
_SHORT_LIST = 100  # the items of a bulleted list are tied if it has at most this many words
_LABEL = re.compile(r"(?:[^\s:]+ ){0,5}\S*\w")  # such as an option's name, but not "Default: 1"
_PIECE = re.compile(rf"\S{{1,{_SENTENCE_CHARACTERS}}}")
_CODE_LINE = re.compile(rf"[^\n]{{1,{_SENTENCE_CHARACTERS // 2}}}")
_TERM = re.compile(r"\w+(?:[-.]\w+)*")
_TECHNICAL = re.compile(r"[a-z][A-Z]|[A-Z]{2}|[^\W\d]\d|[^\W\d][-_.][^\W\d]")

_SentenceInBlock = tuple[Sentence, Block]


def file_document(source: str, data: bytes) -> IndexedDocument:
    """Convert a file, and cut it into passages. Its name is the fallback title. Raises `Rejected`."""
    extracted = extract(source, data)
    title = extracted.title or PurePosixPath(source).stem
    return _document(source, title, path_words(source, title), extracted)


def text_document(source: str, title: str, text: str, *, is_record: bool = False) -> IndexedDocument:
    """Cut plain text into passages. A record's file name is not indexed, since all the records share it."""
    if not has_word(text):
        raise Rejected("empty", "it has no words")
    return _document(source, title, "" if is_record else path_words(source, title), plain_text(text))


def path_words(source: str, title: str) -> str:
    """The words of a file's folders, and of its name unless that is the title.

    They often give context that the text takes for granted: the product, the party or the year.
    """
    path = PurePosixPath(source)
    names = list(path.parent.parts)
    if phrase_key(title) not in (phrase_key(path.stem), phrase_key(path.name)):
        names.append(path.stem)
    return " ".join(re.findall(r"[^\W_]+", " ".join(names)))


def _document(source: str, title: str, path: str, extracted: Extracted) -> IndexedDocument:
    passages = []
    for section, (headings, blocks) in enumerate(_sections(extracted.blocks)):
        shown = [block.text for block in headings if block.text != title]
        anchors = [name for block in headings for name in (*block.anchors, block.text)]
        for sentences in _cut(list(_sentences(extracted.text, blocks))):
            block_anchors = [
                name for sentence, block in sentences if not sentence.number for name in block.anchors
            ]
            passages.append(
                Passage(
                    source=source,
                    title=title,
                    path=path,
                    section=section,
                    headings=shown,
                    sentences=[sentence for sentence, _ in sentences],
                    anchors=sorted(set(map(phrase_key, anchors + block_anchors))),
                    links=list(_hyperlinks(sentences)),
                    names=[
                        NameMention(position, name)
                        for position, pair in enumerate(sentences)
                        for name in _names(*pair)
                    ],
                )
            )
    return IndexedDocument(source, title, extracted.text, passages, list(extracted.dropped))


def _sections(blocks: list[Block]) -> Iterator[tuple[list[Block], list[tuple[int, Block]]]]:
    """Yield each section's headings, outermost first, and its blocks with their indexes in the document."""
    headings: list[Block] = []
    body: list[tuple[int, Block]] = []
    for number, (block, following) in enumerate(pairwise([*blocks, None])):
        assert block
        if block.level and len(block.text) <= _HEADING_CHARACTERS:
            yield headings, body
            headings, body = [*(above for above in headings if above.level < block.level), block], []
            is_empty = following is None or 0 < following.level <= block.level
            if not is_empty:  # an empty section has its heading as its body, so that it can still be found
                continue
        body.append((number, block))
    yield headings, body


def _sentences(text: str, blocks: list[tuple[int, Block]]) -> Iterator[_SentenceInBlock]:
    """Split a section's blocks into sentences, and decide which are tied to the sentence before."""
    previous_end = 0
    previous: Block | None = None
    for in_list, group in groupby(blocks, key=lambda pair: pair[1].depth > 0):
        run = list(group)
        is_tied_list = in_list and (
            any(block.kind == "step" for _, block in run)
            or sum(word_count(block.text) for _, block in run) <= _SHORT_LIST
        )
        for paragraph, block in run:
            is_introduced = previous is not None and _introduces(previous, block)
            for number, (first, last) in enumerate(_spans(block)):
                start, end = block.start + first, block.start + last
                gap = text[previous_end:start][-_GAP_CHARACTERS:]
                if number == 0:
                    is_tied = is_introduced or (is_tied_list and block is not run[0][1])
                    if previous is None or start - previous_end > _GAP_CHARACTERS:
                        gap = "\n\n"
                else:
                    is_tied = is_tied_list or block.kind in ("row", "code")
                sentence = Sentence(
                    text[start:end], gap, block.kind, is_tied, paragraph, number, start, block.page
                )
                yield sentence, block
                previous, previous_end = block, end


def _introduces(before: Block, block: Block) -> bool:
    """Whether `before` introduces `block`, as a label, a question, or the lead-in to a listing or steps."""
    leads_on = (
        before.introduces
        or (before.kind == "paragraph" and _LABEL.fullmatch(before.text) is not None)
        or before.text.endswith((":", "?"))
        or (block.kind, before.kind) == ("code", "paragraph")
    )
    return (leads_on and before.kind != "code") or (block.kind == "step" and not before.depth)


def _spans(block: Block) -> Iterator[Span]:
    """The offsets of a block's sentences. A listing counts as one sentence, unless it is too long."""
    if block.kind == "code":
        yield from _split_long(block.text, (0, len(block.text)), _CODE_LINE)
        return
    skipped = len(block.marker)  # otherwise the list marker "a." would be a sentence
    for number, (start, end) in enumerate(sentence_spans(block.text[skipped:])):
        yield from _split_long(block.text, (start + skipped if number else 0, end + skipped), _PIECE)


def _split_long(text: str, span: Span, pieces: re.Pattern[str]) -> Iterator[Span]:
    """Split a span between matches of `pieces`, so that no part exceeds the limits on a sentence."""
    start, end, words = span[0], span[0], 0
    for piece in pieces.finditer(text, *span):
        more = len(piece[0].split())
        if words and (words + more > _SENTENCE_WORDS or piece.end() - start > _SENTENCE_CHARACTERS):
            yield start, end
            words = 0
        if not words:
            start = piece.start()
        end, words = piece.end(), words + more
    if words:
        yield start, end


def _cut(sentences: list[_SentenceInBlock]) -> Iterator[list[_SentenceInBlock]]:
    """Cut a section's sentences into passages of about equal length, between paragraphs where possible."""
    lengths = [word_count(sentence.text) for sentence, _ in sentences]
    # The words from each sentence to the end of its run of tied sentences, and to the end of its paragraph.
    to_tie_end, to_paragraph_end = lengths.copy(), lengths.copy()
    for position in reversed(range(len(sentences) - 1)):
        following, _ = sentences[position + 1]
        if following.is_tied:
            to_tie_end[position] += to_tie_end[position + 1]
        if following.is_tied or following.number > 0:
            to_paragraph_end[position] += to_paragraph_end[position + 1]

    start, words, remaining = 0, 0, sum(lengths)  # `words` counts those in the current passage
    for position, (sentence, _) in enumerate(sentences):
        # The length that would divide the current passage and all that follows it evenly.
        target = (words + remaining) / ceil((words + remaining) / PASSAGE_WORDS)
        opens_paragraph = sentence.number == 0
        if sentence.is_tied:
            # A run that cannot fit in one passage is cut between its paragraphs, but not before a listing.
            must_cut = words + lengths[position] > MOST_WORDS
            will_overflow = words + to_tie_end[position] > MOST_WORDS
            is_good_cut = will_overflow and opens_paragraph and words >= target and sentence.kind != "code"
        else:
            must_cut = words + to_tie_end[position] > PASSAGE_WORDS
            is_full = words + to_paragraph_end[position] > PASSAGE_WORDS or words >= target
            is_good_cut = is_full and opens_paragraph and words >= target / 2
        if words and (must_cut or is_good_cut):
            yield sentences[start:position]
            start, words = position, 0
        words += lengths[position]
        remaining -= lengths[position]
    if words:
        yield sentences[start:]


def _hyperlinks(sentences: list[_SentenceInBlock]) -> Iterator[Hyperlink]:
    for position, (sentence, block) in enumerate(sentences):
        text = sentence.plain if block.links else ""
        for link in dict.fromkeys(block.links[:_MOST_MARKED]):
            if link.words and "://" not in link.href and _contains_words(text, link.words):
                yield Hyperlink(position, link.words, link.href)


def _contains_words(text: str, words: str) -> bool:
    return words in text and f" {phrase_key(words)} " in f" {phrase_key(text)} "


def _names(sentence: Sentence, block: Block) -> list[str]:
    """The names in a sentence: inline code, identifiers, compounds and capitalised phrases."""
    if block.kind == "code":
        return []
    text = sentence.plain[len(block.marker) :] if sentence.number == 0 else sentence.plain
    found = [
        literal for literal in dict.fromkeys(block.literals[:_MOST_MARKED]) if _contains_words(text, literal)
    ]
    found += [term for term in _TERM.findall(text) if _TECHNICAL.search(term)]
    for phrase in CAPITALISED.finditer(text):
        first, _, rest = phrase[0].partition(" ")
        if rest or phrase.start() > 1:  # a sentence's first word has its capital anyway
            found.append(rest if first.lower() in stopwords() else phrase[0])
    return [name for name in dict.fromkeys(found) if len(name) > 2 and name.lower() not in stopwords()]
