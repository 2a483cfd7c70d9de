"""Nodes and edges in words: what a node is, and what made the pipeline join two of them."""

from ..model.trace import Move
from ..pipeline.fitted import Fitted
from ..pipeline.shards import Row
from ..pipeline.text import is_content

_LISTED = 4  # words or mentions
_BY_STRUCTURE = {
    "question-paragraph": "the question is joined to every paragraph",
    "paragraph-sentence": "the sentence is in that paragraph",
    "paragraph-paragraph": "paragraphs are joined to each other",
    "sentence-sentence": "they are in one paragraph",
}
_BY_NAME = {
    "question-entity": "the question names",
    "sentence-entity": "the sentence names",
    "hyperlink": "the sentence mentions the title",
}


def first_nodes(row: Row) -> tuple[int, int]:
    """The numbers of the first paragraph node and the first entity node."""
    return 1 + len(row["sentences"]), 1 + len(row["sentences"]) + len(row["titles"])


def node_text(row: Row, node: int) -> str:
    return [row["question"], *row["sentences"], *row["plain_titles"], *row["entities"]][node]


def node_name(row: Row, node: int) -> str:
    first_paragraph, first_entity = first_nodes(row)
    if node < first_paragraph:
        return f"S{node}" if node else "the question"
    if node < first_entity:
        return f"P{node - first_paragraph + 1}" + (f" “{title}”" if (title := node_text(row, node)) else "")
    return f"the entity “{node_text(row, node)}”"


def edge_reason(row: Row, move: Move, fitted: Fitted) -> str:
    one, other = move.source, move.target
    if one == other:
        return "it attends to itself"
    if move.relation == "semantic":
        return _shared_words(row, one, other)
    if move.relation == "topical":
        return _topic_words(row, one, other, fitted)
    if move.relation == "coreference":
        return _mentions(row, one, other)
    if move.relation in _BY_NAME:  # a paragraph or an entity has the higher number
        return f"{_BY_NAME[move.relation]} “{node_text(row, max(one, other))}”"
    return _BY_STRUCTURE[move.relation]


def _content_words(row: Row, node: int) -> list[str]:
    return list(dict.fromkeys(filter(is_content, map(str.lower, row["tokens"][node]))))


def _shared_words(row: Row, one: int, other: int) -> str:
    others = _content_words(row, other)
    shared = ", ".join([word for word in _content_words(row, one) if word in others][:_LISTED])
    if 0 in (one, other):
        return "the question is joined to every sentence" + (f"; shared words: {shared}" if shared else "")
    return f"shared words: {shared}"


def _topic_words(row: Row, one: int, other: int, fitted: Fitted) -> str:
    topic = row["topics"][one]

    def heaviest(node: int) -> str:
        known = [word for word in _content_words(row, node) if word in fitted.word_ids]
        weights = {word: fitted.lda[topic, fitted.word_ids[word]] for word in known}
        return ", ".join(sorted(filter(weights.get, known), key=lambda word: -weights[word])[: _LISTED // 2])

    return f"words of topic {topic}: {heaviest(one)} ↔ {heaviest(other)}"


def _mentions(row: Row, one: int, other: int) -> str:
    pairs = []
    for cluster in row["clusters"]:
        by_node = {mention["node"]: slice(mention["start"], mention["end"]) for mention in cluster}
        if one in by_node and other in by_node:
            pairs.append(" ↔ ".join(f"“{node_text(row, node)[by_node[node]]}”" for node in (one, other)))
    return "mentions of one thing: " + ", ".join(pairs[:_LISTED])
