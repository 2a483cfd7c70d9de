"""What a network did on one example: its sentence scores, its attention at each hop, and what it copied.

Node 0 is the question, and node n + 1 is sentence n. Shapes: h hop, e edge, s sentence, n node.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

MIN_SCORE_DROP = 0.005  # a smaller drop would not show, since scores are printed to two decimal places


class Origin(NamedTuple):
    """Where the largest part of a generated word's probability came from."""

    word: str
    node: int | None  # the node that it was copied from, or None for the vocabulary
    share: float  # of the word's probability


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
    weights: list[np.ndarray]  # [h][e], the weight of each edge's message at each hop
    origins: list[Origin] = field(default_factory=list)
    score_meaning: str = ""  # what the scores mean, in words for the user
    rescore: Callable[[np.ndarray], np.ndarray] | None = (
        None  # from a mask [e] of edges to cut, to new scores
    )

    @property
    def nodes(self) -> int:
        return self.targets.max(initial=len(self.scores)) + 1

    def needed_path(self, end: int) -> tuple[list[Move], float]:
        """Finds a path that the score of the sentence at node `end` depends on.

        Returns the path and how far the score drops when its edges are cut, or ([], 0) if none matters.
        Attention alone does not show that a path matters. So for each relation, the strongest path that
        arrives by it is cut, and the one with the largest drop is kept.
        """
        assert self.rescore is not None
        arrives = (self.targets == end) & (self.sources != end)
        best_path: list[Move] = []
        best_drop = 0.0
        for relation in dict.fromkeys(self.relations[arrives].tolist()):
            path = self.strongest_paths([end], ~arrives | (self.relations == relation))[end]
            if not path:
                continue
            drop = float(self.scores[end - 1] - self.rescore(self.edges_of(path))[end - 1])
            if drop >= max(MIN_SCORE_DROP, best_drop):
                best_path, best_drop = path, drop
        return best_path, best_drop

    def edges_of(self, path: list[Move]) -> np.ndarray:
        """A mask [e] of the edges on `path`, in both directions. Self-loops are left out."""
        is_on = np.zeros(len(self.sources), bool)
        for relation, source, target, _ in path:
            if source == target:
                continue
            for one, other in ((source, target), (target, source)):
                is_on |= (self.sources == one) & (self.targets == other) & (self.relations == relation)
        return is_on

    def strongest_paths(self, ends: Iterable[int], usable: np.ndarray | bool = True) -> dict[int, list[Move]]:
        """For each end, the walk from the question with the largest product of attention shares, or [].

        This is the Viterbi algorithm over the hops. `usable` is a mask [e] of the edges that a walk may take.
        """
        best = np.zeros(self.nodes)  # [n], the product of the best walk to each node so far
        best[0] = 1
        hops = []
        for weights in self.weights:
            shares = weights / np.maximum(np.bincount(self.targets, weights), 1e-30)[self.targets]
            products = best[self.sources] * shares * usable
            # The best edge into each node, [n]. Every node has one, since it has a self-loop.
            order = np.lexsort((-products, self.targets))
            arrivals = order[self.targets[order].searchsorted(np.arange(len(best)))]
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
    """Yields a list, to which each of the `hops` adds its edge weights whenever it runs inside the block."""
    weights: list[np.ndarray] = []

    def record(hop: Any, inputs: tuple) -> None:
        weights.append(hop.edge_weights(*inputs).cpu().numpy())

    with ExitStack() as hooks:
        for hop in hops:
            hooks.enter_context(hop.register_forward_pre_hook(record))
        yield weights
