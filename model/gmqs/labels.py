"""The extractor's labels (eq. 35), and the paragraph that each step (sentence) of an answer comes from.

ROUGE labels are the sentences that overlap most with the answer. An answer and a study's aim both repeat the
question, so ROUGE labels prefer the aim to the findings. Our labels first choose a paragraph, in a way that
does not reward the question's words. Each sentence of the answer then labels the most similar sentence there.
"""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean

from ...pipeline.annotate.stems import stems
from ...pipeline.row import Row
from ...pipeline.shards import oracle_within
from .settings import Settings

NGrams = tuple[Counter, Counter]  # of words, and of word pairs
# The thresholds of `ends_with_findings`: the share of answers that come from the last paragraph, and its
# margin over chance. In three sets of abstracts the share is 0.53 to 0.68, where chance is 0.33.
_MIN_SHARE_FROM_LAST, _MIN_MARGIN = 0.45, 0.12


def sentence_labels(row: Row, settings: Settings, sentences: int) -> list[int]:
    """The indexes of the sentences that the extractor should choose, among the first `sentences`."""
    if settings.supporting_facts:
        return [index for index in row["support"] if index < sentences]
    if settings.sentence_labels == "rouge":
        return oracle_within(row, sentences)
    paragraphs, texts = sentences_by_paragraph(row, sentences), list(map(_ngrams, row["sentences"]))
    if settings.by_paragraph:
        sources = [(step, paragraph) for paragraph, step in steps_by_paragraph(row).items()]
    elif settings.sentence_labels == "findings":
        sources = [(line, row["paragraphs"][-1]) for line in row["answer"]]
    else:
        sources = list(zip(row["answer"], _by_contrast(row, paragraphs, row["answer"]), strict=True))
    labels: list[int] = []
    for line, paragraph in sources:
        wanted = _ngrams(line)
        overlaps = {index: _f1(texts[index], wanted) for index in paragraphs.get(paragraph, ())}
        if any(overlaps.values()):
            labels.append(max(overlaps, key=overlaps.__getitem__))
    return labels


def sentences_by_paragraph(row: Row, sentences: int | None = None) -> dict[int, list[int]]:
    """Each paragraph's sentence indexes, among the first `sentences`. A paragraph with none is left out."""
    found: dict[int, list[int]] = {}
    for index, paragraph in enumerate(row["paragraphs"][:sentences]):
        found.setdefault(paragraph, []).append(index)
    return found


def steps_by_paragraph(row: Row) -> dict[int, str]:
    """Maps paragraphs to the answer's sentences.

    If there are as many of each, they are paired in order. Otherwise each sentence of the answer goes with
    the most similar paragraph, and a paragraph that gets several keeps the first.
    """
    paragraphs = _paragraph_ngrams(row, sentences_by_paragraph(row))
    if len(row["answer"]) == len(row["titles"]):
        return {paragraph: row["answer"][paragraph] for paragraph in paragraphs}
    return {_most_similar(step, paragraphs): step for step in reversed(row["answer"])}


def share_by_paragraph(rows: Iterable[Row]) -> float:
    """The share of rows whose answer has one sentence for each paragraph, in the paragraphs' order."""
    return fmean(list(map(_follows_paragraphs, rows)) or [0])


def ends_with_findings(rows: Iterable[Row]) -> bool:
    """Whether the answers come from the last paragraph far more often than by chance, as an abstract's do.

    On such data `contrast` labels still miss the last paragraph for many answers, so `findings` labels, which
    always take it, train a better extractor.
    """
    is_last, chances = [], []
    for row in rows:
        if len(paragraphs := sentences_by_paragraph(row)) > 1:
            is_last.append(_by_contrast(row, paragraphs, [" ".join(row["answer"])]) == [max(paragraphs)])
            chances.append(1 / len(paragraphs))
    if not is_last:
        return False
    noise = 1.5 / math.sqrt(len(is_last))  # three standard errors
    return fmean(is_last) > max(_MIN_SHARE_FROM_LAST, fmean(chances) + max(_MIN_MARGIN, noise))


def _follows_paragraphs(row: Row) -> bool:
    paragraphs = _paragraph_ngrams(row, sentences_by_paragraph(row))
    if len(paragraphs) < 2 or len(row["answer"]) != len(row["titles"]):
        return False
    matches = sum(_most_similar(row["answer"][number], paragraphs) == number for number in paragraphs)
    return matches >= max(2, len(paragraphs) / 3)  # chance alone would give one match


def _by_contrast(row: Row, paragraphs: dict[int, list[int]], lines: list[str]) -> list[int]:
    """For each line, the paragraph with the highest recall of the line minus recall of the question."""
    texts, question = _paragraph_ngrams(row, paragraphs), _ngrams(row["question"])

    def source(line: NGrams) -> int:
        return max(texts, key=lambda number: _recall(texts[number], line) - _recall(texts[number], question))

    return [source(_ngrams(line)) for line in lines]


def _most_similar(step: str, paragraphs: dict[int, NGrams]) -> int:
    wanted = _ngrams(step)
    return max(paragraphs, key=lambda number: _f1(paragraphs[number], wanted))


def _paragraph_ngrams(row: Row, paragraphs: dict[int, list[int]]) -> dict[int, NGrams]:
    return {
        number: _ngrams(" ".join(row["sentences"][index] for index in sentences))
        for number, sentences in paragraphs.items()
    }


def _ngrams(text: str) -> NGrams:
    words = stems(text)
    return Counter(words), Counter(pairwise(words))


def _f1(text: NGrams, wanted: NGrams) -> float:
    """ROUGE-1 F1 plus ROUGE-2 F1."""
    return sum(2 * (a & b).total() / max(1, a.total() + b.total()) for a, b in zip(wanted, text, strict=True))


def _recall(text: NGrams, wanted: NGrams) -> float:
    """The share of the words of `wanted` that `text` has, plus the share of its word pairs."""
    return sum((a & b).total() / max(1, a.total()) for a, b in zip(wanted, text, strict=True))
