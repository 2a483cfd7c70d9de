"""Answer spans, as used by the pretrained readers and by HGN's reader.

Shapes: b example, l token.
"""

import re

import torch
from torch import Tensor

from ..pipeline.annotate.sentences import Span

# Matches at an offset that is in the middle of a word, or of a number such as 1,500.
MID_WORD = re.compile(r"(?<=\w)\w|(?<=\d)[.,]\d|(?<=\d[.,])\d")


def span_mask(blocks: Tensor, longest: int) -> Tensor:
    """[b, l, l]: true for each (start, end) that lies in one block and spans at most `longest` tokens.

    `blocks` [b, l] holds the id of each token's block, such as its sentence.
    """
    return (blocks[:, :, None] == blocks[:, None]).triu().tril(longest - 1)


def best_spans(scores: Tensor) -> list[tuple[int, int]]:
    """The first and last token of each example's best span, from the spans' `scores` [b, l, l]."""
    starts, ends = torch.unravel_index(scores.flatten(1).argmax(dim=1), scores.shape[1:])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def whole_words(text: str, start: int, end: int) -> Span:
    """The span of characters, widened until it cuts no word and no number."""
    while MID_WORD.match(text, start):
        start -= 1
    while MID_WORD.match(text, end):
        end += 1
    return start, end
