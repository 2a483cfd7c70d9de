"""Describes a run's nodes and edges in words, and lays out a drawing of the paths through its graph.

Node 0 is the question. The sentences follow, then the paragraphs, then the entities. Points are complex
numbers, x + yj.
"""

import cmath
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..model.graph.edge_types import EDGE_TYPES, node_text
from ..model.trace import Move, Trace
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.row import Row

BEST_SENTENCES = 12  # this many top-scoring sentences are drawn, even if no drawn edge touches them
RIVALS = 2  # how many competing edges are drawn beside each edge of a path
_PARAGRAPH_RING, _SENTENCE_RING, _ENTITY_RING = 180, 270, 325  # radii, in SVG units
_ENTITY_GAP = 0.04  # radians between the entities of one sentence
_BEND = 0.55  # scales an edge's midpoint, so that edges within one ring curve towards the centre

Edge = tuple[str, int, int]  # a relation and its two nodes, the lower first


class Node(NamedTuple):
    kind: str
    label: str
    description: str
    position: complex
    score: float


class DrawnEdge(NamedTuple):
    relation: str
    start: complex
    bend: complex  # the Bézier control point
    end: complex
    is_on_path: bool


class Drawing(NamedTuple):
    nodes: dict[int, Node]
    lines: list[DrawnEdge]
    relations: list[str]


def first_nodes(row: Row) -> tuple[int, int]:
    """The numbers of the first paragraph node and the first entity node."""
    return 1 + len(row["sentences"]), 1 + len(row["sentences"]) + len(row["titles"])


def node_name(row: Row, node: int) -> str:
    first_paragraph, first_entity = first_nodes(row)
    if node < first_paragraph:
        return f"S{node}" if node else "the question"
    if node < first_entity:
        return f"P{node - first_paragraph + 1}" + (f" “{title}”" if (title := node_text(row, node)) else "")
    return f"the entity “{node_text(row, node)}”"


def edge_reason(row: Row, move: Move, fitted: Fitted) -> str:
    if move.source == move.target:
        return "it attends to itself"
    return EDGE_TYPES[move.relation].reason(row, move.source, move.target, fitted)


def draw(row: Row, trace: Trace, paths: dict[int, list[Move]]) -> Drawing:
    """Lay out the paths and their rivals on rings around the question: paragraphs, sentences, entities."""
    moves = [move for path in paths.values() for move in path]
    walked = {_edge(move.relation, move.source, move.target) for move in moves}
    edges = walked | {edge for path in paths.values() for edge in _rivals(trace, path)}
    edges = {edge for edge in edges if edge[1] != edge[2]}
    nodes = _nodes(row, trace, {*paths, *(node for edge in edges for node in edge[1:])})
    used = {edge[0] for edge in edges}
    relations = [name for name in dict.fromkeys(trace.relations.tolist()) if name in used]
    lines = []
    for edge in sorted(edges):
        relation, start, end = edge[0], nodes[edge[1]].position, nodes[edge[2]].position
        # Each relation bends differently, so two edges between the same nodes both show.
        sideways = 0.04j * (end - start) * (relations.index(relation) % 3)
        bend = (start + end) / 2 * (_BEND if nodes[edge[1]].kind == nodes[edge[2]].kind else 1) + sideways
        lines.append(DrawnEdge(relation, start, bend, end, edge in walked))
    return Drawing(nodes, sorted(lines, key=lambda line: line.is_on_path), relations)


def _rivals(trace: Trace, path: list[Move]) -> Iterator[Edge]:
    """For each hop of a path, the other edges into the same node that got the most attention."""
    for move, weights in zip(path, trace.weights, strict=False):
        is_walked = (trace.sources == move.source) & (trace.relations == move.relation)
        others = np.flatnonzero((trace.targets == move.target) & (trace.sources != move.target) & ~is_walked)
        for edge in others[np.argsort(-weights[others], kind="stable")[:RIVALS]]:
            yield _edge(str(trace.relations[edge]), int(trace.sources[edge]), move.target)


def _edge(relation: str, source: int, target: int) -> Edge:
    return relation, min(source, target), max(source, target)


def _nodes(row: Row, trace: Trace, touched: set[int]) -> dict[int, Node]:
    """Position the question, the best-scored sentences, and the nodes that drawn edges have `touched`."""
    first_paragraph, first_entity = first_nodes(row)
    is_sentence = (trace.sources > 0) & (trace.sources < first_paragraph)
    anchors = {  # the sentence that an entity is drawn beside
        node: int(trace.sources[is_sentence & (trace.targets == node)].min(initial=len(trace.scores)))
        for node in sorted(touched)
        if node >= first_entity
    }
    best = 1 + np.argsort(-trace.scores, kind="stable")[:BEST_SENTENCES]
    sentences = sorted(
        {*best.tolist(), *anchors.values(), *(node for node in touched if 0 < node < first_paragraph)}
    )
    angles = {node: 2 * cmath.pi * (index / len(sentences) - 0.25) for index, node in enumerate(sentences)}
    nodes = {0: Node("question", "Q", row["question"], 0j, 0)}

    def add(node: int, kind: str, label: str, radius: float, angle: float, score: float = 0) -> None:
        description = node_text(row, node) if kind == "sentence" else node_name(row, node)
        nodes[node] = Node(kind, label, description, cmath.rect(radius, angle), score)

    for node, angle in angles.items():
        add(node, "sentence", str(node), _SENTENCE_RING, angle, float(trace.scores[node - 1]))
    for node in range(first_paragraph, min(first_entity, trace.nodes)):  # only HGN's graph has any
        if node in touched:
            paragraph = node - first_paragraph
            own_angles = [angles[s] for s in sentences if row["paragraphs"][s - 1] == paragraph]
            add(node, "paragraph", f"P{paragraph + 1}", _PARAGRAPH_RING, float(np.mean(own_angles or [0])))
    for sentence in set(anchors.values()):
        entities = [node for node, anchor in anchors.items() if anchor == sentence]
        for index, node in enumerate(entities):
            offset = _ENTITY_GAP * (index - (len(entities) - 1) / 2)
            add(node, "entity", "", _ENTITY_RING, angles[sentence] + offset)
    return nodes
