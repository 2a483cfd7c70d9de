"""Coverage by paragraph: the answer's kth sentence is led to the document's kth paragraph.

Not in the paper. The lead is learned, so it fades on data whose answers do not follow their paragraphs.
Shapes: b example, t answer step (or beam), m sentence, s source word, h head, d width.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ragged import Layout
from .batch import Batch
from .settings import Settings

SENTENCE_ENDS = (".", "!", "?")
_OFFSET_PRIORS = (0.0, 0.0, 2.0, 0.0, 0.0)  # from two or more paragraphs back, to two or more ahead
_MOST_LEFT = 6
_QUESTION = -1  # as a paragraph


class Outline(NamedTuple):
    sentences: Tensor  # [b, m], the paragraph of each
    words: Tensor  # [b, s], likewise


class Guide(nn.Module):
    """`written` [b, t] is always the number of sentences that the answer has ended."""

    ends: Tensor

    def __init__(self, settings: Settings, sentence_ends: Sequence[int]) -> None:
        super().__init__()
        self.heads = settings.heads
        self.register_buffer("ends", torch.tensor(sentence_ends, dtype=torch.long), persistent=False)
        self.left = nn.Embedding(_MOST_LEFT + 2, settings.width)
        self.offsets = nn.Linear(settings.width, len(_OFFSET_PRIORS))
        self.offsets.bias = nn.Parameter(torch.tensor(_OFFSET_PRIORS))

    def remember(self, batch: Batch) -> Outline:
        in_document = batch.documents.pad(batch.paragraphs[batch.sentences.rows()])
        words = F.pad(in_document, (batch.questions.mask.size(1), 0), value=_QUESTION)
        return Outline(batch.outlines.pad(batch.paragraphs), words)

    def is_end(self, words: Tensor) -> Tensor:
        return (words[..., None] == self.ends).any(dim=-1)

    def progress(self, written: Tensor, outline: Outline) -> Tensor:
        """[b, t, d], for the decoder's input: how many paragraphs are left, so that it knows when to stop."""
        left = outline.sentences.amax(dim=1, keepdim=True) + 1 - written
        return self.left(left.clamp(-1, _MOST_LEFT) + 1)

    def view(self, written: Tensor, outline: Outline) -> Tensor:
        """[b, h, t, s], for eq. 20: half of the heads see only the question and the current paragraph."""
        paragraphs = outline.words[:, None]
        is_near = (paragraphs == written[..., None]) | (paragraphs == _QUESTION)
        sees_all = torch.arange(self.heads, device=written.device) >= self.heads // 2
        return is_near[:, None] | sees_all[:, None, None]

    def bonus(self, states: Tensor, steps: Layout, written: Tensor, outline: Outline) -> Tensor:
        """[b, t, m], for the pointer, by each sentence's distance in paragraphs from the current one."""
        reach = len(_OFFSET_PRIORS) // 2
        offsets = (outline.sentences[:, None] - written[..., None]).clamp(-reach, reach) + reach
        return steps.pad(self.offsets(states)).gather(2, offsets)
