"""The hierarchical graph of HGN, section 3.1: its entity nodes and its seven types of edge.

Nodes are numbered in this order: the question, the sentences, the paragraphs, the entities.
"""

import html
import re
from collections.abc import Iterable, Iterator

from ..example import Document
from ..row import Row
from ..shards import EDGE_TYPES
from .coreference import Mention
from .sentences import has_word, normalise
from .titles import holds_phrase, short_title

REACH = 32  # paragraphs, or sentences of one paragraph, further apart than this are not joined

_AROUND_NAME = re.compile(r"^the |['’]s$")  # spaCy counts these as part of an entity


def build_hierarchy(document: Document, names: Iterable[Mention]) -> Row:
    """`names` are the named entities that the parser, or its lexical stand-in, found."""
    titles = [normalise(html.unescape(title).replace("_", " ")) for title in document.titles]
    texts = [document.question, *document.sentences]
    owners = [-1, *document.paragraphs]  # per node
    first_paragraph = len(texts)
    first_entity = first_paragraph + len(titles)

    found = [(node, _AROUND_NAME.sub("", texts[node][start:end])) for node, start, end in names if node]
    found = [(node, text) for node, text in found if has_word(text)]
    links = []
    by_name: dict[str, list[int]] = {}  # all the paragraphs of a user's file have its title
    for paragraph, title in enumerate(titles):
        by_name.setdefault(short_title(title), []).append(paragraph)
    for name, named in by_name.items():
        for node in _nodes_mentioning(name, document.sentences):
            found.append((node, name))
            links += [
                (node, first_paragraph + paragraph)
                for paragraph in named[:REACH]
                if paragraph != owners[node]
            ]

    entities: dict[tuple[int, str], int] = {}  # an entity belongs to a paragraph, as its features do
    mentions = [
        (node, entities.setdefault((owners[node], text), first_entity + len(entities)))
        for node, text in sorted(set(found))
    ]
    question = document.question.lower()
    paragraphs = range(first_paragraph, first_entity)
    edges = {
        "question-paragraph": [(0, node) for node in paragraphs],
        "question-entity": [
            (0, node) for (_, text), node in entities.items() if holds_phrase(question, text.lower())
        ],
        "paragraph-sentence": [(first_paragraph + owners[node], node) for node in range(1, len(texts))],
        "hyperlink": sorted(links),
        "sentence-entity": mentions,
        "paragraph-paragraph": list(_nearby_pairs([0] * len(titles), first_paragraph)),
        "sentence-sentence": list(_nearby_pairs(document.paragraphs, 1)),
    }
    return {
        "plain_titles": titles,
        "entities": [text for _, text in entities],
        "entity_paragraphs": [paragraph for paragraph, _ in entities],
        "edge_sources": [[source for source, _ in edges[name]] for name in EDGE_TYPES],
        "edge_targets": [[target for _, target in edges[name]] for name in EDGE_TYPES],
    }


def _nodes_mentioning(name: str, sentences: list[str]) -> list[int]:
    """Wikipedia capitalises every title, so the first letter may be in either case."""
    if not has_word(name):
        return []
    lowered = name[0].lower() + name[1:]
    return [
        node
        for node, text in enumerate(sentences, start=1)
        if holds_phrase(text, name) or holds_phrase(text, lowered)
    ]


def _nearby_pairs(groups: list[int], first: int) -> Iterator[tuple[int, int]]:
    for one, group in enumerate(groups):
        for other in range(one + 1, min(one + REACH + 1, len(groups))):
            if groups[other] != group:
                break
            yield first + one, first + other
