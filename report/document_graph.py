"""A document's whole graph, for display: each relation's edges, the reason for each, and a drawing.

The drawing has the sentences on a ring around the question. Points are complex numbers, x + yj.
"""

import cmath
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..model.graph.edge_types import EDGE_TYPES
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.row import Row
from .graph import node_name

MOST_LISTED = 2_000  # the most edges listed for one relation
MOST_DRAWN = 48  # the most sentences drawn; more would overlap on the ring
_RADIUS = 185  # of the ring, in SVG units
_CLEARANCE = 45  # the closest that the middle of an edge between sentences comes to the centre
_INWARDS = 0.8  # an edge's middle is this far from the centre, relative to that of a straight line


class ReasonedEdge(NamedTuple):
    one: int
    other: int
    ends: str  # as in "S2 – S5"
    reason: str


class Relation(NamedTuple):
    name: str
    total: int
    edges: list[ReasonedEdge]  # the first `MOST_LISTED`


@dataclass(frozen=True)
class DocumentGraph:
    row: Row
    fitted: Fitted
    pairs: dict[str, list[list[int]]]  # each relation's edges, as pairs of nodes
    marked: Collection[int]  # nodes that stand out, such as the evidence

    @cached_property
    def relations(self) -> list[Relation]:
        return [self._relation(name, pairs) for name, pairs in self.pairs.items()]

    @cached_property
    def positions(self) -> dict[int, complex]:
        """Where each node is drawn. If not all the sentences fit, the marked ones are drawn first."""
        sentences = range(1, len(self.row["sentences"]) + 1)
        drawn = sorted(sorted(sentences, key=lambda node: node not in self.marked)[:MOST_DRAWN])
        turns = {node: index / len(drawn) - 0.25 for index, node in enumerate(drawn)}
        return {0: 0j} | {node: cmath.rect(_RADIUS, 2 * cmath.pi * turn) for node, turn in turns.items()}

    def curves(self, relation: Relation) -> list[tuple[str, ReasonedEdge]]:
        """An SVG path for each edge between nodes that are drawn."""
        curves = []
        for edge in relation.edges:
            if edge.one in self.positions and edge.other in self.positions:
                start, end = self.positions[edge.one], self.positions[edge.other]
                control = _control_point(start, end) if edge.one else end / 2  # Q's edges are straight
                points = (part for point in (start, control, end) for part in (point.real, point.imag))
                curves.append(("M{:.0f} {:.0f}Q{:.0f} {:.0f} {:.0f} {:.0f}".format(*points), edge))
        return curves

    def lines(self) -> list[str]:
        """The edges and their reasons, as lines for a terminal."""
        lines = []
        for name, count, edges in self.relations:
            lines += ["", f"{name.capitalize()}: {count:,} edge{'' if count == 1 else 's'}"]
            width = min(32, max((len(edge.ends) for edge in edges), default=0))
            lines += [f"  {edge.ends:{width}}  {edge.reason}" for edge in edges]
            if count > len(edges):
                lines.append(f"  and {count - len(edges):,} more")
        return lines

    def _relation(self, name: str, pairs: list[list[int]]) -> Relation:
        distinct = {(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}
        # Edges between drawn nodes sort first, so that the limit never drops an edge from the drawing.
        listed = sorted(distinct, key=lambda pair: (not self.positions.keys() >= set(pair), pair))[
            :MOST_LISTED
        ]
        edges = [
            ReasonedEdge(
                one,
                other,
                " – ".join(node_name(self.row, node) if node else "Q" for node in (one, other)),
                EDGE_TYPES[name].reason(self.row, one, other, self.fitted),
            )
            for one, other in sorted(listed)
        ]
        return Relation(name, len(distinct), edges)


def _control_point(start: complex, end: complex) -> complex:
    """The Bézier control point of an edge between two sentences.

    The curve keeps clear of the centre, where it would seem to touch the question.
    """
    middle = (start + end) / 2
    outwards = cmath.phase(middle if abs(middle) > 1 else start * 1j)
    return 2 * cmath.rect(max(_CLEARANCE, _INWARDS * abs(middle)), outwards) - middle
