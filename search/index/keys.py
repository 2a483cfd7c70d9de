"""The keys of the inverted index: a passage's terms, and the names and addresses that edges lead to.

Every passage's keys are hashed and sorted into one table. Both BM25 and the edges are look-ups in it.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

import pyarrow as pa

from ...pipeline.annotate.titles import heading_key, phrase_key, title_keys
from ...pipeline.example import stable_hash
from .tables import KEYS, Passage

KeyKind = Literal[
    "term",  # a stemmed word, with its count
    "length",  # the passage's number of terms, for BM25
    "title",
    "heading",
    "name",  # a name or technical term that the passage mentions
    "place",  # an address of the passage, as "file#anchor"
    "label",  # an anchor without its file, since a Sphinx label is valid in every file
    "link",  # an address that the passage links to
]
HASHES = 1 << 63  # every hash is below this

_ADDRESS = re.compile(r"(?P<host>[a-zA-Z][\w+.-]*:|//)?(?P<path>[^?#]*)[^#]*#?(?P<anchor>.*)", re.DOTALL)


@lru_cache(maxsize=1 << 15)
def hashed(kind: KeyKind, name: str) -> int:
    return stable_hash(name, kind)


def key_table(passages: Iterable[Passage]) -> pa.Table:
    """A table of (key, passage, count), sorted by key. Passages are numbered from 0 in the order given."""
    keys, numbers, counts = list[int](), list[int](), list[int]()
    for number, passage in enumerate(passages):
        counted = {hashed("term", term): count for term, count in Counter(passage.terms).items()}
        counted[hashed("length", "")] = len(passage.terms)
        counted |= {hashed(kind, name): 1 for kind, names in _names(passage).items() for name in names}
        keys += counted
        counts += counted.values()
        numbers += [number] * len(counted)
    return pa.table([keys, numbers, counts], schema=KEYS).sort_by("key")


def _names(passage: Passage) -> dict[KeyKind, Iterable[str]]:
    return {
        "title": title_keys(passage.title),
        "heading": map(heading_key, passage.headings),
        "name": (phrase_key(name.words) for name in passage.names),
        "place": places(passage),
        "label": passage.anchors,
        "link": (place for link in passage.links for place in addresses(passage.source, link.href)),
    }


def places(passage: Passage) -> list[str]:
    """A passage's addresses. File suffixes are dropped, since a link to "b.html" often means "b.md"."""
    page = posixpath.splitext(passage.source)[0]
    return [f"{page}#{anchor}" for anchor in ("", *passage.anchors)]


def addresses(source: str, href: str) -> Iterator[str]:
    """The addresses in the index that a link in `source` may mean, the likeliest first."""
    if not (address := _ADDRESS.fullmatch(href)) or address["host"]:
        return
    path, anchor = unquote(address["path"]), phrase_key(unquote(address["anchor"]))
    if not path:
        if anchor:
            yield f"{posixpath.splitext(source)[0]}#{anchor}"
        return
    folders = source.split("/")[:-1]
    # A site's root, which "/" stands for, can be any folder above the file.
    depths = range(len(folders), -1, -1) if path.startswith("/") else [len(folders)]
    for depth in depths:
        target = posixpath.normpath("/".join([*folders[:depth], path.lstrip("/")]))
        for page in (posixpath.splitext(target)[0], target, f"{target}/index", f"{target}/README"):
            yield from dict.fromkeys([f"{page}#{anchor}", f"{page}#"])
