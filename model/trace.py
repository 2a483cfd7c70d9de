"""What a network did on one example: its sentence scores, its attention at each hop, and what it copied.

Node 0 is the question, and node n + 1 is sentence n. Shapes: h hop, e edge, s sentence, n node.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

LEAST_FALL = 0.005  # of a score, which is shown to two places


class Origin(NamedTuple):
    """Where the largest part of a generated word's probability came from."""

    word: str
    node: int | None  # the node that it was copied from, or None for the vocabulary
    share: float


class Move(NamedTuple):
    """One hop of a path. Its source is its target when a node attends to itself."""

    relation: str
    source: int
    target: int
    share: float  # of the target's attention at that hop


@dataclass(frozen=True, kw_only=True)
class Trace:
    scores: np.ndarray  # [s], of the sentences that were read
    relations: np.ndarray  # [e], by name
    sources: np.ndarray  # [e]
    targets: np.ndarray  # [e]
    weights: list[np.ndarray]  # [h][e], of each edge's message
    origins: list[Origin] = field(default_factory=list)
    scores_mean: str = ""  # for a person
    rescore: Callable[[np.ndarray], np.ndarray] | None = None  # from the edges to cut, [e], to new scores

    @property
    def nodes(self) -> int:
        return self.targets.max(initial=len(self.scores)) + 1

    def needed_path(self, end: int) -> tuple[list[Move], float]:
        """A path whose edges, once cut, lower the score of the sentence `end`, and by how much. Or ([], 0).

        Attention alone does not show that. So the strongest path that arrives by each relation is tried.
        """
        assert self.rescore is not None
        arrives, best = (self.targets == end) & (self.sources != end), (list[Move](), 0.0)
        for relation in dict.fromkeys(self.relations[arrives].tolist()):
            path = self.strongest_paths([end], ~arrives | (self.relations == relation))[end]
            fall = float(self.scores[end - 1] - self.rescore(self.edges_of(path))[end - 1]) if path else 0
            if fall >= max(LEAST_FALL, best[1]):
                best = path, fall
        return best

    def edges_of(self, path: list[Move]) -> np.ndarray:
        """[e]: those between its nodes, both ways. Self-loops are left out."""
        is_on = np.zeros(len(self.sources), bool)
        for relation, source, target, _ in path:
            for one, other in {(source, target), (target, source)} - {(source, source)}:
                is_on |= (self.sources == one) & (self.targets == other) & (self.relations == relation)
        return is_on

    def strongest_paths(self, ends: Iterable[int], usable: np.ndarray | bool = True) -> dict[int, list[Move]]:
        """For each end, the walk from the question with the largest product of shares, or [] if none."""
        best = np.zeros(self.nodes)  # [n]; in a graph, every node has a self-loop, so each is a target
        best[0] = 1
        hops = []
        for weights in self.weights:
            shares = weights / np.maximum(np.bincount(self.targets, weights), 1e-30)[self.targets]
            products = best[self.sources] * shares * usable
            order = np.lexsort((-products, self.targets))
            arrivals = order[self.targets[order].searchsorted(np.arange(len(best)))]  # [n], the best edge in
            best = products[arrivals]
            hops.append((arrivals, shares))

        def walk(node: int) -> Iterator[Move]:
            for arrivals, shares in reversed(hops):
                edge = arrivals[node]
                yield Move(str(self.relations[edge]), int(self.sources[edge]), node, float(shares[edge]))
                node = int(self.sources[edge])

        return {end: list(walk(end))[::-1] if best[end] else [] for end in ends}


@contextmanager
def recording(hops: Iterable[Any]) -> Iterator[list[np.ndarray]]:
    """Gathers the edge weights of each graph layer that runs meanwhile."""
    weights: list[np.ndarray] = []

    def record(hop: Any, inputs: tuple) -> None:
        weights.append(hop.edge_weights(*inputs).cpu().numpy())

    with ExitStack() as hooks:
        for hop in hops:
            hooks.enter_context(hop.register_forward_pre_hook(record))
        yield weights
