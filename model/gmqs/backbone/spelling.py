"""Decodes a backbone's tokens, and restores the source's spelling wherever they copy the source.

A tokenizer loses characters: T5's has no "<" or "±", and reads "m²" as "m2".
Shapes: a answer token, s source token.
"""

from collections.abc import Callable
from itertools import groupby

import numpy as np

from ...decoding.check import UNKNOWN_CHARACTER
from .windows import WindowBatcher

_MIN_COPIED_RUN = 3  # this many tokens in a row that match the source count as copied


class Spelling:
    def __init__(self, batcher: WindowBatcher, piece_of: Callable[[int], str], text: str) -> None:
        """`text` is the source, and `piece_of` decodes one token, with any space before it."""
        self.batcher, self.unknown = batcher, batcher.tokenizer.unk_token_id
        encoded = batcher.tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        self.tokens = batcher.as_text(encoded.input_ids)
        self.originals: dict[
            int, str
        ] = {}  # by position, the source's text of each token that decodes wrongly
        previous_end = 0  # offsets can overlap, because one character may become several tokens
        spans = zip(self.tokens, encoded.offset_mapping, strict=False)
        for position, (token, (start, end)) in enumerate(spans):
            piece = piece_of(token)
            if piece.strip() or token == self.unknown:
                original = text[max(start, previous_end) : end].strip()
                previous_end = end
                if original != piece.strip():
                    self.originals[position] = f" {original}" if piece.startswith(" ") else original

    def text(self, answer: list[int]) -> str:
        """Decodes `answer`. Each token is aligned with the source where the matching run is longest."""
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

    def _spelled(self, token: int, position: int, run: int) -> str | None:
        """The text that replaces `token`, or None to decode it as usual.

        The token matches the source at `position`, within a run of `run` matching tokens.
        """
        if token == self.unknown:
            return self.originals.get(position) if run > 1 else UNKNOWN_CHARACTER
        return self.originals.get(position) if run >= _MIN_COPIED_RUN else None


def _run_lengths(is_same: np.ndarray) -> np.ndarray:
    """For each answer token and source token, [a, s], the length of the matching run that ends with them."""
    runs = is_same.astype(np.int32)
    for row in range(1, len(runs)):
        runs[row, 1:] *= 1 + runs[row - 1, :-1]
    return runs
