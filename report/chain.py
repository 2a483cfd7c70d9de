"""An answer from a search, with its chain: as lines for a terminal, and as a page."""

import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ..model.prediction import Prediction
from ..model.search.answering import Answer
from ..model.search.chain import Route, SearchResult
from ..model.search.predicting import passages, prediction, via
from ..model.search.quoting import CitedSentence
from .pages import DECLINED, Displayed, render

_RIVALS = 3  # that are drawn, besides the passages that were taken
_NEAREST_CHARACTERS = 200
_INDENT = "       "


class Piece(NamedTuple):
    text: str
    mark: str = ""  # "answer", or "link" for words that lead to the next hop


class ShownParagraph(NamedTuple):
    kind: str  # its block's
    indent: str  # of an item in a list within a list
    is_close: bool  # no blank line stands above it
    pieces: list[Piece]


class Excerpt(NamedTuple):
    hop: int
    place: str
    href: str
    via: str
    paragraphs: list[ShownParagraph]


class Box(NamedTuple):
    route: Route
    column: int
    row: int
    parent_row: int
    rank: int | None  # among the passages taken
    is_on_chain: bool


@dataclass(frozen=True, repr=False)
class ChainExplanation(Displayed):
    found: SearchResult
    answer: Answer
    paths: Mapping[str, Path] = field(default_factory=dict)  # of the sources that are in reach

    @cached_property
    def prediction(self) -> Prediction:
        return prediction(self.found, self.answer)

    def text(self, width: int | None = None) -> str:
        """Prose is wrapped to `width`, if there is one. Code never is."""
        answer = self.answer
        if not answer.text:
            lines = [DECLINED, "", "Nearest passages"]
            for rank, route in enumerate(self.found.taken, start=1):
                nearest = max(
                    _whole(route), key=lambda cited: len(self.found.query.found_in(cited.sentence.plain))
                )
                shortened = textwrap.shorten(nearest.sentence.plain, _NEAREST_CHARACTERS, placeholder=" …")
                lines += [f"  {rank}  {_place(nearest)}", *_wrapped(shortened, "     > ", width)]
            return "\n".join(lines)
        lines = [] if answer.form == "quote" else [answer.text, ""]
        for excerpt in self._excerpts():
            lines += [f"Hop {excerpt.hop}  {excerpt.place}", f"{_INDENT}via {excerpt.via}"]
            lines += _quoted_lines(excerpt.paragraphs, width)
        lines += ["", answer.reason] * bool(answer.reason)
        return "\n".join(
            lines + ([] if answer.confidence is None else ["", f"Confidence {answer.confidence:.2f}"])
        )

    def passages_text(self, width: int | None = None) -> str:
        lines = []
        for rank, (route, passage) in enumerate(
            zip(self.found.taken, passages(self.found), strict=True), start=1
        ):
            excerpt = self._excerpt(_whole(route))
            lines += [
                f"{rank:<2} {passage['score']:.2f} {excerpt.place}",
                *_quoted_lines(excerpt.paragraphs, width),
                "",
            ]
        return "\n".join(lines[:-1])

    def page(self, folder: Path | None = None) -> str:
        """Its links are relative to the `folder` that it is saved in, if that is known."""
        return render(
            "chain",
            question=self.found.query.text,
            answer=self.answer,
            declined=DECLINED,
            excerpts=list(self._excerpts(folder)),
            boxes=self._boxes(),
            passages=[self._excerpt(_whole(route), folder) for route in self.found.taken],
        )

    def _excerpts(self, folder: Path | None = None) -> Iterator[Excerpt]:
        for _, group in groupby(self.answer.evidence, key=lambda cited: cited.route):
            yield self._excerpt(list(group), folder)

    def _excerpt(self, sentences: Sequence[CitedSentence], folder: Path | None = None) -> Excerpt:
        paragraphs, end = list[ShownParagraph](), -1
        for cited in sentences:
            sentence = cited.sentence
            if paragraphs and sentence.number and sentence.start - len(sentence.gap) == end:
                paragraphs[-1].pieces.extend([Piece(sentence.gap), *self._pieces(cited)])
            else:
                indent = sentence.gap.rpartition("\n")[2] * (sentence.kind in ("step", "item"))
                paragraphs.append(
                    ShownParagraph(sentence.kind, indent, sentence.gap.count("\n") < 2, self._pieces(cited))
                )
            end = sentence.start + len(sentence.text)
        first, href = sentences[0], ""
        if path := self.paths.get(first.passage.source):
            relative = folder and os.path.relpath(path.resolve(), folder.resolve())
            href = f"./{quote(os.fsencode(relative))}" if relative else path.resolve().as_uri()
            href += f"#page={first.sentence.page}" if first.sentence.page else ""
        return Excerpt(len(first.route.chain), _place(first), href, via(first.route), paragraphs)

    def _pieces(self, cited: CitedSentence) -> list[Piece]:
        text = cited.sentence.text
        marks = [""] * len(text)

        def mark(words: str, kind: str) -> None:
            spaced = r"\s+".join(map(re.escape, words.split()))
            if found := re.search(rf"(?<!\w){spaced}(?!\w)", text):
                marks[found.start() : found.end()] = [kind] * len(found[0])

        for link in filter(None, {other.route.link for other in self.answer.evidence}):
            if (link.edge.passage, link.edge.sentence) == cited.place or link is cited.route.link:
                mark(link.edge.words, "link")
        if self.answer.source and cited.place == self.answer.source.place:
            mark(self.answer.text, "answer")
        runs = groupby(zip(text, marks, strict=True), key=lambda pair: pair[1])
        return [Piece("".join(character for character, _ in run), kind) for kind, run in runs]

    def _boxes(self) -> list[Box]:
        """A tree with the question at its root, in row 0, and a column for each hop."""
        taken, on_chain = self.found.taken, {cited.route for cited in self.answer.evidence}
        rivals = [rival for rival in self.found.rivals if rival.link and rival.link.origin in on_chain]
        routes, boxes = [*taken, *(rivals or self.found.rivals)[:_RIVALS]], list[Box]()

        def place(parent: Route | None, parent_row: int) -> None:
            children = [route for route in routes if (route.link and route.link.origin) is parent]
            for route in sorted(children, key=lambda child: child not in on_chain):
                rank = 1 + taken.index(route) if route in taken else None
                boxes.append(
                    Box(route, len(route.chain), len(boxes) + 1, parent_row, rank, route in on_chain)
                )
                place(route, len(boxes))

        place(None, 0)
        return boxes


def _whole(route: Route) -> list[CitedSentence]:
    return [CitedSentence(route, route.passage, at) for at in range(len(route.passage.sentences))]


def _quoted_lines(paragraphs: list[ShownParagraph], width: int | None) -> Iterator[str]:
    prefix = f"{_INDENT}> "
    for number, (kind, indent, is_close, pieces) in enumerate(paragraphs):
        yield from [prefix.rstrip()] * (number > 0 and not is_close)
        text = "".join(
            f"**{text}**" if mark == "answer" and kind != "code" else text for text, mark in pieces
        )
        for line in text.split("\n"):
            if kind == "code":
                yield f"{prefix}    {line}".rstrip()
            else:
                yield from _wrapped(line, prefix + indent, width, "  " * (kind in ("step", "item")))


def _wrapped(line: str, prefix: str, width: int | None, hanging: str = "") -> list[str]:
    if not width:
        return [f"{prefix}{line}".rstrip()]
    wrapper = textwrap.TextWrapper(
        width, prefix, prefix + hanging, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(line) or [prefix.rstrip()]


def _place(cited: CitedSentence) -> str:
    """The file, the page and the section. A record is known by its title, which a file's name may repeat."""
    passage, sentence = cited.passage, cited.sentence
    page = f", page {sentence.page}" if sentence.page else ""
    title = "" if passage.headings or passage.title in passage.source else passage.title
    parts = [f"{passage.source}{page}", title, *passage.headings[-1:]]
    return " › ".join(filter(None, parts)) or f"paragraph {sentence.paragraph + 1}"
