"""The type of a shard's row. docs/shards.md explains each column.

It imports no third-party library, so any module can use it in annotations.
"""

from typing import TypedDict


class StoredMention(TypedDict):
    node: int
    start: int
    end: int


class StoredFact(TypedDict):
    title: str
    sentence: int


class Row(TypedDict, total=False):
    """One preprocessed example. Node 0 is the question, and node n + 1 is sentence n.

    Every key is optional, because a reader may ask for only some of the columns.
    """

    id: str
    question: str
    titles: list[str]  # per paragraph
    sentences: list[str]
    paragraphs: list[int]  # per sentence
    tokens: list[list[str]]  # per node
    word_ids: list[list[int]]  # per node
    relevance: list[float]  # per sentence
    neighbours: list[list[int]]  # per sentence
    similarities: list[list[float]]  # per sentence
    topics: list[int]  # per node
    clusters: list[list[StoredMention]]
    plain_titles: list[str]  # per paragraph
    entities: list[str]
    entity_paragraphs: list[int]  # per entity
    edge_sources: list[list[int]]  # per edge type
    edge_targets: list[list[int]]  # per edge type
    answer: list[str]
    answer_ids: list[int]
    oracles: list[list[int]]
    kind: str
    facts: list[StoredFact]
    support: list[int]
    label_faults: list[str]
    aliases: list[str]
    answerable: bool
    decision: str
