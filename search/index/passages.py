"""One document, cut into passages in its own order. Nothing here sees another document."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from math import ceil
from pathlib import PurePosixPath

from ...pipeline.annotate.sentences import CAPITALISED, Span, has_word, sentence_spans
from ...pipeline.annotate.titles import key, stopwords
from ...pipeline.example import Rejected
from ..documents import extract
from ..documents.blocks import Block, Extracted
from ..documents.plain import plain_text
from .tables import Hyperlink, IndexedDocument, NameMention, Passage, Sentence, word_count

PASSAGE_WORDS = 150  # at most, unless that would part sentences that are tied
MOST_WORDS = 250
_SENTENCE_WORDS, _SENTENCE_CHARACTERS = 100, 1_000  # a longer sentence is cut
_HEADING_CHARACTERS = 200  # a longer one is a paragraph in large type
_GAP_CHARACTERS = 80
_MOST_MARKED = 100  # links, and words set as code, that are looked for in each sentence of a block
_SHORT_LIST = 100  # words; the items of a longer list of bullets stand alone
_LABEL = re.compile(r"(?:[^\s:]+ ){0,5}\S*\w")  # an option's name, say, but not "Default: 1"
_PIECE = re.compile(rf"\S{{1,{_SENTENCE_CHARACTERS}}}")
_CODE_LINE = re.compile(rf"[^\n]{{1,{_SENTENCE_CHARACTERS // 2}}}")
_TERM = re.compile(r"\w+(?:[-.]\w+)*")
_TECHNICAL = re.compile(r"[a-z][A-Z]|[A-Z]{2}|[^\W\d]\d|[^\W\d][-_.][^\W\d]")

_Placed = tuple[Sentence, Block]


def file_document(source: str, data: bytes) -> IndexedDocument:
    """A file that gives no title is called by its name. Raises `Rejected`."""
    extracted = extract(source, data)
    title = extracted.title or PurePosixPath(source).stem
    return _document(source, title, path_words(source, title), extracted)


def text_document(source: str, title: str, text: str, *, is_record: bool = False) -> IndexedDocument:
    """A record's source is the file of all the records, and says nothing of this one."""
    if not has_word(text):
        raise Rejected("empty", "it has no words")
    return _document(source, title, "" if is_record else path_words(source, title), plain_text(text))


def path_words(source: str, title: str) -> str:
    """Folders and names say what their files take for granted: the product, the party or the year."""
    path = PurePosixPath(source)
    names = [*path.parent.parts, *[path.stem] * (key(title) not in (key(path.stem), key(path.name)))]
    return " ".join(re.findall(r"[^\W_]+", " ".join(names)))


def _document(source: str, title: str, path: str, extracted: Extracted) -> IndexedDocument:
    passages = []
    for section, (headings, blocks) in enumerate(_sections(extracted.blocks)):
        shown = [block.text for block in headings if block.text != title]
        anchors = [name for block in headings for name in (*block.anchors, block.text)]
        for placed in _cut(list(_sentences(extracted.text, blocks))):
            block_anchors = [
                name for sentence, block in placed if not sentence.number for name in block.anchors
            ]
            passages.append(
                Passage(
                    source=source,
                    title=title,
                    path=path,
                    section=section,
                    headings=shown,
                    sentences=[sentence for sentence, _ in placed],
                    anchors=sorted(set(map(key, anchors + block_anchors))),
                    links=list(_hyperlinks(placed)),
                    names=[
                        NameMention(position, name)
                        for position, pair in enumerate(placed)
                        for name in _names(*pair)
                    ],
                )
            )
    return IndexedDocument(source, title, extracted.text, passages, list(extracted.dropped))


def _sections(blocks: list[Block]) -> Iterator[tuple[list[Block], list[tuple[int, Block]]]]:
    """Each section's headings from the top down, and its blocks with their numbers."""
    headings: list[Block] = []
    body: list[tuple[int, Block]] = []
    for number, (block, following) in enumerate(pairwise([*blocks, None])):
        assert block
        if block.level and len(block.text) <= _HEADING_CHARACTERS:
            yield headings, body
            headings, body = [*(above for above in headings if above.level < block.level), block], []
            if following and not 0 < following.level <= block.level:
                continue  # a heading with nothing under it is all that its section says
        body.append((number, block))
    yield headings, body


def _sentences(text: str, blocks: list[tuple[int, Block]]) -> Iterator[_Placed]:
    """A sentence is tied to the one before it where either would mislead, or say nothing, alone."""
    end, before = 0, None
    for in_list, group in groupby(blocks, key=lambda pair: pair[1].depth > 0):
        run = list(group)
        is_whole = in_list and (
            any(block.kind == "step" for _, block in run)
            or sum(word_count(block.text) for _, block in run) <= _SHORT_LIST
        )
        for paragraph, block in run:
            is_introduced = bool(before) and _introduces(before, block)
            opens_tied = is_introduced or (is_whole and block is not run[0][1])
            for number, (first, last) in enumerate(_spans(block)):
                start, gap = block.start + first, text[end : block.start + first][-_GAP_CHARACTERS:]
                is_near = before and start - end <= _GAP_CHARACTERS
                is_tied = (is_whole or block.kind in ("row", "code")) if number else opens_tied
                written, end = text[start : block.start + last], block.start + last
                gap = gap if is_near or number else "\n\n"
                yield Sentence(written, gap, block.kind, is_tied, paragraph, number, start, block.page), block
                before = block


def _introduces(before: Block | None, block: Block) -> bool:
    assert before
    leads_on = (
        before.introduces
        or (before.kind == "paragraph" and _LABEL.fullmatch(before.text) is not None)
        or before.text.endswith((":", "?"))
        or (block.kind, before.kind) == ("code", "paragraph")
    )
    return (leads_on and before.kind != "code") or (block.kind == "step" and not before.depth)


def _spans(block: Block) -> Iterator[Span]:
    if block.kind == "code":
        yield from _bounded(block.text, (0, len(block.text)), _CODE_LINE)
        return
    skipped = len(block.marker)  # or "a." would be a sentence
    for number, (start, end) in enumerate(sentence_spans(block.text[skipped:])):
        yield from _bounded(block.text, (start + skipped if number else 0, end + skipped), _PIECE)


def _bounded(text: str, span: Span, pieces: re.Pattern[str]) -> Iterator[Span]:
    start, end, words = span[0], span[0], 0
    for piece in pieces.finditer(text, *span):
        more = len(piece[0].split())
        if words and (words + more > _SENTENCE_WORDS or piece.end() - start > _SENTENCE_CHARACTERS):
            yield start, end
            words = 0
        start, end, words = start if words else piece.start(), piece.end(), words + more
    if words:
        yield start, end


def _cut(placed: list[_Placed]) -> Iterator[list[_Placed]]:
    """Into passages of about equal length, between paragraphs where that can be done."""
    lengths = [word_count(sentence.text) for sentence, _ in placed]
    # From each sentence: the words to the end of what is tied to it, and to the end of its paragraph.
    tied, paragraph = lengths.copy(), lengths.copy()
    for position in reversed(range(len(placed) - 1)):
        following, _ = placed[position + 1]
        tied[position] += tied[position + 1] * following.is_tied
        paragraph[position] += paragraph[position + 1] * bool(following.number or following.is_tied)
    left, start, words = sum(lengths), 0, 0
    for position, (sentence, _) in enumerate(placed):
        share = (words + left) / ceil((words + left) / PASSAGE_WORDS)
        if sentence.is_tied:
            is_end = words + lengths[position] > MOST_WORDS or (
                words + tied[position] > MOST_WORDS
                and words >= share
                and not sentence.number
                and sentence.kind != "code"
            )
        else:
            is_full = words + paragraph[position] > PASSAGE_WORDS or words >= share
            is_end = words + tied[position] > PASSAGE_WORDS or (
                not sentence.number and words >= share / 2 and is_full
            )
        if words and is_end:
            yield placed[start:position]
            start, words = position, 0
        words, left = words + lengths[position], left - lengths[position]
    if words:
        yield placed[start:]


def _hyperlinks(placed: list[_Placed]) -> Iterator[Hyperlink]:
    for position, (sentence, block) in enumerate(placed):
        text = sentence.plain if block.links else ""
        for link in dict.fromkeys(block.links[:_MOST_MARKED]):
            if link.words and "://" not in link.href and _holds(text, link.words):
                yield Hyperlink(position, link.words, link.href)


def _holds(text: str, words: str) -> bool:
    return words in text and f" {key(words)} " in f" {key(text)} "


def _names(sentence: Sentence, block: Block) -> list[str]:
    """Capitalised phrases, identifiers, compounds, and what the author set as code."""
    if block.kind == "code":
        return []
    text = sentence.plain[len(block.marker) * (not sentence.number) :]
    found = [literal for literal in dict.fromkeys(block.literals[:_MOST_MARKED]) if _holds(text, literal)]
    found += [term for term in _TERM.findall(text) if _TECHNICAL.search(term)]
    for phrase in CAPITALISED.finditer(text):
        first, _, rest = phrase[0].partition(" ")
        if rest or phrase.start() > 1:  # a sentence's first word has its capital anyway
            found.append(rest if first.lower() in stopwords() else phrase[0])
    return [name for name in dict.fromkeys(found) if len(name) > 2 and name.lower() not in stopwords()]
