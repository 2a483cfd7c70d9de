"""An answer from a search, with its chain: as lines for a terminal, and as a page."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from ..model.hgn.search.answering import Answer, Cited
from ..model.hgn.search.chain import Found, Route
from ..model.hgn.search.predicting import prediction, via
from ..model.prediction import Prediction
from .pages import DECLINED, Displayed, render

_RIVALS = 3  # that are drawn, besides the passages that were taken
_NEAREST_CHARACTERS = 200


class Piece(NamedTuple):
    text: str
    mark: str = ""  # "answer", or "link" for words that lead to the next hop


class Hop(NamedTuple):
    number: int
    place: str
    via: str
    sentences: list[list[Piece]]


class Box(NamedTuple):
    route: Route
    column: int
    row: int
    parent_row: int
    rank: int | None  # among the passages taken
    is_on_chain: bool


@dataclass(frozen=True, repr=False)
class ChainExplanation(Displayed):
    found: Found
    answer: Answer

    @cached_property
    def prediction(self) -> Prediction:
        return prediction(self.found, self.answer)

    def text(self) -> str:
        lines = [self.answer.text or DECLINED, ""]
        for hop in self._hops():
            lines += [f"Hop {hop.number}  {hop.place}", f"       via {hop.via}"]
            for pieces in hop.sentences:
                marked = (f"**{own.text}**" if own.mark == "answer" else own.text for own in pieces)
                lines.append(f"       > {''.join(marked)}")
        if self.answer.reason:
            lines += ["", self.answer.reason]
        if self.answer.text:
            return "\n".join([*lines, "", f"Confidence {self.answer.confidence:.2f}"])
        lines.append("Nearest passages")
        for rank, route in enumerate(self.found.taken, start=1):
            sentence = route.passage.sentences[route.closest_sentence]
            shortened = textwrap.shorten(sentence, _NEAREST_CHARACTERS, placeholder=" …")
            lines += [f"  {rank}  {_place(route, route.closest_sentence)}", f"     > {shortened}"]
        return "\n".join(lines)

    def page(self) -> str:
        return render(
            "chain",
            question=self.found.query.text,
            answer=self.answer,
            declined=DECLINED,
            hops=list(self._hops()),
            boxes=self._boxes(),
            passages=[(_place(route, 0), route.passage.text) for route in self.found.taken],
        )

    def _hops(self) -> Iterator[Hop]:
        for route, group in groupby(self.answer.evidence, key=lambda cited: cited.route):
            own = list(group)
            place = _place(route, own[0].sentence)
            yield Hop(len(route.chain), place, via(route), [self._pieces(cited) for cited in own])

    def _pieces(self, cited: Cited) -> list[Piece]:
        marks = [""] * len(cited.text)
        for link in filter(None, (own.route.link for own in self.answer.evidence)):
            is_start = (link.edge.passage, link.edge.sentence) == (cited.route.passage.id, cited.sentence)
            if is_start or link is cited.route.link:
                for words in re.finditer(rf"(?<!\w){re.escape(link.edge.words)}(?!\w)", cited.text):
                    marks[words.start() : words.end()] = ["link"] * len(words[0])
        if cited == self.answer.source:
            start, length = self.answer.offset, len(self.answer.text)
            marks[start : start + length] = ["answer"] * length
        runs = groupby(zip(cited.text, marks, strict=True), key=lambda pair: pair[1])
        return [Piece("".join(character for character, _ in run), mark) for mark, run in runs]

    def _boxes(self) -> list[Box]:
        """A tree with the question at its root, in row 0, and a column for each hop."""
        taken, on_chain = self.found.taken, {cited.route for cited in self.answer.evidence}
        rivals = [own for own in self.found.rivals if own.link and own.link.origin in on_chain]
        routes, boxes = [*taken, *(rivals or self.found.rivals)[:_RIVALS]], list[Box]()

        def place(parent: Route | None, parent_row: int) -> None:
            children = [own for own in routes if (own.link and own.link.origin) is parent]
            for route in sorted(children, key=lambda own: own not in on_chain):
                rank = 1 + taken.index(route) if route in taken else None
                boxes.append(
                    Box(route, len(route.chain), len(boxes) + 1, parent_row, rank, route in on_chain)
                )
                place(route, len(boxes))

        place(None, 0)
        return boxes


def _place(route: Route, sentence: int) -> str:
    """The file, the page and the section. A record is known by its title, which a file's name may repeat."""
    passage = route.passage
    page = f", page {passage.pages[sentence]}" if passage.pages[sentence] else ""
    title = "" if passage.headings or passage.title in passage.source else passage.title
    parts = [f"{passage.source}{page}", title, *passage.headings[-1:]]
    return " › ".join(filter(None, parts)) or f"paragraph {passage.paragraphs[sentence] + 1}"
