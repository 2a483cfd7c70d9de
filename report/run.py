"""Explains a trained run's answer: its evidence, and the paths through the graph that led to it."""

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

NO_PATH_NOTE = "Chosen on its own."
_QUOTES = {"``": "“", "''": "”"}  # NLTK's tokens for quotation marks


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
        """The path from the question to each evidence sentence, by the sentence's node.

        A comparison, which gives a `reason`, finds its facts by rule and so has no paths.
        """
        if "reason" in self.prediction:
            return {node: [] for node in self.evidence}
        if self.trace.rescore is None:
            return self.trace.strongest_paths(self.evidence)
        return {node: path for node, (path, _) in self._tested_paths.items()}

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
        """Say what the node scores when its path is cut. This is "" if the model cannot rescore."""
        if self.trace.rescore is None:
            return ""
        path, drop = self._tested_paths[node]
        if not path:
            return NO_PATH_NOTE
        return f"Without this path it scores {self.trace.scores[node - 1] - drop:.2f}."

    def excerpts(self) -> list[Excerpt]:
        """The evidence in each paragraph of an HGN run's chain, with the answer highlighted."""
        evidence, answer = self.prediction["evidence"], self.prediction["answer"]
        answer_fact = None
        if answer and "reason" not in self.prediction and self.prediction.get("form") != "quote":
            answer_fact = next((fact for fact in evidence if answer in fact["text"]), None)
        excerpts = []
        for number, hop in enumerate(self.prediction.get("chain", ()), start=1):
            sentences = []
            for fact in evidence:
                if fact["paragraph"] == hop["paragraph"]:
                    pieces = marked(fact["text"], [(answer, "answer")] if fact is answer_fact else [])
                    sentences.append(ShownParagraph("paragraph", indent="", is_tight=True, pieces=pieces))
            location = self.row["plain_titles"][hop["paragraph"]] or f"paragraph {hop['paragraph'] + 1}"
            excerpts.append(Excerpt(number, location, href="", via="", paragraphs=sentences))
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
            if effect := self.without_path(node):
                lines.append(f"        {effect}")
        if nodes := [origin.node for origin in self.trace.origins]:
            from_question = nodes.count(0)
            from_document = len(nodes) - from_question - nodes.count(None)  # None is the vocabulary
            lines.append(
                f"\nOf its {len(nodes)} tokens, {from_document} were copied from the document "
                f"and {from_question} from the question."
            )
        return "\n".join(lines)

    def origins(self) -> list[Origin]:
        return [origin._replace(word=_QUOTES.get(origin.word, origin.word)) for origin in self.trace.origins]

    def paragraphs(self) -> list[tuple[int, list[int]]]:
        """Each paragraph's index, with the nodes of its sentences."""
        paragraph_of = self.row["paragraphs"]
        groups = groupby(range(1, len(paragraph_of) + 1), key=lambda node: paragraph_of[node - 1])
        return [(paragraph, list(nodes)) for paragraph, nodes in groups]

    @cached_property
    def scores(self) -> dict[int, float]:
        """The score of each sentence that the run read, by its node."""
        return dict(enumerate(self.trace.scores.tolist(), start=1))

    @cached_property
    def drawing(self) -> Drawing:
        return draw(self.row, self.trace, self.paths)

    @cached_property
    def graph(self) -> DocumentGraph | None:
        """All the edges that a GMQS run read, whether or not they affected a score."""
        trace, known = self.trace, relation_names()
        ends = np.column_stack([trace.sources, trace.targets])
        read = [name for name in dict.fromkeys(trace.relations.tolist()) if name in known]
        pairs = {name: ends[trace.relations == name].tolist() for name in read}
        return DocumentGraph(self.row, self.fitted, pairs, self.evidence) if pairs else None

    @cached_property
    def _tested_paths(self) -> dict[int, tuple[list[Move], float]]:
        """For each evidence node, a path whose removal lowers its score, and by how much. It may be empty."""
        return {node: self.trace.needed_path(node) for node in self.evidence}
