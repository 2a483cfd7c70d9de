"""What a trained run did with a document: its evidence, and the paths through the graph that led there."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..model.graph.edge_types import relation_names
from ..model.prediction import Prediction, evidence_indexes
from ..model.trace import Move, Origin, Trace
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.row import Row
from .document_graph import DocumentGraph
from .graph import Drawing, draw, edge_reason, node_name
from .hops import Excerpt, ShownParagraph, marked

ON_ITS_OWN = "Chosen on its own."
_QUOTES = {"``": "“", "''": "”"}  # as NLTK's tokens have them


class PathStep(NamedTuple):
    move: Move
    source: str
    target: str
    reason: str


@dataclass(frozen=True)
class RunReasoning:
    row: Row
    prediction: Prediction
    trace: Trace
    fitted: Fitted

    @cached_property
    def evidence(self) -> list[int]:
        """The node of each evidence sentence."""
        return [1 + index for index in evidence_indexes(self.row, self.prediction)]

    @cached_property
    def paths(self) -> dict[int, list[Move]]:
        """By the node of each evidence sentence. A comparison looks its facts up, and so has no paths."""
        if "reason" in self.prediction:
            return {node: [] for node in self.evidence}
        if self.trace.rescore is None:
            return self.trace.strongest_paths(self.evidence)
        return {node: path for node, (path, _) in self._needed_paths.items()}

    def steps(self, node: int) -> list[PathStep]:
        row = self.row
        return [
            PathStep(
                move,
                node_name(row, move.source),
                node_name(row, move.target),
                edge_reason(row, move, self.fitted),
            )
            for move in self.paths[node]
        ]

    def without_path(self, node: int) -> str:
        """What cutting the path does, for a model that can be asked."""
        if self.trace.rescore is None:
            return ""
        path, fall = self._needed_paths[node]
        return (
            f"Without this path it scores {self.trace.scores[node - 1] - fall:.2f}." if path else ON_ITS_OWN
        )

    def excerpts(self) -> list[Excerpt]:
        """The evidence in each paragraph of an HGN run's chain."""
        excerpts, evidence, answer = [], self.prediction["evidence"], self.prediction["answer"]
        is_read = answer and "reason" not in self.prediction and self.prediction.get("form") != "quote"
        source = next((fact for fact in evidence if is_read and answer in fact["text"]), None)
        for number, hop in enumerate(self.prediction.get("chain", ()), start=1):
            sentences = [
                ShownParagraph(
                    "paragraph", "", True, marked(fact["text"], [(answer, "answer")] * (fact is source))
                )
                for fact in evidence
                if fact["paragraph"] == hop["paragraph"]
            ]
            place = self.row["plain_titles"][hop["paragraph"]] or f"paragraph {hop['paragraph'] + 1}"
            excerpts.append(Excerpt(number, place, "", "", sentences))
        return excerpts

    def evidence_text(self) -> str:
        lines = ["Evidence"]
        for node in self.evidence:
            title = self.row["plain_titles"][self.row["paragraphs"][node - 1]]
            where = f"S{node}, {title}" if title else f"S{node}"
            lines.append(f"  {self.trace.scores[node - 1]:.2f}  [{where}] {self.row['sentences'][node - 1]}")
            lines += [
                f"        {step.source} → {step.target} ({step.move.relation}: {step.reason})"
                for step in self.steps(node)
                if step.move.source != step.move.target
            ]
            lines += [f"        {effect}"] if (effect := self.without_path(node)) else []
        if nodes := [origin.node for origin in self.trace.origins]:
            asked, copied = nodes.count(0), sum(map(bool, nodes))
            lines.append(
                f"\nOf its {len(nodes)} tokens, {copied} were copied from the document "
                f"and {asked} from the question."
            )
        return "\n".join(lines)

    def origins(self) -> list[Origin]:
        return [origin._replace(word=_QUOTES.get(origin.word, origin.word)) for origin in self.trace.origins]

    def paragraphs(self) -> list[tuple[int, list[int]]]:
        """Each with the nodes of its sentences."""
        owners = self.row["paragraphs"]
        groups = groupby(range(1, len(owners) + 1), key=lambda node: owners[node - 1])
        return [(paragraph, list(nodes)) for paragraph, nodes in groups]

    @cached_property
    def scores(self) -> dict[int, float]:
        """By the node of each sentence that was read."""
        return dict(enumerate(self.trace.scores.tolist(), start=1))

    @cached_property
    def drawing(self) -> Drawing:
        return draw(self.row, self.trace, self.paths)

    @cached_property
    def graph(self) -> DocumentGraph | None:
        """The relations that GMQS read, whether or not they made a difference."""
        trace, known = self.trace, relation_names()
        ends = np.column_stack([trace.sources, trace.targets])
        read = [name for name in dict.fromkeys(trace.relations.tolist()) if name in known]
        pairs = {name: ends[trace.relations == name].tolist() for name in read}
        return DocumentGraph(self.row, self.fitted, pairs, self.evidence) if pairs else None

    @cached_property
    def _needed_paths(self) -> dict[int, tuple[list[Move], float]]:
        return {node: self.trace.needed_path(node) for node in self.evidence}
