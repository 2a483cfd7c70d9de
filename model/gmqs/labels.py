"""Which sentences the extractor should choose (eq. 35), and which paragraph each step of an answer is from.

The paper's labels are the sentences with the best ROUGE. An answer and a study's aim both repeat the
question, so those prefer the aim to the findings. Ours first choose a paragraph in a way that does not reward
the question's words. Each sentence of the answer then labels the sentence most like it in that paragraph.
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
# The share of answers that contrast traces to the last paragraph, and its lead over chance. Three sets of
# abstracts have 0.53 to 0.68, where chance is 0.33.
_LEAST_LAST, _LEAST_LEAD = 0.45, 0.12


def sentence_labels(row: Row, settings: Settings, sentences: int) -> list[int]:
    """Among the first `sentences`."""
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
    """Of the first `sentences`. A paragraph that has none is left out."""
    found: dict[int, list[int]] = {}
    for index, paragraph in enumerate(row["paragraphs"][:sentences]):
        found.setdefault(paragraph, []).append(index)
    return found


def steps_by_paragraph(row: Row) -> dict[int, str]:
    """The answer's sentence for each paragraph: in order if they are as many, or else by their words."""
    paragraphs = _paragraph_ngrams(row, sentences_by_paragraph(row))
    if len(row["answer"]) == len(row["titles"]):
        return {paragraph: row["answer"][paragraph] for paragraph in paragraphs}
    return {_likest(step, paragraphs): step for step in reversed(row["answer"])}


def share_by_paragraph(rows: Iterable[Row]) -> float:
    """The share of answers that have a sentence for each of several paragraphs, in their order."""
    return fmean(list(map(_follows_paragraphs, rows)) or [0])


def ends_with_findings(rows: Iterable[Row]) -> bool:
    """Whether the answers come from the last paragraph far more often than by chance, as an abstract's do.

    Contrast then misses that paragraph in many of them, and labels from it alone train a better extractor.
    """
    is_last, chances = [], []
    for row in rows:
        if len(paragraphs := sentences_by_paragraph(row)) > 1:
            is_last.append(_by_contrast(row, paragraphs, [" ".join(row["answer"])]) == [max(paragraphs)])
            chances.append(1 / len(paragraphs))
    if not is_last:
        return False
    noise = 1.5 / math.sqrt(len(is_last))  # three standard errors
    return fmean(is_last) > max(_LEAST_LAST, fmean(chances) + max(_LEAST_LEAD, noise))


def _follows_paragraphs(row: Row) -> bool:
    paragraphs = _paragraph_ngrams(row, sentences_by_paragraph(row))
    if len(paragraphs) < 2 or len(row["answer"]) != len(row["titles"]):
        return False
    in_place = sum(_likest(row["answer"][paragraph], paragraphs) == paragraph for paragraph in paragraphs)
    return in_place >= max(2, len(paragraphs) / 3)  # by chance, one would be


def _by_contrast(row: Row, paragraphs: dict[int, list[int]], lines: list[str]) -> list[int]:
    """For each line, the paragraph that holds most of it, less what that holds of the question."""
    texts, asked = _paragraph_ngrams(row, paragraphs), _ngrams(row["question"])

    def source(wanted: NGrams) -> int:
        return max(texts, key=lambda number: _recall(texts[number], wanted) - _recall(texts[number], asked))

    return [source(_ngrams(line)) for line in lines]


def _likest(step: str, paragraphs: dict[int, NGrams]) -> int:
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
    """ROUGE-1 plus ROUGE-2."""
    return sum(2 * (a & b).total() / max(1, a.total() + b.total()) for a, b in zip(wanted, text, strict=True))


def _recall(text: NGrams, wanted: NGrams) -> float:
    return sum((a & b).total() / max(1, a.total()) for a, b in zip(wanted, text, strict=True))
