"""Generates text from passages with a backbone's decoder, through transformers' own `generate`.

Shapes: r passage or beam, t token written.
"""

from itertools import takewhile
from typing import Any

import torch
import transformers
from torch import Tensor

from ..settings import Settings
from .network import BackboneNetwork, Passages

STEP_TOKENS = 48  # with --by-paragraph, the most tokens that are written from one paragraph
_LOOP = 16  # a text that repeats this many tokens in a row is in a loop; parallel sentences share fewer
_WRITTEN_AT_ONCE = {"cpu": 12_288, "cuda": 65_536}  # padded passage tokens in one call, over all beams


class Writer:
    def __init__(self, network: BackboneNetwork, tokenizer: Any, settings: Settings) -> None:
        self.network, self.end, self.beams = network, tokenizer.eos_token_id, settings.beam_size
        self.most_tokens = settings.max_answer_words
        if settings.by_paragraph:
            self.most_tokens = min(self.most_tokens, STEP_TOKENS)
        # The unknown token is allowed, since `Spelling` restores the source's text for it.
        specials = set(tokenizer.all_special_ids) - {self.end, tokenizer.unk_token_id}
        # The model's vocabulary may lack one of the tokenizer's special tokens, or have unused ids.
        size = network.backbone.config.vocab_size
        suppressed = {token for token in specials if token < size} | set(range(len(tokenizer), size))
        # This replaces the model's own settings, which may force a length or forbid repeated words.
        network.backbone.generation_config = transformers.GenerationConfig(
            decoder_start_token_id=network.prompt[0],
            eos_token_id=self.end,
            pad_token_id=tokenizer.pad_token_id,
            num_beams=self.beams,
            min_new_tokens=min(settings.min_answer_words, self.most_tokens),
            max_new_tokens=self.most_tokens,
            suppress_tokens=sorted(suppressed),
        )

    def __call__(self, passages: Passages, chosen: list[int]) -> dict[int, list[int]]:
        """Maps each `chosen` passage to its generated tokens. They lack the end token only if cut short."""
        device, written = passages.mask.device, dict[int, list[int]]()
        most = _WRITTEN_AT_ONCE[device.type] // self.beams
        for group in passages.by_length(torch.tensor(chosen, device=device), most):
            written |= dict(zip(group.tolist(), self.generate(passages.as_inputs(group)), strict=True))
        return written

    def generate(self, inputs: dict[str, Any]) -> list[list[int]]:
        backbone, mask, prompt = self.network.backbone, inputs["attention_mask"], self.network.prompt
        tokens = backbone.generate(
            **inputs,
            decoder_input_ids=torch.tensor([prompt] * len(mask), device=mask.device),
            stopping_criteria=transformers.StoppingCriteriaList([_is_looping]),
        )
        return [self._unpadded(row) for row in tokens[:, len(prompt) :].tolist()]

    def _unpadded(self, tokens: list[int]) -> list[int]:
        if self.end in tokens:
            return tokens[: tokens.index(self.end) + 1]
        padding = self.network.backbone.generation_config.pad_token_id
        return list(takewhile(lambda token: token != padding, tokens))


def _is_looping(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
    """A stopping criterion: whether each row of `tokens` [r, t] ends with a run that it has had before.

    Without it, one text in a loop would hold up its whole batch until the length limit.
    """
    if tokens.size(1) <= _LOOP:
        return tokens.new_zeros(len(tokens), dtype=torch.bool)
    runs = tokens.unfold(1, _LOOP, 1)
    return (runs[:, :-1] == runs[:, -1:]).all(dim=2).any(dim=1)
