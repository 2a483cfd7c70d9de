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
    """A prediction with the reasoning behind it.

    The reasoning is a search's or a run's. It is both when a run read the passages that a search found.
    """

    prediction: Prediction
    search: "SearchReasoning | None" = None
    run: "RunReasoning | None" = None

    def text(self, width: int | None = None) -> str:
        """The explanation for a terminal. Quotes are wrapped to `width`, if it is given."""
        heading = ""
        if self.search and self.prediction.get("warning"):
            heading += f"{self.prediction['warning']}\n\n"
        if self.prediction.get("searched_for"):
            heading += f"Searched for: {self.prediction['searched_for']}\n\n"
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
        """The explanation as an HTML page. Links are relative to `folder`, where it is saved, if given."""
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
        """Show the page in a notebook. The iframe keeps the page's styles from leaking into the notebook."""
        style = "width: 100%; height: 640px; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.page())}"></iframe>'

    def _excerpts(self, folder: Path | None = None) -> list[Excerpt]:
        """The excerpt for each hop of the chain. A GMQS run on its own has no chain."""
        if self.search:
            return self.search.excerpts(folder)
        return self.run.excerpts() if self.run else []

    def _is_quote(self, excerpts: list[Excerpt]) -> bool:
        """Whether the answer is a quote of the chain, in which case it is shown only once."""
        return bool(excerpts) and self.prediction.get("form") == "quote"

    def _cited_lines(self) -> list[tuple[str, list[int]]]:
        """The answer's sentences, each with the nodes that it cites."""
        lines = (self.prediction["answer"] or DECLINED).split("\n")
        # A search adds evidence of its own, so take the citations from the run's own prediction.
        written = self.run.prediction if self.run and self.prediction.get("form") != "quote" else Prediction()
        quoted = written.get("quoted") or [False] * len(lines)
        citations = written.get("citations") or [[]] * len(lines)
        nodes = self.run.evidence if self.run else []
        return [
            (f"“{line}” (quoted)" if is_quoted else line, [nodes[index] for index in indexes])
            for line, is_quoted, indexes in zip(lines, quoted, citations, strict=True)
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
        if not self.prediction["answer"] or "confidence" not in self.prediction:
            return ""
        confidence = f"confidence {self.prediction['confidence']:.2f}"
        if self.run and self.prediction.get("form") == "quote":
            return f"quoted in place of a short answer of {confidence}"
        return confidence
