"""Paragraphs and sentences, as spans of the text that they came from. Time is linear in its length."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

Span = tuple[int, int]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Abbreviations, by what may follow them within a sentence.
_BEFORE_ANYTHING = _words(
    """adm approx brig ca capt cf cmdr col cpl dept dr e.g eg esp fr gen gov hon i.e ie incl lt maj messrs mme
    mr mrs ms mt pres prof rep rev sen sgt st viz v vs"""
)
_BEFORE_NUMBERS = _words(
    """apr art aug ch chap dec eq eqn eqs feb fig figs jan jul jun mar no nos nov oct op para pp ref refs sec
    sect sep sept tab ver vol vols"""
)
_BEFORE_NAMES = _words("al assn ave blvd bros co corp ed eds ft govt inc jr ltd rd sr univ")
_BEFORE_LOWER_CASE = _words(
    """a.m avg est etc fl gal hr hrs lb lbs max min mins misc oz p.m pt qt resp sp spp sq subsp tbs tbsp
    tsp var wk wks yr yrs"""
)
# After "Inc." or "U.S." a capital proves nothing, unless it is on one of these.
_OPENERS = _words(
    """A After All Also Although An And As At Because Before Both But By Despite During Each For From He Her
    Here His How However If In It Its Many Most No None Now On Once One Only Other Our She Since So Some Such
    That The Their Then There Therefore These They This Those Though Thus To Today Two Unlike We What When
    Where Which While Who Why With Yet You Your"""
)
# "Vitamin D." names a thing, where "Anna D." starts a name.
_LETTERED = _words("annex appendix class complex grade group hepatitis plan section table type vitamin war")
_DANGLING = _words("a an and are as at by for from in is of on or than that the to was were with")
_HYPHENATED = _words("all cross double follow full half high long low non self short single so well")

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ufeff]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_ENDING = re.compile(
    r"""(?<![.!?…])(?P<stop>[.!?…]++)(?P<closers>["'”’»)\]*_]*+)
    (?:(?:\[\d[\d,–-]*+\])++|(?<=[a-z)]\.)(?P<footnote>\d{1,3}(?:[,–-]\d{1,3})*+))?
    (?=\s++["'“‘«(\[*_]*+(?P<next>\w{1,40}\.?|\S))""",
    re.VERBOSE,
)
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}")  # "U.S" and "B.Sc", less the last stop
_LIST_NUMBER = re.compile(r"\s*+(?:\d{1,2}\.)++")
_LIST_ITEM = re.compile(r"(?:[-*•–]|\(?\d{1,2}[.)]|\(?[a-z]\)) ")
_HEADING = re.compile(r"#{1,6} ")
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_BREAK = re.compile(r"\r\n?|\n")
_WRAPPED_LINE = 50  # characters; a shorter line needs other signs that it runs on
_CONTEXT = 40  # characters before a stop that can matter
CAPITALISED = re.compile(r"\b[A-ZÀ-ÖØ-Þ][\w-]+(?: (?:of |the |de )*[A-ZÀ-ÖØ-Þ][\w-]+)*")  # may be a name
has_word = re.compile(r"[^\W_]").search


def normalise(text: str) -> str:
    """One line, single plain spaces, composed accents, and no ligatures or invisible characters."""
    text = _INVISIBLE.sub("", text)
    if not text.isascii():
        text = _LIGATURE.sub(lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def split_sentences(text: str) -> list[str]:
    """A line break ends a sentence."""
    lines = map(normalise, text.split("\n"))
    return [line[start:end] for line in lines for start, end in sentence_spans(line)]


def sentence_spans(text: str) -> Iterator[Span]:
    for line in _LINE.finditer(text):
        start = line.start()
        for ending in _ENDING.finditer(text, *line.span()):
            if _ends_sentence(ending, start):
                yield start, ending.end()
                start = ending.end()
                while text[start].isspace():
                    start += 1
        if has_word(text, start, line.end()):
            yield start, line.end()


def _ends_sentence(ending: re.Match[str], start: int) -> bool:
    text, following = ending.string, ending["next"]
    near = max(start, ending.start() - _CONTEXT)
    if following in ".,;:!?)]" or not has_word(text, near, ending.start()):
        return False
    if _LIST_NUMBER.fullmatch(text, start, ending.end()):
        return False
    before, word = ["", *text[near : ending.start()].replace("(", " ").split()][-2:]
    word, is_capital = word.lstrip("\"'“‘[*_"), following[0].isupper()
    if ending["stop"] != ".":
        is_inside = ending["closers"] or ending["stop"][0] in ".…" or word.istitle()  # "Yahoo! is"
        return not (is_inside and following[0].islower())
    lower, opens = word.lower(), following in _OPENERS
    if ending["footnote"]:
        return is_capital and lower not in _BEFORE_NUMBERS
    if ending["closers"]:
        return not following[0].islower()
    if word.isupper() and len(word) > 1 and word.isalpha():  # "MS" and "CA" are acronyms
        return True
    if lower in _BEFORE_ANYTHING and word != "V":
        return opens and lower in ("st", "dr", "ms")
    if lower in _BEFORE_NUMBERS:
        return is_capital and not any(map(str.isdigit, following)) and len(following) > 1
    if lower in _BEFORE_LOWER_CASE:
        return following.istitle()
    if len(word) == 1 and word.isalpha():
        return opens or (is_capital and (word.islower() or before.lower() in _LETTERED))
    return opens or not (lower in _BEFORE_NAMES or _DOTTED.fullmatch(word))


def split_paragraphs(text: str) -> list[str]:
    """At blank lines. Within a paragraph, only the line breaks that end a sentence are kept."""
    joined, spans = unwrap(text)
    paragraphs = (map(normalise, _BREAK.split(joined[start:end])) for start, end in spans)
    return ["\n".join(lines) for lines in paragraphs]


def unwrap(text: str) -> tuple[str, list[Span]]:
    """The text with its wrapped lines joined, every character in its place, and its paragraphs."""
    lines = [line for line in _LINE.finditer(text) if normalise(line[0])]
    if not lines:
        return text, []
    characters, paragraphs, ran_on = list(text), [lines[0].span()], False
    for before, line in pairwise(lines):
        gap = range(before.end(), line.start())
        if len(_BREAK.findall(text, gap.start, gap.stop)) > 1:
            paragraphs.append(line.span())
            ran_on = False
            continue
        paragraphs[-1] = paragraphs[-1][0], line.end()
        if ran_on := _runs_on(normalise(before[0]), normalise(line[0]), ran_on):
            filler, last = " ", before[0].split()[-1]
            if last[-1] in "-\xad" and last[-2:-1].isalpha() and line[0][0].islower():
                filler = "\xad"  # a soft hyphen, which `normalise` drops
                if last[:-1].lower() not in _HYPHENATED and "-" not in last[:-1]:
                    characters[gap.start - 1] = filler
            characters[gap.start : gap.stop] = filler * len(gap)
    return "".join(characters), paragraphs


def _runs_on(before: str, line: str, ran_on: bool) -> bool:
    """A heading or a list item is a sentence of its own, and a line that was merely full is not."""
    if _HEADING.match(before) or _HEADING.match(line) or _LIST_ITEM.match(line):
        return False
    dangles = before[-1] == "," or before.split()[-1] in _DANGLING or (ran_on and before[-1].isalnum())
    return dangles or len(before) >= _WRAPPED_LINE or line[0].islower()
