"""Beam search over a whole batch, with length-normalised scores and blocking of repeats.

Shapes: b example, k beam, t words written, v possible words.
"""

from collections.abc import Sequence
from itertools import chain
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
    with_greedy: bool = False,
) -> list[list[list[int]]]:
    """Each example's finished answers, up to `beams`, best first by mean log-probability. None has its end.

    An answer under `wanted_words` is marked down, but may still win. That and `min_words` may be [b].
    With `with_greedy`, `step` has one more beam, for greedy search, whose answer is put second. Beams soon
    come to share their first sentence, and greedy search often writes another.
    """
    sizes, forbidden = [beams, *[1] * with_greedy], torch.tensor(special.forbidden, device=device)
    lengths = [torch.as_tensor(words, device=device).expand(examples) for words in (min_words, wanted_words)]
    searches, width = [_Search(size, max_words, *lengths) for size in sizes], sum(sizes)
    parents = torch.arange(examples * width, device=device)
    first_beams, words = parents[::width, None], torch.full_like(parents, START)
    written = words.new_empty(examples * width, 0)

    for length in range(max_words + 1):
        probabilities, count = step(words, parents), len(words) // width
        endings = probabilities[:, special.end].clamp(min=1e-30).log()
        probabilities.index_fill_(1, forbidden, 0)
        _forbid_repeats(probabilities, written, special)
        likeliest, candidates = probabilities.topk(min(beams, probabilities.size(1)))
        by_search = (
            part.unflatten(0, (count, width)).split(sizes, dim=1)
            for part in (endings, likeliest.log(), candidates, written)
        )
        grown = [search.grow(*parts) for search, *parts in zip(searches, *by_search, strict=True)]
        places = [beam + first for (beam, _), first in zip(grown, (0, beams), strict=False)]
        parents = first_beams[:count] + torch.cat(places, dim=1)
        words = torch.cat([word for _, word in grown], dim=1)

        if (length + 1) % check_every(device) == 0:
            kept = (~(searches[0].done & searches[-1].done)).nonzero()[:, 0]
            if not len(kept):
                break
            if len(kept) < count:
                step.keep(kept)
                for search in searches:
                    search.keep(kept)
                parents, words = parents[kept], words[kept]
        parents, words = parents.flatten(), words.flatten()
        written = torch.cat([written[parents], words[:, None]], dim=1)
    found = zip(*(search.finished() for search in searches), strict=True)
    return [[best, *filter(None, [*chain(*greedy), *others])] for (best, *others), *greedy in found]


class _Search:
    """The scores of one search's beams, and its best finished answers. Both are [b, k]."""

    def __init__(self, beams: int, max_words: int, fewest: Tensor, wanted: Tensor) -> None:
        examples, device = len(fewest), fewest.device
        self.fewest, self.wanted, self.active = fewest, wanted, torch.arange(examples, device=device)
        self.answers = torch.full((examples, beams, max_words), _NO_WORD, device=device)
        self.answer_scores = torch.full((examples, beams), -torch.inf, device=device)
        self.scores = self.answer_scores.clone()
        self.scores[:, 0] = 0  # the beams start out equal, so only one of them may grow
        self.done = torch.zeros(examples, dtype=torch.bool, device=device)

    def grow(
        self, endings: Tensor, likeliest: Tensor, words: Tensor, written: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From the log-probabilities of ending and of each beam's likeliest `words`, to parents and words."""
        (_, beams, length), endings = written.shape, self.scores + endings
        self.scores, chosen = (self.scores[..., None] + likeliest).flatten(1).topk(beams)
        if length < self.answers.size(2):  # an ending counts only if it would have earned a place in the beam
            endings = endings.masked_fill(endings < self.scores[:, -1:], -torch.inf)
        endings = endings / (length + 1) - SHORTFALL * (1 - length / self.wanted[:, None]).clamp(min=0)
        endings = endings.masked_fill((self.done | (length < self.fewest))[:, None], -torch.inf)
        ended = torch.cat([self.answers[self.active, :, :length], written], dim=1)
        # Stable, so that an empty place keeps ahead of a beam that may not end.
        ranked = torch.cat([self.answer_scores, endings], dim=1).sort(dim=1, descending=True, stable=True)
        self.answer_scores = ranked.values[:, :beams]
        self.answers[self.active, :, :length] = ended.take_along_dim(ranked.indices[:, :beams, None], dim=1)
        self.done |= (self.answer_scores[:, 0] >= self.scores[:, 0] / (length + 1)) & (length >= self.fewest)
        return chosen // words.size(2), words.flatten(1).gather(1, chosen)

    def keep(self, examples: Tensor) -> None:
        self.active = self.active[examples]
        self.fewest = self.fewest[examples]
        self.wanted = self.wanted[examples]
        self.scores, self.answer_scores = self.scores[examples], self.answer_scores[examples]
        self.done = self.done[examples]

    def finished(self) -> list[list[list[int]]]:
        return [
            [[word for word in answer if word != _NO_WORD] for answer in answers]
            for answers in self.answers.tolist()
        ]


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
