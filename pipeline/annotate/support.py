"""Supporting facts as sentence indexes, and the names of the labels that cannot be used."""

import re

from ..example import Document
from ..row import Row
from ..shards import YES_NO
from .sentences import normalise


def support_labels(document: Document) -> Row:
    """The row's columns for supporting facts and the other multi-hop labels.

    `support` has the sentence indexes of the usable facts. `facts` keeps all of them as given, because the
    official scorer counts them all.
    """
    support, faults = set(), set(document.label_faults)
    for title, index in document.facts:
        if title not in document.titles:
            faults.add("title_not_in_context")
            continue
        paragraph = document.titles.index(title)
        if index < document.paragraphs.count(paragraph):
            support.add(document.paragraphs.index(paragraph) + index)
        else:
            faults.add("fact_past_paragraph")
    quoted = [_quoted_sentences(document, paragraph, quote) for paragraph, quote in document.quotes]
    if all(quoted):
        support.update(*quoted)
    else:  # use none of the quotes: an incomplete chain would teach the model to stop early
        faults.add("support_not_in_document")
    answer = " ".join(document.answer)
    supporting_text = " ".join(document.sentences[index] for index in sorted(support))
    if support and answer not in YES_NO and answer not in supporting_text:
        faults.add("answer_not_in_facts")
    return {
        "kind": document.kind,
        "facts": [{"title": title, "sentence": index} for title, index in document.facts],
        "support": sorted(support),
        "aliases": document.aliases,
        "answerable": document.answerable,
        "label_faults": sorted(faults),
    }


def _quoted_sentences(document: Document, paragraph: int | None, quote: str) -> list[int]:
    """The indexes of the sentences that the first match of `quote` overlaps.

    Case and punctuation are ignored. If `paragraph` is given, only that paragraph is searched.
    """
    words = [
        (index, word)
        for index, sentence in enumerate(document.sentences)
        if paragraph in (None, document.paragraphs[index])
        for word in _words(sentence)
    ]
    # The spaces at both ends make `find` match whole words.
    text = f" {' '.join(word for _, word in words)} "
    wanted = f" {' '.join(_words(quote))} "
    start = text.find(wanted)
    if start < 0 and paragraph is not None:  # MuSiQue's quotes are answers, which may be part of a word
        start = text.find(wanted.strip()) - 1
    if start < 0:
        return []
    first = text.count(" ", 0, start + 1) - 1  # the index of the first matched word
    return sorted({index for index, _ in words[first : first + len(wanted.split())]})


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", normalise(text).casefold())
