"""From generated word ids back to normal text: letter case, spacing, and one sentence a line."""

import re
from collections import Counter
from itertools import accumulate, chain, pairwise

from nltk.tokenize.treebank import TreebankWordDetokenizer

from ...pipeline.row import Row
from ...pipeline.shards import START, Vocabulary

SENTENCE_ENDS = (".", "!", "?")
_CLOSERS = ("''", ")", "]", *SENTENCE_ENDS)
# NLTK takes these for brackets, and would write "p <0.05" and "age> 70".
_COMPARISONS = {"<": "\ue000", ">": "\ue001"}
_JOINED, _APART = "\ue002", "\ue003"  # stand between two tokens whose spacing is known
_RESTORE = str.maketrans(
    {stand_in: sign for sign, stand_in in _COMPARISONS.items()} | {_JOINED: "", _APART: " "}
)
_DOUBLE_QUOTE = re.compile("``|['‘’]{2}")
_FIRST_WORD = re.compile(r"^(\W*)([a-z][^\sA-Z]*)(?=\s|$)")  # leaves "mRNA" and "iPhone" alone
_detokenize = TreebankWordDetokenizer().detokenize


def detokenise(words: list[int], row: Row, vocabulary: Vocabulary) -> str:
    """`words` are ids as the shards have them. Two that stand together in the source are spaced as there."""
    sentences: list[list[str]] = []
    has_ended, gaps = True, _source_gaps(row)
    for pair, token in zip(pairwise([START, *words]), cased_words(words, row, vocabulary), strict=True):
        if has_ended and sentences and token == sentences[-1][-1] == ".":
            continue
        gap = gaps.get(pair)
        if not sentences or (has_ended and token not in _CLOSERS and gap != _JOINED):
            sentences.append([])
            has_ended, gap = False, None
        sentences[-1] += [*filter(None, [gap]), _COMPARISONS.get(token, token)]
        has_ended = token in SENTENCE_ENDS or (has_ended and token in _CLOSERS)
    return "\n".join(_capitalised(_spaced(tokens)) for tokens in sentences)


def _spaced(tokens: list[str]) -> str:
    text = re.sub(f" ?([{_JOINED}{_APART}]) ?", r"\1", _detokenize(tokens))
    return text.translate(_RESTORE)


def _source_gaps(row: Row) -> dict[tuple[int, int], str]:
    """Whether a space parts two words, where the source first has them together."""
    gaps: dict[tuple[int, int], str] = {}
    for text, tokens, ids in zip(
        [row["question"], *row["sentences"]], row["tokens"], row["word_ids"], strict=True
    ):
        # Tokens keep every character but the spaces, and differ only in their quotation marks.
        starts = {0, *accumulate(map(_length, text.split()))}
        for pair, place in zip(pairwise(ids), accumulate(map(_length, tokens)), strict=False):
            gaps.setdefault(pair, _APART if place in starts else _JOINED)
    return gaps


def _length(text: str) -> int:
    return len(_DOUBLE_QUOTE.sub('"', text))


def cased_words(words: list[int], row: Row, vocabulary: Vocabulary) -> list[str]:
    """A word is spelled as where the document has it after the same word, or else as it usually is."""
    spellings, after = _source_spellings(row, vocabulary), dict[tuple[int, int], str]()
    for ids, tokens in zip(row["word_ids"][:0:-1], row["tokens"][:0:-1], strict=True):
        after.update(zip(pairwise(ids), tokens[1:], strict=True))
    pairs = pairwise([START, *words])
    return [after.get(pair) or spellings.get(pair[1]) or vocabulary.spellings[pair[1]] for pair in pairs]


def _source_spellings(row: Row, vocabulary: Vocabulary) -> dict[int, str]:
    """A capital that starts a sentence, or is in a title, counts only for a word seen nowhere else."""
    nodes = [
        list(zip(ids, tokens, strict=True))
        for ids, tokens in zip(row["word_ids"], row["tokens"], strict=True)
    ]
    unknown = {word: token for word, token in chain.from_iterable(nodes) if word >= len(vocabulary.words)}
    inner: dict[int, Counter[str]] = {}
    for word, token in chain.from_iterable(sentence[1:] for sentence in nodes[1:]):
        inner.setdefault(word, Counter())[token] += 1
    return unknown | {word: counts.most_common(1)[0][0] for word, counts in inner.items()}


def _capitalised(sentence: str) -> str:
    return _FIRST_WORD.sub(lambda match: match[1] + match[2].capitalize(), sentence)
