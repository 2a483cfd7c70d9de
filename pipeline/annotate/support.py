"""Supporting facts as sentence indexes, and the names of the labels that cannot be used."""

import re

from ..example import Document
from ..row import Row
from ..shards import YES_NO
from .sentences import normalise


def support_labels(document: Document) -> Row:
    """`facts` stay as given, usable or not, because the official scorer counts them all."""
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
    quoted = [_touched(document, paragraph, quote) for paragraph, quote in document.quotes]
    if all(quoted):
        support.update(*quoted)
    else:  # the rest alone would teach a chain to stop early
        faults.add("support_not_in_document")
    answer = " ".join(document.answer)
    if (
        support
        and answer not in YES_NO
        and answer not in " ".join(document.sentences[i] for i in sorted(support))
    ):
        faults.add("answer_not_in_facts")
    return {
        "kind": document.kind,
        "facts": [{"title": title, "sentence": index} for title, index in document.facts],
        "support": sorted(support),
        "aliases": document.aliases,
        "answerable": document.answerable,
        "label_faults": sorted(faults),
    }


def _touched(document: Document, paragraph: int | None, quote: str) -> list[int]:
    """The sentences where `quote` first stands as whole words, whatever the case and the punctuation."""
    words = [
        (index, word)
        for index, sentence in enumerate(document.sentences)
        if paragraph in (None, document.paragraphs[index])
        for word in _words(sentence)
    ]
    text, wanted = (f" {' '.join(run)} " for run in ([word for _, word in words], _words(quote)))
    if (start := text.find(wanted)) < 0 and paragraph is not None:  # only part of a word is the answer
        start = text.find(wanted.strip()) - 1
    if start < 0:
        return []
    first = text.count(" ", 0, start + 1) - 1
    return sorted({index for index, _ in words[first : first + len(wanted.split())]})


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", normalise(text).casefold())
