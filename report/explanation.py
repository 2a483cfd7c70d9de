"""An answer with its reasoning, as lines for a terminal and as a page."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from ..model.prediction import Prediction, evidence_indexes
from ..model.trace import Move, Trace
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.row import Row
from .drawing import draw
from .hops import Excerpt, ShownParagraph, hop_lines, marked
from .pages import DECLINED, Displayed, render
from .reasons import edge_reason, node_name

ON_ITS_OWN = "Chosen on its own."
_QUOTES = {"``": "“", "''": "”"}  # as NLTK's tokens have them


class PathStep(NamedTuple):
    number: int
    move: Move
    source: str
    target: str
    reason: str


@dataclass(frozen=True, repr=False)
class Explanation(Displayed):
    row: Row
    prediction: Prediction
    trace: Trace
    fitted: Fitted

    @cached_property
    def paths(self) -> dict[int, list[Move]]:
        """By the node of each evidence sentence. A comparison looks its facts up, and so has no paths."""
        if "reason" in self.prediction:
            return {node: [] for node in self._evidence}
        if self.trace.rescore is None:
            return self.trace.strongest_paths(self._evidence)
        return {node: path for node, (path, _) in self._needed_paths.items()}

    @property
    def remarks(self) -> list[str]:
        """The decision, or how a comparison was settled."""
        decision = self.prediction.get("decision")
        decided = decision and f"Decision: {decision}, from the wording of the question and the document."
        return list(filter(None, [decided, self.prediction.get("reason")]))

    @property
    def excerpts(self) -> list[Excerpt]:
        """The evidence in each paragraph of an HGN run's chain."""
        excerpts, evidence = [], self.prediction["evidence"]
        answer = self.prediction["answer"]
        is_read = answer and not self.prediction.keys() & {"reason", "form"}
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

    def text(self, width: int | None = None) -> str:
        lines = [line + "".join(f" [S{node}]" for node in cited) for line, cited in self._cited_lines()]
        if excerpts := self.excerpts:
            shown = [] if self.prediction.get("form") == "quote" else [*lines, ""]
            return "\n".join([*shown, *hop_lines(excerpts, width), *(f"\n{line}" for line in self.remarks)])
        lines += ["", *self.remarks, "Evidence"]
        for node in self.paths:
            title = self.row["plain_titles"][self.row["paragraphs"][node - 1]]
            where = f"S{node}, {title}" if title else f"S{node}"
            lines.append(f"  {self.trace.scores[node - 1]:.2f}  [{where}] {self.row['sentences'][node - 1]}")
            lines += [
                f"        {hop.source} → {hop.target} ({hop.move.relation}: {hop.reason})"
                for hop in self._hops(node)
                if hop.move.source != hop.move.target
            ]
            lines += [f"        {verdict}"] if (verdict := self._verdict(node)) else []
        if nodes := [origin.node for origin in self.trace.origins]:
            asked, copied = nodes.count(0), sum(map(bool, nodes))
            lines.append(
                f"\nOf its {len(nodes)} tokens, {copied} were copied from the document "
                f"and {asked} from the question."
            )
        return "\n".join(lines)

    def page(self) -> str:
        row, nodes = self.row, range(1, len(self.row["sentences"]) + 1)
        paragraphs = groupby(nodes, key=lambda node: row["paragraphs"][node - 1])
        return render(
            "explanation",
            row=row,
            prediction=self.prediction,
            lines=self._cited_lines(),
            remarks=self.remarks,
            excerpts=self.excerpts,
            scores=dict(enumerate(self.trace.scores.tolist(), start=1)),
            paragraphs=[(number, list(group)) for number, group in paragraphs],
            evidence={node: self._hops(node) for node in self.paths},
            verdicts={node: self._verdict(node) for node in self.paths},
            scores_mean=self.trace.scores_mean,
            origins=[o._replace(word=_QUOTES.get(o.word, o.word)) for o in self.trace.origins],
            has_paragraph_nodes=self.trace.nodes > len(nodes) + 1,
            drawing=draw(row, self.trace, self.paths),
        )

    @cached_property
    def _evidence(self) -> list[int]:
        return [1 + index for index in evidence_indexes(self.row, self.prediction)]

    @cached_property
    def _needed_paths(self) -> dict[int, tuple[list[Move], float]]:
        return {node: self.trace.needed_path(node) for node in self._evidence}

    def _cited_lines(self) -> list[tuple[str, list[int]]]:
        """The answer's sentences, each with the nodes that it cites."""
        lines = (self.prediction["answer"] or DECLINED).split("\n")
        if quoted := self.prediction.get("quoted"):
            lines = [
                f"“{line}” (quoted)" if is_quoted else line
                for line, is_quoted in zip(lines, quoted, strict=True)
            ]
        citations = self.prediction.get("citations") or [[]] * len(lines)
        return [
            (line, [self._evidence[place] for place in places])
            for line, places in zip(lines, citations, strict=True)
        ]

    def _verdict(self, node: int) -> str:
        """What cutting the path does, for a model that can be asked."""
        if self.trace.rescore is None:
            return ""
        path, fall = self._needed_paths[node]
        return (
            f"Without this path it scores {self.trace.scores[node - 1] - fall:.2f}." if path else ON_ITS_OWN
        )

    def _hops(self, node: int) -> list[PathStep]:
        row = self.row
        return [
            PathStep(
                number,
                move,
                node_name(row, move.source),
                node_name(row, move.target),
                edge_reason(row, move, self.fitted),
            )
            for number, move in enumerate(self.paths[node], start=1)
        ]
