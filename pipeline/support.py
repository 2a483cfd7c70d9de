"""Supporting facts as sentence indexes, and the names of the labels that cannot be used."""

from .example import Document
from .shards import YES_NO, Row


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
        "label_faults": sorted(faults),
    }
