"""The default reader, in 8-bit integers. Its answer counts only if it occurs in one sentence of the text."""

import re
from collections.abc import Sequence
from math import log

import ctranslate2
import numpy as np

from ..model.prompts import NO_ANSWER, READER, Prompt, SpanAnswer
from ..model.revisions import REVISIONS
from ..pipeline.annotate.sentences import Span, has_word
from .quantized import load_tokenizer, placement, quantized

# The likeliest answer may decline or be invented, so this many first tokens are each decoded greedily.
_FIRST_TOKENS = 4
_ANSWER_TOKENS = 24
_EPSILON = 1e-3  # keeps the probability of declining away from 0 and 1


class QuantizedReader:
    def __init__(self, device: str) -> None:
        folder = quantized(READER, REVISIONS[READER])
        self.tokenizer = load_tokenizer(folder)
        self.model = ctranslate2.Translator(str(folder), **placement(device))

    def read(self, prompts: Sequence[Prompt]) -> list[SpanAnswer]:
        return [self._read(prompt) for prompt in prompts]

    def _read(self, prompt: Prompt) -> SpanAnswer:
        (written,) = self.model.translate_batch(
            [[self.tokenizer.id_to_token(id) for id in self.tokenizer.encode(prompt.text).ids]],
            beam_size=1,
            num_hypotheses=_FIRST_TOKENS,
            return_alternatives=True,
            return_scores=True,
            length_penalty=0,
            max_input_length=0,
            max_decoding_length=_ANSWER_TOKENS,
        )
        declining, spans = 0.0, list[tuple[float, Span]]()
        for tokens, score in zip(written.hypotheses, written.scores, strict=True):
            if "".join(tokens).strip("▁").lower() == NO_ANSWER:
                declining += np.exp(score)
            elif span := _span_of(tokens, prompt):
                spans.append((score, span))
        declining = float(np.clip(declining, _EPSILON, 1 - _EPSILON))
        answerable = log(1 / declining - 1)
        if not spans:
            return SpanAnswer("", None, 0, answerable)
        score, span = max(spans)
        return SpanAnswer(prompt.context[slice(*span)], span, min(0, score - log(1 - declining)), answerable)


def _span_of(tokens: list[str], prompt: Prompt) -> Span | None:
    """Find the generated tokens in one sentence of the prompt, as whole words and whole numbers.

    T5 writes <unk> for characters such as "ł" and "{", so <unk> matches any but ASCII letters and digits.
    """
    text = "".join(tokens).replace("▁", " ").strip(" .,;:")
    if not has_word(text.replace("<unk>", "")):
        return None
    words = r"\s*".join(map(re.escape, text.split())).replace("<unk>", r"[^\sA-Za-z0-9]+")
    pattern = re.compile(rf"(?<!\w)(?<!\d[.,](?=\d)){words}(?!\w|(?<=\d)[.,]\d)", re.IGNORECASE)
    found = (pattern.search(prompt.context, start, end) for start, end in prompt.sentences)
    return next((match.span() for match in found if match), None)
