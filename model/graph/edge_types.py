"""The table of edge types: how each is built from a shard row, and how it is explained to a user.

Node 0 is the question, and node n + 1 is sentence n. The paragraphs follow, and then the entities.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ...pipeline import shards
from ...pipeline.annotate.titles import mentions_title
from ...pipeline.row import Row
from ...pipeline.shards import NO_TOPIC

if TYPE_CHECKING:  # it imports gensim, which only explaining needs
    from ...pipeline.annotate.fitted import Fitted

_MAX_LISTED = 4  # words or mentions that the reason for an edge lists
_MAX_BRIDGED = 32  # paragraphs that one entity may join


@dataclass(frozen=True)
class EdgeType:
    columns: tuple[str, ...]  # the shard columns that `build` reads
    # Takes a row and the number of its sentences that are read. Returns undirected edges, as pairs of nodes.
    build: Callable[[Row, int], ArrayLike]
    reason: Callable[[Row, int, int, "Fitted"], str]  # tells a user why two nodes are joined
    is_relation: bool = False  # it joins only the question and sentences, so --relations may name it
    # For a relation, gives each edge's strength from 0 to 1, as [node, node]. Without it, Â is the strength.
    strengths: Callable[[Row, int], np.ndarray] | None = None


def node_text(row: Row, node: int) -> str:
    return [row["question"], *row["sentences"], *row["plain_titles"], *row["entities"]][node]


def _most_similar(row: Row, sentences: int) -> ArrayLike:
    """Eq. 10: each sentence is joined to the question, and to its most similar sentence."""
    pairs = [(0, node) for node in range(1, sentences + 1)]
    for node, neighbours in enumerate(row["neighbours"][:sentences], start=1):
        nearest = next((other for other in neighbours if other < sentences), None)
        if nearest is not None:
            pairs.append((node, 1 + nearest))
    return pairs


def _cosines(row: Row, sentences: int) -> np.ndarray:
    cosines = np.zeros((sentences + 1, sentences + 1), np.float32)
    cosines[0, 1:] = row["relevance"][:sentences]
    for one in range(sentences):
        for other, cosine in zip(row["neighbours"][one], row["similarities"][one], strict=True):
            if other < sentences:
                cosines[one + 1, other + 1] = cosine
    return np.maximum(cosines, cosines.T)


def _shared_words(row: Row, one: int, other: int, fitted: "Fitted") -> str:
    ones, others = (fitted.content_words(row["tokens"][node]) for node in (one, other))
    shared = ", ".join([word for word in ones if word in others][:_MAX_LISTED])
    if 0 in (one, other):
        return "the question is joined to every sentence" + (f"; shared words: {shared}" if shared else "")
    return f"shared words: {shared}"


def _same_topic(row: Row, sentences: int) -> ArrayLike:
    """Eq. 11: nodes with the same LDA topic are joined."""
    topics = np.array(row["topics"][: sentences + 1])
    return np.argwhere(np.triu((topics[:, None] == topics) & (topics != NO_TOPIC), 1))


def _topic_words(row: Row, one: int, other: int, fitted: "Fitted") -> str:
    topic = row["topics"][one]
    of_topic = fitted.lda_for(row["sentences"])[topic]

    def heaviest(node: int) -> str:
        known = [word for word in fitted.content_words(row["tokens"][node]) if word in fitted.word_ids]
        weights = {word: of_topic[fitted.word_ids[word]] for word in known}
        return ", ".join(
            sorted(filter(weights.get, known), key=lambda word: -weights[word])[: _MAX_LISTED // 2]
        )

    return f"words of topic {topic}: {heaviest(one)} ↔ {heaviest(other)}"


def _same_cluster(row: Row, sentences: int) -> ArrayLike:
    """Eq. 12: nodes that share a coreference cluster are joined."""
    return np.argwhere(np.triu(_shared_clusters(row, sentences), 1))


def _shared_clusters(row: Row, sentences: int) -> np.ndarray:
    """The strength of coreference between nodes, [node, node]. A cluster counts for less the larger it is."""
    members = np.zeros((len(row["clusters"]), sentences + 1), np.float32)
    for is_member, cluster in zip(members, row["clusters"], strict=True):
        is_member[[mention["node"] for mention in cluster if mention["node"] <= sentences]] = 1
    return members.T @ (members / (members.sum(axis=1, keepdims=True) - 1).clip(min=1))


def _mentions(row: Row, one: int, other: int, fitted: "Fitted") -> str:
    things = []
    for cluster in row["clusters"]:
        firsts = {mention["node"]: slice(mention["start"], mention["end"]) for mention in reversed(cluster)}
        if one in firsts and other in firsts:
            here, there = (node_text(row, node)[firsts[node]] for node in (one, other))
            things.append(f"“{here}”" if here.lower() == there.lower() else f"“{here}” ↔ “{there}”")
    return "both mention " + ", ".join(list(dict.fromkeys(things))[:_MAX_LISTED])


def _entity_bridges(row: Row, sentences: int) -> ArrayLike:
    """Joins each entity node, which belongs to one paragraph, to other paragraphs' sentences that name it."""
    first = 1 + len(row["sentences"]) + len(row["plain_titles"])
    edge_type = shards.EDGE_TYPES.index("sentence-entity")
    namesakes = defaultdict(list)
    for node, name in enumerate(row["entities"], start=first):
        namesakes[name].append(node)
    return [
        (sentence, other)
        for sentence, entity in zip(
            row["edge_sources"][edge_type], row["edge_targets"][edge_type], strict=True
        )
        for other in namesakes[row["entities"][entity - first]][:_MAX_BRIDGED]
        if other != entity
    ]


def _title_links(row: Row, sentences: int) -> ArrayLike:
    """The question or a sentence is joined to the sentences of each paragraph whose title it mentions."""
    edge_type, first = shards.EDGE_TYPES.index("hyperlink"), 1 + len(row["paragraphs"])
    mentions = np.zeros((first, len(row["plain_titles"])), bool)
    mentions[row["edge_sources"][edge_type], np.array(row["edge_targets"][edge_type], int) - first] = True
    mentions[0] = [mentions_title(row["question"], title) for title in row["plain_titles"]]
    return np.argwhere(mentions[: sentences + 1, row["paragraphs"][:sentences]]) + np.array([0, 1])


def _title(row: Row, one: int, other: int, fitted: "Fitted") -> str:
    one, other = sorted((one, other))
    title = row["plain_titles"][row["paragraphs"][other - 1]]
    if not mentions_title(node_text(row, one), title):
        title = row["plain_titles"][row["paragraphs"][one - 1]]
    return f"one mentions the other's title, “{title}”"


def _stored(name: str, reason: str) -> EdgeType:
    """An edge type that preprocessing stored in the shards. A {} in `reason` is the paragraph or entity."""
    edge_type = shards.EDGE_TYPES.index(name)
    return EdgeType(
        ("edge_sources", "edge_targets"),
        lambda row, sentences: np.transpose([row["edge_sources"][edge_type], row["edge_targets"][edge_type]]),
        lambda row, one, other, fitted: reason.format(node_text(row, max(one, other))),
    )


EDGE_TYPES = {
    # GMQS's relations
    "semantic": EdgeType(
        ("neighbours", "relevance", "similarities"),
        _most_similar,
        _shared_words,
        is_relation=True,
        strengths=_cosines,
    ),
    "topical": EdgeType(("topics",), _same_topic, _topic_words, is_relation=True),
    "coreference": EdgeType(
        ("clusters",), _same_cluster, _mentions, is_relation=True, strengths=_shared_clusters
    ),
    # HGN's hierarchy
    "question-paragraph": _stored("question-paragraph", "the question is joined to every paragraph"),
    "question-entity": _stored("question-entity", "the question names “{}”"),
    "paragraph-sentence": _stored("paragraph-sentence", "the sentence is in that paragraph"),
    "hyperlink": _stored("hyperlink", "the sentence mentions the title “{}”"),
    "sentence-entity": _stored("sentence-entity", "the sentence names “{}”"),
    "paragraph-paragraph": _stored("paragraph-paragraph", "paragraphs are joined to each other"),
    "sentence-sentence": _stored("sentence-sentence", "they are in one paragraph"),
    # In neither paper
    "entity-bridge": EdgeType(
        ("entities", "edge_sources", "edge_targets"),
        _entity_bridges,
        lambda row, one, other, fitted: f"two paragraphs name “{node_text(row, max(one, other))}”",
    ),
    "title": EdgeType(
        ("question", "paragraphs", "plain_titles", "edge_sources", "edge_targets"),
        _title_links,
        _title,
        is_relation=True,
    ),
}


def relation_names() -> list[str]:
    return [name for name, edge_type in EDGE_TYPES.items() if edge_type.is_relation]
