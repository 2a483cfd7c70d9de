"""An answer as a span of a passage's tokens, for the pretrained readers and for HGN's.

Shapes: b example, l token.
"""

import re

import torch
from torch import Tensor

from ..pipeline.annotate.sentences import Span

WORD_GOES_ON = re.compile(r"(?<=\w)\w|(?<=\d)[.,]\d|(?<=\d[.,])\d")


def span_mask(blocks: Tensor, longest: int) -> Tensor:
    """From each token's block [b, l] to [b, l, l]: where a start and an end are near enough, in one block."""
    return (blocks[:, :, None] == blocks[:, None]).triu().tril(longest - 1)


def best_spans(scores: Tensor) -> list[tuple[int, int]]:
    """From [b, l, l] to each example's first and last token."""
    starts, ends = torch.unravel_index(scores.flatten(1).argmax(dim=1), scores.shape[1:])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def whole_words(text: str, start: int, end: int) -> Span:
    """The span of characters, widened until it cuts no word and no number."""
    while WORD_GOES_ON.match(text, start):
        start -= 1
    while WORD_GOES_ON.match(text, end):
        end += 1
    return start, end
