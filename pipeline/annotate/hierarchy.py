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
from .titles import contains_phrase, short_title

MAX_DISTANCE = 32  # paragraphs, or sentences of one paragraph, further apart than this are not joined

_ARTICLE_OR_POSSESSIVE = re.compile(r"^the |['’]s$")  # spaCy counts these as part of an entity


def build_hierarchy(document: Document, names: Iterable[Mention]) -> Row:
    """The row's columns for plain titles, entities and edges.

    `names` are the named entities that spaCy found, or the capitalised phrases under `lexical` coreference.
    """
    titles = [normalise(html.unescape(title).replace("_", " ")) for title in document.titles]
    texts = [document.question, *document.sentences]
    paragraph_of = [-1, *document.paragraphs]  # per node; the question is in no paragraph
    first_paragraph = len(texts)
    first_entity = first_paragraph + len(titles)

    found = []  # the node and text of each entity mention in a sentence
    for node, start, end in names:
        text = _ARTICLE_OR_POSSESSIVE.sub("", texts[node][start:end])
        if node > 0 and has_word(text):
            found.append((node, text))

    # A mention of a title is an entity too, and links its sentence to the paragraphs with that title.
    links = []
    paragraphs_by_title: dict[str, list[int]] = {}  # several paragraphs may share a title
    for paragraph, title in enumerate(titles):
        paragraphs_by_title.setdefault(short_title(title), []).append(paragraph)
    for name, titled in paragraphs_by_title.items():
        for node in _nodes_mentioning(name, document.sentences):
            found.append((node, name))
            links += [
                (node, first_paragraph + paragraph)
                for paragraph in titled[:MAX_DISTANCE]
                if paragraph != paragraph_of[node]
            ]

    # The node of each (paragraph, text): the same name in two paragraphs is two entities.
    entities: dict[tuple[int, str], int] = {}
    mentions = []
    for node, text in sorted(set(found)):
        entity = entities.setdefault((paragraph_of[node], text), first_entity + len(entities))
        mentions.append((node, entity))
    question = document.question.lower()
    paragraphs = range(first_paragraph, first_entity)
    edges = {
        "question-paragraph": [(0, node) for node in paragraphs],
        "question-entity": [
            (0, node) for (_, text), node in entities.items() if contains_phrase(question, text.lower())
        ],
        "paragraph-sentence": [(first_paragraph + paragraph_of[node], node) for node in range(1, len(texts))],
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
    """The sentence nodes that contain `name`. Its first letter may be lower case: titles are capitalised."""
    if not has_word(name):
        return []
    lowered = name[0].lower() + name[1:]
    return [
        node
        for node, text in enumerate(sentences, start=1)
        if contains_phrase(text, name) or contains_phrase(text, lowered)
    ]


def _nearby_pairs(groups: list[int], first: int) -> Iterator[tuple[int, int]]:
    """Node pairs for items in the same group and within `MAX_DISTANCE`. Item 0 is node `first`."""
    for one, group in enumerate(groups):
        for other in range(one + 1, min(one + MAX_DISTANCE + 1, len(groups))):
            if groups[other] != group:
                break
            yield first + one, first + other
