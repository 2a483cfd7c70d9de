"""What a search did: the chain that led to the answer, the passages that it took, and their rivals."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ..search.answering import Answer
from ..search.chain import Route, SearchResult
from ..search.predicting import passages, via
from ..search.quoting import CitedSentence, whole
from .hops import Excerpt, Piece, ShownParagraph, marked, quoted_lines, wrapped

_GOES_ON = "[It goes on in the document.]"
_RIVALS = 3  # that are drawn, besides the passages that were taken
_LISTED_CHARACTERS = 300  # of a sentence that stands for its passage


class Box(NamedTuple):
    route: Route
    column: int
    row: int
    parent_row: int
    rank: int | None  # among the passages taken
    is_on_chain: bool


@dataclass(frozen=True)
class SearchReasoning:
    found: SearchResult
    answer: Answer = field(default_factory=Answer)
    paths: Mapping[str, Path] = field(default_factory=dict)  # of the sources that are in reach

    def excerpts(self, folder: Path | None = None) -> list[Excerpt]:
        """The evidence, hop by hop. Links are relative to `folder`."""
        hops = groupby(self.answer.evidence, key=lambda cited: cited.route)
        return [self._excerpt(list(sentences), folder) for _, sentences in hops]

    def passages(self, folder: Path | None = None) -> list[Excerpt]:
        return [self._excerpt(whole(route), folder) for route in self.found.taken]

    def passages_text(self, width: int | None) -> str:
        scored = zip(passages(self.found), self.passages(), strict=True)
        return "\n\n".join(
            "\n".join(
                [
                    f"{rank:<2} {passage['score']:.2f} {excerpt.place}",
                    *quoted_lines(excerpt.paragraphs, width),
                ]
            )
            for rank, (passage, excerpt) in enumerate(scored, start=1)
        )

    def runners_up(self, folder: Path | None = None) -> list[Excerpt]:
        return [self._excerpt([cited], folder) for cited in self.answer.runners_up]

    def runners_up_text(self, width: int | None) -> str:
        lines = ["Next best" if self.answer.text else "Nearest passages"] if self.answer.runners_up else []
        for cited in self.answer.runners_up:
            shortened = textwrap.shorten(cited.sentence.plain, _LISTED_CHARACTERS, placeholder=" …")
            lines += [f"  {_place(cited)}", *wrapped(shortened, "       > ", width)]
        return "\n".join(lines)

    def boxes(self) -> list[Box]:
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

    def _excerpt(self, sentences: Sequence[CitedSentence], folder: Path | None = None) -> Excerpt:
        paragraphs, end = list[ShownParagraph](), -1
        has_others = not all(cited.is_marked for cited in sentences)  # or marks would pick nothing out
        for cited in sentences:
            sentence, pieces = cited.sentence, self._pieces(cited, cited.is_marked and has_others)
            if paragraphs and sentence.number and sentence.start - len(sentence.gap) == end:
                paragraphs[-1].pieces.extend([Piece(sentence.gap), *pieces])
            else:
                indent = sentence.gap.rpartition("\n")[2] * (sentence.kind in ("step", "item"))
                paragraphs.append(ShownParagraph(sentence.kind, indent, sentence.gap.count("\n") < 2, pieces))
            end = sentence.start + len(sentence.text)
        if sentences[-1].is_cut or (len(sentences) > 1 and sentences[-1].sentence.text.endswith(":")):
            paragraphs.append(ShownParagraph("paragraph", "", False, [Piece(_GOES_ON)]))
        best, href = max(sentences, key=lambda cited: cited.score), ""  # a passage may span pages
        if path := self.paths.get(best.passage.source):
            relative = folder and os.path.relpath(path.resolve(), folder.resolve())
            href = f"./{quote(os.fsencode(relative))}" if relative else path.resolve().as_uri()
            href += f"#page={best.sentence.page}" if best.sentence.page else ""
        return Excerpt(len(best.route.chain), _place(best), href, via(best.route), paragraphs)

    def _pieces(self, cited: CitedSentence, is_key: bool) -> list[Piece]:
        links = filter(None, (other.route.link for other in self.answer.evidence))
        marks = [
            (link.edge.words, "link")
            for link in links
            if (link.edge.passage, link.edge.sentence) == cited.place or link is cited.route.link
        ]
        if self.answer.source and cited.place == self.answer.source.place:
            marks.append((self.answer.text, "answer"))
        return marked(cited.sentence.text, marks, is_key)


def _place(cited: CitedSentence) -> str:
    """The file, the page and the section. A record is known by its title, which a file's name may repeat."""
    passage, sentence = cited.passage, cited.sentence
    page = f", page {sentence.page}" if sentence.page else ""
    title = "" if passage.headings or passage.title in passage.source else passage.title
    parts = [f"{passage.source}{page}", title, *passage.headings[-1:]]
    return " › ".join(filter(None, parts)) or f"paragraph {sentence.paragraph + 1}"
