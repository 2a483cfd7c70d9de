"""An example's graph, laid out in rings: the question, then paragraphs, sentences and entities."""

import cmath
from typing import NamedTuple

import numpy as np

from ..model.graph.edge_types import node_text
from ..model.graph.edges import SELF_LOOP
from ..model.trace import Move, Trace
from ..pipeline.shards import Row
from .reasons import first_nodes, node_name

MOST_SENTENCES = 60  # more cannot be told apart, so the best-scored are drawn, with the paths
_PARAGRAPH_RING, _SENTENCE_RING, _ENTITY_RING = 180, 270, 325
_ENTITY_GAP = 0.04  # radians between the entities of one sentence
_BEND = 0.55  # of a chord's midpoint, towards the centre


class Node(NamedTuple):
    kind: str
    label: str
    description: str
    place: complex
    score: float


class Line(NamedTuple):
    relation: str
    start: complex
    bend: complex
    end: complex
    is_on_path: bool


class Drawing(NamedTuple):
    nodes: dict[int, Node]
    lines: list[Line]
    relations: list[str]


def draw(row: Row, trace: Trace, paths: dict[int, list[Move]]) -> Drawing:
    moves = [move for path in paths.values() for move in path]
    walked = {(move.relation, *sorted((move.source, move.target))) for move in moves}
    nodes = _nodes(row, trace, {*paths, *(move.source for move in moves)})
    drawn = np.isin(trace.sources, list(nodes)) & np.isin(trace.targets, list(nodes))
    drawn &= trace.sources < trace.targets
    relations = [name for name in dict.fromkeys(trace.relations.tolist()) if name != SELF_LOOP]
    lines = []
    for edge in zip(
        *(own[drawn].tolist() for own in (trace.relations, trace.sources, trace.targets)), strict=True
    ):
        relation, start, end = edge[0], nodes[edge[1]].place, nodes[edge[2]].place
        # Each relation bends differently, so two edges between the same nodes both show.
        sideways = 0.04j * (end - start) * (relations.index(relation) % 3)
        bend = (start + end) / 2 * (_BEND if nodes[edge[1]].kind == nodes[edge[2]].kind else 1) + sideways
        lines.append(Line(relation, start, bend, end, edge in walked))
    return Drawing(nodes, sorted(lines, key=lambda line: line.is_on_path), relations)


def _nodes(row: Row, trace: Trace, on_paths: set[int]) -> dict[int, Node]:
    first_paragraph, first_entity = first_nodes(row)
    best = 1 + np.argsort(-trace.scores, kind="stable")[:MOST_SENTENCES]
    sentences = sorted({*best.tolist(), *(node for node in on_paths if 0 < node < first_paragraph)})
    angles = {node: 2 * cmath.pi * (at / len(sentences) - 0.25) for at, node in enumerate(sentences)}
    nodes = {0: Node("question", "Q", row["question"], 0j, 0)}

    def add(node: int, kind: str, label: str, radius: float, angle: float, score: float = 0) -> None:
        description = node_text(row, node) if kind == "sentence" else node_name(row, node)
        nodes[node] = Node(kind, label, description, cmath.rect(radius, angle), score)

    for node, angle in angles.items():
        add(node, "sentence", str(node), _SENTENCE_RING, angle, float(trace.scores[node - 1]))
    for node in range(first_paragraph, min(first_entity, trace.nodes)):  # only HGN's graph has any
        own = [angle for s, angle in angles.items() if row["paragraphs"][s - 1] == node - first_paragraph]
        if own or node in on_paths:
            add(
                node,
                "paragraph",
                f"P{node - first_paragraph + 1}",
                _PARAGRAPH_RING,
                float(np.mean(own or [0])),
            )
    for sentence in sorted(on_paths.intersection(sentences)):  # all entities would hide the rest
        named = trace.targets[(trace.sources == sentence) & (trace.targets >= first_entity)].tolist()
        for at, node in enumerate(named):
            add(
                node, "entity", "", _ENTITY_RING, angles[sentence] + _ENTITY_GAP * (at - (len(named) - 1) / 2)
            )
    return nodes
