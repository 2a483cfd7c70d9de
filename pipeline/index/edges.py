"""The edges between passages. Each starts at some words of a sentence, and leads to a few passages."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from .words import Names, heading_key, key, title_keys

MOST_TARGETS = 12  # of one edge. A name that more passages share is not rare.
_MOST_NAMESAKES = 3  # documents or sections with one name: "Overview" names none of them
_ADDRESS = re.compile(r"(?P<host>[a-zA-Z][\w+.-]*:|//)?(?P<path>[^?#]*)[^#]*#?(?P<anchor>.*)", re.DOTALL)
_ACRONYM = re.compile(r"\b([A-Z][A-Za-z]*[A-Z])s?\b")

Member = TypeVar("Member")
Passage = dict[str, Any]  # as stored, with its document's `source` and `title`, and its number as `document`


class Mention(NamedTuple):
    passage: int
    sentence: int
    words: str
    targets: list[int]


def build_edges(passages: list[Passage]) -> Iterator[dict[str, Any]]:
    """`mentions` counts the passages that have the same edge. The fewer, the more the edge says."""
    for kind, find in EDGE_KINDS.items():
        mentions = list(
            dict.fromkeys(
                (m.passage, m.sentence, m.words, tuple(m.targets[:MOST_TARGETS])) for m in find(passages)
            )
        )
        counts = Counter(
            own for own, _ in {((key(words), targets), passage) for passage, _, words, targets in mentions}
        )
        for passage, sentence, words, targets in mentions:
            if others := [target for target in targets if target != passage]:
                edge = {"passage": passage, "sentence": sentence, "kind": kind, "words": words}
                yield edge | {"targets": others, "mentions": counts[key(words), targets]}


def _grouped(pairs: Iterable[tuple[Hashable, Member]]) -> dict[Any, list[Member]]:
    groups = defaultdict(list)
    for name, passage in dict.fromkeys(pairs):
        groups[name].append(passage)
    return dict(groups)


def _mentions_of(named: dict[str, list[int]], passages: list[Passage]) -> Iterator[Mention]:
    """A passage that names its own document or section leads nowhere."""
    names = Names(named)
    own_names = _grouped((at, name) for name, targets in named.items() for at in targets)
    for at, passage in enumerate(passages):
        for number, sentence in enumerate(passage["sentences"]):
            for found in names.find(sentence):
                if found.key not in own_names.get(at, ()):
                    yield Mention(at, number, found.words, named[found.key])


def named_titles(titles: Iterable[str]) -> dict[str, list[int]]:
    """Passages by each name of their document."""
    return _grouped((name, at) for at, title in enumerate(titles) for name in sorted(title_keys(title)))


def _titles(passages: list[Passage]) -> Iterator[Mention]:
    return _mentions_of(named_titles(passage["title"] for passage in passages), passages)


def _headings(passages: list[Passage]) -> Iterator[Mention]:
    named = _grouped(
        (heading_key(own), at) for at, passage in enumerate(passages) for own in passage["headings"]
    )
    rare = {
        name: targets
        for name, targets in named.items()
        if len({passages[at]["document"] for at in targets}) <= _MOST_NAMESAKES
    }
    return _mentions_of(rare, passages)


def _hyperlinks(passages: list[Passage]) -> Iterator[Mention]:
    """Files are matched without their suffixes, since a link to "b.html" is often written in "a.md"."""
    pages = [posixpath.splitext(passage["source"])[0] for passage in passages]
    sections = _grouped(((own["document"], own["section"]), at) for at, own in enumerate(passages))

    def places() -> Iterator[tuple[tuple[str, str], int]]:
        for at, (page, passage) in enumerate(zip(pages, passages, strict=True)):
            yield from (((page, key(name)), at) for name in ("", *passage["section_anchors"]))
            if passage["anchors"]:
                section = sections[passage["document"], passage["section"]]
                onwards = section[at - section[0] :][:MOST_TARGETS]
                yield from (((page, key(name)), own) for name in passage["anchors"] for own in onwards)

    targets = _grouped(places())
    labelled = _grouped((anchor, at) for (_, anchor), own in targets.items() if anchor for at in own[:1])
    for at, passage in enumerate(passages):
        for link in passage["links"]:
            address = _ADDRESS.fullmatch(link["href"])
            if not address or address["host"]:
                continue
            path, anchor = unquote(address["path"]), key(unquote(address["anchor"]))
            options = [
                (page, name) for page in _pages(pages[at], path) for name in (anchor, "")[: 1 + bool(path)]
            ]
            if not path and len(labelled.get(anchor, ())) == 1:  # Sphinx's labels reach into other files
                options.append((pages[labelled[anchor][0]], anchor))
            if found := next((targets[option] for option in options if option in targets), None):
                yield Mention(at, link["sentence"], link["words"], found)


def _pages(origin: str, path: str) -> Iterator[str]:
    """What a link may mean. A site's root, which "/" stands for, can be any folder above the file."""
    if not path:
        yield origin
        return
    folders = origin.split("/")[:-1]
    for depth in range(len(folders), -1 if path.startswith("/") else len(folders) - 1, -1):
        target = posixpath.normpath("/".join([*folders[:depth], path.lstrip("/")]))
        yield from (posixpath.splitext(target)[0], target, f"{target}/index", f"{target}/README")


def _names(passages: list[Passage]) -> Iterator[Mention]:
    sharing = _grouped((key(name["words"]), at) for at, own in enumerate(passages) for name in own["names"])
    for at, passage in enumerate(passages):
        for name in passage["names"]:
            if len(targets := sharing[key(name["words"])]) <= MOST_TARGETS:
                yield Mention(at, name["sentence"], name["words"], targets)


def _acronyms(passages: list[Passage]) -> Iterator[Mention]:
    """From a short form to the passages that define it or spell it out, and from a long form to its uses."""
    pairs = [(pair["short"], key(pair["long"])) for passage in passages for pair in passage["acronyms"]]
    longs, shorts = _grouped(pairs), _grouped((long, short) for short, long in pairs)
    names, found = Names(shorts), []
    for at, passage in enumerate(passages):
        for number, sentence in enumerate(passage["sentences"]):
            found += [(own.key, at, number, own.words) for own in names.find(sentence)]
            found += [(own, at, number, own) for own in _ACRONYM.findall(sentence) if own in longs]
    using = _grouped((form, at) for form, at, _, _ in found)
    for form, at, number, words in found:
        others = (longs.get(form) or shorts[form])[:_MOST_NAMESAKES]
        yield Mention(
            at, number, words, [own for other in others for own in using.get(other, ())[:MOST_TARGETS]]
        )


def _coreference(passages: list[Passage]) -> Iterator[Mention]:
    for at, passage in enumerate(passages):
        if shared := passage["antecedent"]:
            yield Mention(at - 1, shared["sentence"], shared["words"], [at])
            yield Mention(at, shared["later_sentence"], shared["later_words"], [at - 1])


EDGE_KINDS: dict[str, Callable[[list[Passage]], Iterator[Mention]]] = {
    "title": _titles,
    "heading": _headings,
    "hyperlink": _hyperlinks,
    "name": _names,
    "acronym": _acronyms,
    "coreference": _coreference,
}
