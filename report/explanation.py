"""An answer with its reasoning, as lines for a terminal and as a page."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import printable
from ..model.prediction import Prediction
from .hops import Excerpt, hop_lines
from .pages import render

if TYPE_CHECKING:  # a search needs no gensim, and a run no index
    from .run import RunReasoning
    from .search import SearchReasoning

DECLINED = "The documents do not say."


@dataclass(frozen=True, repr=False)
class Explanation:
    """It has the reasoning of a search, of a run, or of both where a run read what a search found."""

    prediction: Prediction
    search: "SearchReasoning | None" = None
    run: "RunReasoning | None" = None

    def text(self, width: int | None = None) -> str:
        searched_for = self.prediction.get("searched_for")
        notices = [
            self.search and self.prediction.get("warning"),
            searched_for and f"Searched for: {searched_for}",
        ]
        heading = "".join(f"{notice}\n\n" for notice in notices if notice)
        if self.search and "answer" not in self.prediction:  # only passages were asked for
            return heading + "\n\n".join(
                filter(None, [self.prediction.get("reason"), self.search.passages_text(width)])
            )
        answer = [line + "".join(f" [S{node}]" for node in cited) for line, cited in self._cited_lines()]
        if excerpts := self._excerpts():
            reasoning = "\n".join(hop_lines(excerpts, width))
            if self.run and "citations" in self.prediction and not self._is_quote(excerpts):
                reasoning += f"\n\n{self.run.evidence_text()}"
        else:
            reasoning = self.run.evidence_text() if self.run and not self.search else ""
        parts = [
            "" if self._is_quote(excerpts) else "\n".join(answer),
            self._decision(),
            reasoning,
            self.prediction.get("reason"),
            self._confidence().capitalize(),
            self.search.runners_up_text(width) if self.search else "",
        ]
        return heading + "\n\n".join(filter(None, parts))

    def page(self, folder: Path | None = None) -> str:
        """Its links are relative to the `folder` that it is saved in, if that is known."""
        excerpts = self._excerpts(folder)
        return render(
            "explanation",
            prediction=self.prediction,
            lines=self._cited_lines(),
            is_quote=self._is_quote(excerpts),
            decision=self._decision(),
            confidence=self._confidence(),
            excerpts=excerpts,
            search=self.search,
            run=self.run,
            folder=folder,
        )

    def __repr__(self) -> str:
        return printable(self.text())

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles stay out of the notebook."""
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.page())}"></iframe>'

    def _excerpts(self, folder: Path | None = None) -> list[Excerpt]:
        """The chain of hops. GMQS has none."""
        if self.search:
            return self.search.excerpts(folder)
        return self.run.excerpts() if self.run else []

    def _is_quote(self, excerpts: list[Excerpt]) -> bool:
        """Then the chain is the answer, which need not be shown twice."""
        return bool(excerpts) and self.prediction.get("form") == "quote"

    def _cited_lines(self) -> list[tuple[str, list[int]]]:
        """The answer's sentences, each with the nodes that it cites."""
        lines = (self.prediction["answer"] or DECLINED).split("\n")
        # A search adds evidence of its own, so the run's citations are the ones that fit the run's nodes.
        written = self.run.prediction if self.run and self.prediction.get("form") != "quote" else Prediction()
        quoted = written.get("quoted") or [False] * len(lines)
        citations = written.get("citations") or [[]] * len(lines)
        nodes = self.run.evidence if self.run else []
        return [
            (f"“{line}” (quoted)" if is_quoted else line, [nodes[place] for place in places])
            for line, is_quoted, places in zip(lines, quoted, citations, strict=True)
        ]

    def _decision(self) -> str:
        decision, probability = self.prediction.get("decision"), self.prediction.get("decision_probability")
        if not decision:
            return ""
        if probability is not None:
            decision += f", with a probability of {probability:.2f}"
        if self.prediction.get("unsure"):
            decision = f"unsure. The likeliest is {decision}"
        return f"Decision: {decision}, from the wording of the question and the document."

    def _confidence(self) -> str:
        is_shown = self.prediction["answer"] and "confidence" in self.prediction
        if is_shown and self.run and self.prediction.get("form") == "quote":
            return f"quoted in place of a short answer of confidence {self.prediction['confidence']:.2f}"
        return f"confidence {self.prediction['confidence']:.2f}" if is_shown else ""
