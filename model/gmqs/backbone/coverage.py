"""Paragraph coverage (--guide) for a backbone: the answer's kth sentence is led to the kth paragraph.

Not in the paper. The lead starts at zero, and stays small where answers do not follow the paragraphs.
Shapes: b example, h head, t answer step (or beam), s source token, v vocabulary.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...decoding.detokenise import SENTENCE_ENDS

_REACH = 2  # paragraphs back and ahead that are told apart
_MOST_LEFT = 3
NO_PARAGRAPH = -1  # of the question and the special tokens


class CoverageBias(nn.Module):
    """`written` [b, t] is the number of sentences that the answer has ended, and `paragraphs` is [b, s]."""

    ends_sentence: Tensor  # [v]

    def __init__(self, heads: int, pieces: list[str]) -> None:
        """`pieces` has the text of each token."""
        super().__init__()
        ends_sentence = torch.tensor([piece.endswith(SENTENCE_ENDS) for piece in pieces])
        self.register_buffer("ends_sentence", ends_sentence, persistent=False)
        self.by_offset = nn.Parameter(torch.zeros(2 * _REACH + 1, heads))
        self.by_paragraphs_left = nn.Parameter(torch.zeros(_MOST_LEFT + 1))

    def attention(self, written: Tensor, paragraphs: Tensor) -> Tensor:
        """[b, h, t, s], by each token's distance in paragraphs from the current one."""
        offsets = (paragraphs[:, None] - written[..., None]).clamp(-_REACH, _REACH) + _REACH
        bias = F.embedding(offsets, self.by_offset) * (paragraphs != NO_PARAGRAPH)[:, None, :, None]
        return bias.permute(0, 3, 1, 2)

    def ending(self, written: Tensor, paragraphs: Tensor) -> Tensor:
        """[b, t], for the logit of the end token."""
        left = paragraphs.amax(dim=1, keepdim=True) + 1 - written
        return self.by_paragraphs_left[left.clamp(0, _MOST_LEFT)]
