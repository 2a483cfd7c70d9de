"""A backbone's tokens as text, with what it copied spelled as in the source.

A tokenizer loses characters: T5's has no "<" or "±", and reads "m²" as "m2".
Shapes: a answer token, s source token.
"""

from collections.abc import Callable
from itertools import groupby

import numpy as np

from ...decoding.check import UNKNOWN_CHARACTER
from .windows import WindowBatcher

_COPIED = 3  # tokens in a row that are the source's too


class Spelling:
    def __init__(self, batcher: WindowBatcher, piece_of: Callable[[int], str], text: str) -> None:
        """`text` is the source, and `piece_of` gives what a token adds to a text."""
        self.batcher, self.unknown = batcher, batcher.tokenizer.unk_token_id
        encoded = batcher.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        self.tokens = batcher.as_text(encoded.input_ids)
        self.lost: dict[int, str] = {}  # by place: the source's text, where the token's is another
        read = 0  # one character may become several tokens
        for place, (token, (start, end)) in enumerate(zip(self.tokens, encoded.offset_mapping, strict=False)):
            if (piece := piece_of(token)).strip() or token == self.unknown:
                spelled, read = text[max(start, read) : end].strip(), end
                if spelled != piece.strip():
                    self.lost[place] = " " * piece.startswith(" ") + spelled

    def text(self, answer: list[int]) -> str:
        is_same = np.equal.outer(answer, self.tokens)  # [a, s]
        runs = _run_lengths(is_same) + _run_lengths(is_same[::-1, ::-1])[::-1, ::-1] - 1
        spelled = [
            self._spelled(token, int(lengths.argmax()), lengths.max())
            for token, lengths in zip(answer, runs, strict=True)
        ]
        text = ""
        for is_plain, group in groupby(zip(answer, spelled, strict=True), lambda pair: pair[1] is None):
            tokens, pieces = zip(*group, strict=True)
            text += self.batcher.decode(*tokens) if is_plain else "".join(pieces)
        return text

    def _spelled(self, token: int, place: int, run: int) -> str | None:
        """The source's text for a token that is in a `run` of the source's, or None for the token's own."""
        if token == self.unknown:
            return self.lost.get(place) if run > 1 else UNKNOWN_CHARACTER
        return self.lost.get(place) if run >= _COPIED else None


def _run_lengths(is_same: np.ndarray) -> np.ndarray:
    """[a, s]: how many tokens in a row are the same, up to these two."""
    runs = is_same.astype(np.int32)
    for row in range(1, len(runs)):
        runs[row, 1:] *= 1 + runs[row - 1, :-1]
    return runs
