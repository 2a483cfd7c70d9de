"""Nodes and edges in words: what a node is, and what made the pipeline join two of them."""

from ..model.graph.edge_types import EDGE_TYPES, node_text
from ..model.trace import Move
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.row import Row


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
