"""Rule-based splitting of text into paragraphs and sentences, in time linear in the text's length."""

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
# After "Inc." or "U.S.", a capitalised word starts a new sentence only if it is one of these.
_OPENERS = _words(
    """A After All Also Although An And As At Because Before Both But By Despite During Each For From He Her
    Here His How However If In It Its Many Most No None Now On Once One Only Other Our She Since So Some Such
    That The Their Then There Therefore These They This Those Though Thus To Today Two Unlike We What When
    Where Which While Who Why With Yet You Your"""
)
# After these words a single letter is a label, and not an initial: "vitamin D." against "Anna D."
_LETTERED = _words("annex appendix class complex grade group hepatitis plan section table type vitamin war")
# A line that ends in one of these words continues on the next line.
_DANGLING = _words("a an and are as at by for from in is of on or than that the to was were with")
# At the end of a line, a hyphen after one of these is real ("well-known"), and not a word break.
_HYPHENATED = _words("all cross double follow full half high long low non self short single so well")

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ufeff]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# A possible end of a sentence: the stop, closing quotes or brackets, any citation or footnote number, and a
# lookahead to the next word.
_ENDING = re.compile(
    r"""(?<![.!?…])(?P<stop>[.!?…]++)(?P<closers>["'”’»)\]*_]*+)
    (?:(?:\[\d[\d,–-]*+\])++|(?<=[a-z)]\.)(?P<footnote>\d{1,3}(?:[,–-]\d{1,3})*+))?
    (?=\s++["'“‘«(\[*_]*+(?P<next>\w{1,40}\.?|\S))""",
    re.VERBOSE,
)
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}")  # "U.S" and "B.Sc", without the last stop
_LIST_NUMBER = re.compile(r"\s*+(?:\d{1,2}\.)++")
_LIST_ITEM = re.compile(r"(?:[-*•–]|\(?\d{1,2}[.)]|\(?[a-z]\)) ")
_HEADING = re.compile(r"#{1,6} ")
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")
_BREAK = re.compile(r"\r\n?|\n")
_WRAPPED_LINE = 50  # characters; a line this long is assumed to have been wrapped
_CONTEXT = 40  # how many characters before a stop are examined
CAPITALISED = re.compile(r"\b[A-ZÀ-ÖØ-Þ][\w-]+(?: (?:of |the |de )*[A-ZÀ-ÖØ-Þ][\w-]+)*")  # may be a name
has_word = re.compile(r"[^\W_]").search


def normalise(text: str) -> str:
    """Puts text on one line in NFC, with single spaces and no ligatures or invisible characters."""
    text = _INVISIBLE.sub("", text)
    if not text.isascii():
        text = _LIGATURE.sub(lambda ligature: unicodedata.normalize("NFKC", ligature[0]), text)
    return " ".join(unicodedata.normalize("NFC", text).split())


def split_sentences(text: str) -> list[str]:
    """The normalised sentences of a text. A line break always ends a sentence."""
    lines = map(normalise, text.split("\n"))
    return [line[start:end] for line in lines for start, end in sentence_spans(line)]


def sentence_spans(text: str) -> Iterator[Span]:
    """Yields the start and end offsets of each sentence."""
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
    """Whether a match of `_ENDING` really ends the sentence that began at the offset `start`."""
    text, following = ending.string, ending["next"]
    near = max(start, ending.start() - _CONTEXT)
    if following in ".,;:!?)]" or not has_word(text, near, ending.start()):
        return False
    if _LIST_NUMBER.fullmatch(text, start, ending.end()):
        return False
    # The last two words before the stop; a missing one is "".
    before, word = ["", *text[near : ending.start()].replace("(", " ").split()][-2:]
    word, next_is_capital = word.lstrip("\"'“‘[*_"), following[0].isupper()
    if ending["stop"] != ".":
        is_inside = ending["closers"] or ending["stop"][0] in ".…" or word.istitle()  # "Yahoo! is"
        return not (is_inside and following[0].islower())
    lower, next_is_opener = word.lower(), following in _OPENERS
    if ending["footnote"]:
        return next_is_capital and lower not in _BEFORE_NUMBERS
    if ending["closers"]:
        return not following[0].islower()
    if word.isupper() and len(word) > 1 and word.isalpha():  # "MS" and "CA" are acronyms
        return True
    if lower in _BEFORE_ANYTHING and word != "V":
        return next_is_opener and lower in ("st", "dr", "ms")  # also street, drive and milliseconds
    if lower in _BEFORE_NUMBERS:
        return next_is_capital and not any(map(str.isdigit, following)) and len(following) > 1
    if lower in _BEFORE_LOWER_CASE:
        return following.istitle()
    if len(word) == 1 and word.isalpha():
        return next_is_opener or (next_is_capital and (word.islower() or before.lower() in _LETTERED))
    return next_is_opener or not (lower in _BEFORE_NAMES or _DOTTED.fullmatch(word))


def split_paragraphs(text: str) -> list[str]:
    """Splits text at blank lines. Within a paragraph, only the line breaks that end a sentence are kept."""
    joined, spans = unwrap(text)
    paragraphs = (map(normalise, _BREAK.split(joined[start:end])) for start, end in spans)
    return ["\n".join(lines) for lines in paragraphs]


def unwrap(text: str) -> tuple[str, list[Span]]:
    """Joins hard-wrapped lines. Returns the new text and the span of each paragraph.

    The new text has the same length as the old, so offsets into one are valid in the other.
    """
    lines = [line for line in _LINE.finditer(text) if normalise(line[0])]
    if not lines:
        return text, []
    characters, paragraphs, was_joined = list(text), [lines[0].span()], False
    for before, line in pairwise(lines):
        gap = range(before.end(), line.start())
        if len(_BREAK.findall(text, gap.start, gap.stop)) > 1:
            paragraphs.append(line.span())
            was_joined = False
            continue
        paragraphs[-1] = paragraphs[-1][0], line.end()
        was_joined = _continues(normalise(before[0]), normalise(line[0]), was_joined)
        if was_joined:
            filler, last = " ", before[0].split()[-1]
            if last[-1] in "-\xad" and last[-2:-1].isalpha() and line[0][0].islower():
                # A hyphenated word. Soft hyphens keep the length the same, and `normalise` drops them later.
                filler = "\xad"
                if last[:-1].lower() not in _HYPHENATED and "-" not in last[:-1]:
                    characters[gap.start - 1] = filler
            characters[gap.start : gap.stop] = filler * len(gap)
    return "".join(characters), paragraphs


def _continues(before: str, line: str, was_joined: bool) -> bool:
    """Whether `line` continues the sentence on the line `before`. A heading or a list item never does.

    `was_joined` says whether `before` itself continued an earlier line.
    """
    if _HEADING.match(before) or _HEADING.match(line) or _LIST_ITEM.match(line):
        return False
    is_unfinished = (
        before[-1] == "," or before.split()[-1] in _DANGLING or (was_joined and before[-1].isalnum())
    )
    return is_unfinished or len(before) >= _WRAPPED_LINE or line[0].islower()
