"""Beam search over a whole batch, with length-normalised scores and blocking of repeats.

Shapes: b example, k beam, t words written, v possible words.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from ...pipeline.shards import END, PAD, START, UNKNOWN

GPU_CHECK_EVERY = 8  # words between looks at which examples are done; each look makes the host wait
SHORTFALL = 2.0  # of mean log-probability, for an answer that lacks all of its wanted length
_NO_WORD = -1
_TOKENS_A_WORD = 4  # a repeat is looked for within this many tokens for each of its words


class Step(Protocol):
    def __call__(self, words: Tensor, parents: Tensor, /) -> Tensor:
        """From each beam's newest word and its parent beam, [b × k], to probabilities [b × k, v]."""

    def keep(self, examples: Tensor) -> None:
        """Go on with only these examples. The next call's `parents` still count the beams as they were."""


class SpecialTokens(NamedTuple):
    end: int
    forbidden: Sequence[int]  # with `end`, which is never part of an answer
    repeat: int  # no run of this many words is written twice; 0 allows any
    word_starts: Tensor | None = None  # [v], where a word may be several tokens


WORD_TOKENS = SpecialTokens(END, (PAD, UNKNOWN, START, END), 3)


def beam_search(
    step: Step,
    *,
    examples: int,
    beams: int,
    min_words: Tensor | int,
    max_words: int,
    device: torch.device,
    special: SpecialTokens = WORD_TOKENS,
    wanted_words: Tensor | int = 1,
) -> list[list[list[int]]]:
    """Each example's finished answers, up to `beams`, best first by mean log-probability. None has its end.

    An answer under `wanted_words` is marked down, but may still win. That and `min_words` may be [b].
    """
    forbidden = torch.tensor(special.forbidden, device=device)
    fewest, wanted = (
        torch.as_tensor(own, device=device).expand(examples) for own in (min_words, wanted_words)
    )
    answers = torch.full((examples, beams, max_words), _NO_WORD, device=device)
    active, parents = torch.arange(examples, device=device), torch.arange(examples * beams, device=device)
    first_beams, words = parents[::beams, None], torch.full_like(parents, START)
    written = words.new_empty(examples * beams, 0)
    scores = torch.full((examples, beams), -torch.inf, device=device)
    scores[:, 0] = 0  # the beams start out equal, so only one of them may grow
    answer_scores = torch.full_like(scores, -torch.inf)
    done = torch.zeros(examples, dtype=torch.bool, device=device)

    for length in range(max_words + 1):
        probabilities, count = step(words, parents), len(active)
        endings = scores + probabilities[:, special.end].clamp(min=1e-30).log().view(count, beams)
        probabilities.index_fill_(1, forbidden, 0)
        _forbid_repeats(probabilities, written, special)
        likeliest, candidates = probabilities.topk(min(beams, probabilities.size(1)))
        scores, chosen = (scores.view(-1, 1) + likeliest.log()).view(count, -1).topk(beams)

        if length < max_words:  # an ending counts only if it would have earned a place in the beam
            endings = endings.masked_fill(endings < scores[:, -1:], -torch.inf)
        endings = endings / (length + 1) - SHORTFALL * (1 - length / wanted[:, None]).clamp(min=0)
        endings = endings.masked_fill((done | (length < fewest))[:, None], -torch.inf)
        ended = torch.cat([answers[active, :, :length], written.view(count, beams, length)], dim=1)
        # Stable, so that an empty place keeps ahead of a beam that may not end.
        ranked = torch.cat([answer_scores, endings], dim=1).sort(dim=1, descending=True, stable=True)
        answer_scores = ranked.values[:, :beams]
        answers[active, :, :length] = ended.take_along_dim(ranked.indices[:, :beams, None], dim=1)
        done |= (answer_scores[:, 0] >= scores[:, 0] / (length + 1)) & (length >= fewest)

        parents = first_beams[:count] + chosen // candidates.size(1)
        words = candidates.view(count, -1).gather(1, chosen)
        if (length + 1) % check_every(device) == 0 and len(kept := (~done).nonzero()[:, 0]) < count:
            if not len(kept):
                break
            step.keep(kept)
            active, fewest, wanted, scores, answer_scores, done, parents, words = (
                own[kept] for own in (active, fewest, wanted, scores, answer_scores, done, parents, words)
            )
        parents, words = parents.flatten(), words.flatten()
        written = torch.cat([written[parents], words[:, None]], dim=1)
    found = [[[word for word in answer if word != _NO_WORD] for answer in own] for own in answers.tolist()]
    return [[best, *filter(None, others)] for best, *others in found]


def check_every(device: torch.device) -> int:
    return 1 if device.type == "cpu" else GPU_CHECK_EVERY


def _forbid_repeats(probabilities: Tensor, written: Tensor, special: SpecialTokens) -> None:
    """A repeat is refused at the start of a word. Refused inside one, it would force a misspelling."""
    if not 0 < special.repeat <= written.size(1):
        return
    starts = torch.ones_like(written).bool() if special.word_starts is None else special.word_starts[written]
    reach = _TOKENS_A_WORD * special.repeat
    before = F.pad(written, (reach, 0), value=_NO_WORD).unfold(1, reach, 1).flip(2)  # nearest first
    is_same = (before[:, :-1] == before[:, -1:]).cumprod(dim=2)  # [b × k, t, reach]
    same_words = (is_same * F.pad(starts, (reach, 0)).flip(1)[:, None, :reach]).sum(dim=2)
    is_repeat = starts & (same_words >= special.repeat - 1)
    probabilities.scatter_(1, written.masked_fill(~is_repeat, special.end), 0)
