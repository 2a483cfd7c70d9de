"""The keys by which a passage is found: its words, and the names and addresses that edges lead to.

Linking sorts every passage's keys into one table. BM25 and the edges are both look-ups in it.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

import pyarrow as pa

from ...pipeline.annotate.titles import heading_key, key, title_keys
from ...pipeline.example import stable_hash
from .tables import KEYS, Passage

# "place" is an address of this passage, "label" one that holds from any file, and "link" one it links to.
KeyKind = Literal["term", "length", "title", "heading", "name", "place", "label", "link"]
HASHES = 1 << 63

_ADDRESS = re.compile(r"(?P<host>[a-zA-Z][\w+.-]*:|//)?(?P<path>[^?#]*)[^#]*#?(?P<anchor>.*)", re.DOTALL)


@lru_cache(maxsize=1 << 15)
def hashed(kind: KeyKind, name: str) -> int:
    return stable_hash(name, kind)


def key_table(passages: Iterable[Passage]) -> pa.Table:
    """Sorted. A passage's number is its place among these."""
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
        "name": (key(name.words) for name in passage.names),
        "place": places(passage),
        "label": passage.anchors,
        "link": (place for link in passage.links for place in addresses(passage.source, link.href)),
    }


def places(passage: Passage) -> list[str]:
    """Files go without their suffixes, since a link to "b.html" is often written in "a.md"."""
    page = posixpath.splitext(passage.source)[0]
    return [f"{page}#{anchor}" for anchor in ("", *passage.anchors)]


def addresses(source: str, href: str) -> Iterator[str]:
    """The places that a link may mean, the likeliest first."""
    if not (address := _ADDRESS.fullmatch(href)) or address["host"]:
        return
    path, anchor = unquote(address["path"]), key(unquote(address["anchor"]))
    if not path:
        yield from [f"{posixpath.splitext(source)[0]}#{anchor}"] * bool(anchor)
        return
    folders = source.split("/")[:-1]
    # A site's root, which "/" stands for, can be any folder above the file.
    for depth in range(len(folders), -1 if path.startswith("/") else len(folders) - 1, -1):
        target = posixpath.normpath("/".join([*folders[:depth], path.lstrip("/")]))
        for page in (posixpath.splitext(target)[0], target, f"{target}/index", f"{target}/README"):
            yield from dict.fromkeys([f"{page}#{anchor}", f"{page}#"])
