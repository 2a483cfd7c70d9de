"""A document's whole graph for a person: every relation's edges, with their reasons, and a ring of each."""

import cmath
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..model.graph.edge_types import EDGE_TYPES
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.row import Row
from .graph import node_name

MOST_LISTED = 2_000  # edges of one relation
MOST_DRAWN = 48  # sentences; more would overlap on the ring
_RADIUS, _CLEARANCE = 185, 45
_INWARDS = 0.8  # of the distance from the centre to a chord's middle, where its curve passes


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
    pairs: dict[str, list[list[int]]]  # of nodes, by relation
    marked: Collection[int]  # nodes that stand out, such as the evidence

    @cached_property
    def relations(self) -> list[Relation]:
        return [self._relation(name, pairs) for name, pairs in self.pairs.items()]

    @cached_property
    def places(self) -> dict[int, complex]:
        """The question is at the centre. Of a long document, the marked sentences come before the others."""
        sentences = range(1, len(self.row["sentences"]) + 1)
        drawn = sorted(sorted(sentences, key=lambda node: node not in self.marked)[:MOST_DRAWN])
        turns = {node: place / len(drawn) - 0.25 for place, node in enumerate(drawn)}
        return {0: 0j} | {node: cmath.rect(_RADIUS, 2 * cmath.pi * turn) for node, turn in turns.items()}

    def curves(self, relation: Relation) -> list[tuple[str, ReasonedEdge]]:
        """An SVG path for each edge between nodes that are drawn."""
        curves = []
        for edge in relation.edges:
            if edge.one in self.places and edge.other in self.places:
                start, end = self.places[edge.one], self.places[edge.other]
                bend = _bend(start, end) if edge.one else end / 2
                points = (part for point in (start, bend, end) for part in (point.real, point.imag))
                curves.append(("M{:.0f} {:.0f}Q{:.0f} {:.0f} {:.0f} {:.0f}".format(*points), edge))
        return curves

    def lines(self) -> list[str]:
        lines = []
        for name, count, edges in self.relations:
            lines += ["", f"{name.capitalize()}: {count:,} edge{'s' * (count != 1)}"]
            width = min(24, max((len(edge.ends) for edge in edges), default=0))
            lines += [f"  {edge.ends:{width}}  {edge.reason}" for edge in edges]
            lines += [f"  and {count - len(edges):,} more"] * (count > len(edges))
        return lines

    def _relation(self, name: str, pairs: list[list[int]]) -> Relation:
        distinct = {(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}
        # Those that are drawn first, so that the limit never leaves a gap in the drawing.
        listed = sorted(distinct, key=lambda pair: (not self.places.keys() >= set(pair), pair))[:MOST_LISTED]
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


def _bend(start: complex, end: complex) -> complex:
    """A curve's control point. Between sentences it keeps clear of the centre, or it would seem to join Q."""
    middle = (start + end) / 2
    outwards = cmath.phase(middle if abs(middle) > 1 else start * 1j)
    return 2 * cmath.rect(max(_CLEARANCE, _INWARDS * abs(middle)), outwards) - middle
