"""Explains a search: the chain that led to the answer, the passages retrieved, and the nearest misses."""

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
from ..search.quoting import CitedSentence, all_sentences
from .hops import Excerpt, Piece, ShownParagraph, marked, quoted_lines, wrapped

_TRUNCATION_NOTE = "[It goes on in the document.]"
_RIVALS = 3  # how many passages are drawn that the search considered and did not take
_LISTED_CHARACTERS = 300  # the most that is printed of a runner-up's best sentence


class Box(NamedTuple):
    """One passage in the drawing of the search."""

    route: Route
    column: int
    row: int
    parent_row: int
    rank: int | None  # among the passages that were taken, or None for a rival
    is_on_chain: bool


@dataclass(frozen=True)
class SearchReasoning:
    found: SearchResult
    answer: Answer = field(default_factory=Answer)
    paths: Mapping[str, Path] = field(default_factory=dict)  # each source's file, if it can be linked to

    def excerpts(self, folder: Path | None = None) -> list[Excerpt]:
        """The evidence, hop by hop. Links are relative to `folder`."""
        hops = groupby(self.answer.evidence, key=lambda cited: cited.route)
        return [self._excerpt(list(sentences), folder) for _, sentences in hops]

    def passages(self, folder: Path | None = None) -> list[Excerpt]:
        return [self._excerpt(all_sentences(route), folder) for route in self.found.taken]

    def passages_text(self, width: int | None) -> str:
        scored = zip(passages(self.found), self.passages(), strict=True)
        return "\n\n".join(
            "\n".join(
                [
                    f"{rank:<2} {passage['score']:.2f} {excerpt.location}",
                    *quoted_lines(excerpt.paragraphs, width),
                ]
            )
            for rank, (passage, excerpt) in enumerate(scored, start=1)
        )

    def runners_up(self, folder: Path | None = None) -> list[Excerpt]:
        return [self._excerpt([cited], folder) for cited in self.answer.runners_up]

    def runners_up_text(self, width: int | None) -> str:
        if not self.answer.runners_up:
            return ""
        lines = ["Next best" if self.answer.text else "Nearest passages"]
        for cited in self.answer.runners_up:
            shortened = textwrap.shorten(cited.sentence.plain, _LISTED_CHARACTERS, placeholder=" …")
            lines += [f"  {_location(cited)}", *wrapped(shortened, "       > ", width)]
        return "\n".join(lines)

    def boxes(self) -> list[Box]:
        """Lay the search out as a tree, with the question at its root in row 0, and a column for each hop."""
        taken, on_chain = self.found.taken, {cited.route for cited in self.answer.evidence}
        rivals = [rival for rival in self.found.rivals if rival.link and rival.link.origin in on_chain]
        routes = [*taken, *(rivals or self.found.rivals)[:_RIVALS]]
        boxes: list[Box] = []

        def add_children(parent: Route | None, parent_row: int) -> None:
            children = [route for route in routes if (route.link.origin if route.link else None) is parent]
            for route in sorted(children, key=lambda child: child not in on_chain):
                rank = 1 + taken.index(route) if route in taken else None
                row = len(boxes) + 1
                boxes.append(Box(route, len(route.chain), row, parent_row, rank, route in on_chain))
                add_children(route, row)

        add_children(None, 0)
        return boxes

    def _excerpt(self, sentences: Sequence[CitedSentence], folder: Path | None = None) -> Excerpt:
        """Join cited sentences back into the paragraphs and list items that they came from."""
        paragraphs: list[ShownParagraph] = []
        previous_end = -1
        highlights = not all(cited.is_marked for cited in sentences)  # highlighting all would show nothing
        for cited in sentences:
            sentence, pieces = cited.sentence, self._pieces(cited, cited.is_marked and highlights)
            if paragraphs and sentence.number and sentence.start - len(sentence.gap) == previous_end:
                paragraphs[-1].pieces.extend([Piece(sentence.gap), *pieces])
            else:
                indent = sentence.gap.rpartition("\n")[2] if sentence.kind in ("step", "item") else ""
                is_tight = sentence.gap.count("\n") < 2
                paragraphs.append(ShownParagraph(sentence.kind, indent, is_tight, pieces))
            previous_end = sentence.start + len(sentence.text)
        if sentences[-1].is_cut or (len(sentences) > 1 and sentences[-1].sentence.text.endswith(":")):
            paragraphs.append(ShownParagraph("paragraph", "", False, [Piece(_TRUNCATION_NOTE)]))
        # A passage may span pages, so the excerpt points to its best sentence.
        best = max(sentences, key=lambda cited: cited.score)
        href = self._href(best, folder)
        return Excerpt(len(best.route.chain), _location(best), href, via(best.route), paragraphs)

    def _href(self, cited: CitedSentence, folder: Path | None) -> str:
        """A link to the sentence's file and page, relative to `folder` if that is given."""
        path = self.paths.get(cited.passage.source)
        if path is None:
            return ""
        if folder:
            href = f"./{quote(os.fsencode(os.path.relpath(path.resolve(), folder.resolve())))}"
        else:
            href = path.resolve().as_uri()
        return f"{href}#page={cited.sentence.page}" if cited.sentence.page else href

    def _pieces(self, cited: CitedSentence, is_key: bool) -> list[Piece]:
        """Split a sentence into pieces, marking the short answer and the words that link two hops."""
        links = filter(None, (other.route.link for other in self.answer.evidence))
        marks = [
            (link.edge.words, "link")
            for link in links
            if (link.edge.passage, link.edge.sentence) == cited.place or link is cited.route.link
        ]
        if self.answer.source and cited.place == self.answer.source.place:
            marks.append((self.answer.text, "answer"))
        return marked(cited.sentence.text, marks, is_key)


def _location(cited: CitedSentence) -> str:
    """Name the sentence's file, page and section.

    The passage's title stands in for a section if there are no headings, unless the file's name already holds
    that title.
    """
    passage, sentence = cited.passage, cited.sentence
    page = f", page {sentence.page}" if sentence.page else ""
    title = "" if passage.headings or passage.title in passage.source else passage.title
    parts = [f"{passage.source}{page}", title, *passage.headings[-1:]]
    return " › ".join(filter(None, parts)) or f"paragraph {sentence.paragraph + 1}"
