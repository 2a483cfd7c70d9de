"""Beam search over a whole batch, with length-normalised scores and blocking of repeats.

Shapes: b example, k beam, t words written, v possible words.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...pipeline.shards import END, PAD, START, UNKNOWN

# From each beam's newest word and the beam that it continues, both [b × k], to probabilities [b × k, v].
Step = Callable[[Tensor, Tensor], Tensor]

_BLOCK = 128  # words
_NO_WORD = -1


class Marks(NamedTuple):
    end: int
    forbidden: Sequence[int]  # with `end`, which is never part of an answer
    repeat: int  # no run of this many words is written twice


_OWN_MARKS = Marks(END, (PAD, UNKNOWN, START, END), 3)


def beam_search(
    step: Step,
    *,
    examples: int,
    beams: int,
    min_words: Tensor | int,
    max_words: int,
    device: torch.device,
    marks: Marks = _OWN_MARKS,
) -> list[list[int]]:
    """Each example's best answer by mean log-probability, without its end mark. `min_words` may be [b]."""
    min_words = torch.as_tensor(min_words, device=device)
    fewest, forbidden = min_words.min().item(), torch.tensor(marks.forbidden, device=device)
    parents = torch.arange(examples * beams, device=device)
    first_beams = parents[::beams, None]
    words = torch.full_like(parents, START)
    written = words.new_empty(examples * beams, 0)
    scores = torch.full((examples, beams), -torch.inf, device=device)
    scores[:, 0] = 0  # the beams start out equal, so only one of them may grow
    best = words.new_full((examples, max_words), _NO_WORD)
    best_scores = torch.full((examples,), -torch.inf, device=device)
    done = torch.zeros(examples, dtype=torch.bool, device=device)

    for length in range(max_words + 1):
        probabilities = step(words, parents)
        endings = scores + probabilities[:, marks.end].clamp(min=1e-30).log().view(examples, beams)
        probabilities.index_fill_(1, forbidden, 0)
        _forbid_repeats(probabilities, written, marks)
        likeliest, candidates = likeliest_words(probabilities, min(beams, probabilities.size(1)))
        scores, chosen = (scores.view(-1, 1) + likeliest.log()).view(examples, -1).topk(beams)

        if length >= fewest:
            if length < max_words:  # an ending counts only if it would have earned a place in the beam
                endings = endings.masked_fill(endings < scores[:, -1:], -torch.inf)
            ending_scores, ending_beams = (endings / (length + 1)).max(dim=1)
            is_better = (ending_scores > best_scores) & ~done & (length >= min_words)
            ended = written[first_beams[:, 0] + ending_beams]
            best[:, :length] = torch.where(is_better[:, None], ended, best[:, :length])
            best_scores = torch.where(is_better, ending_scores, best_scores)
            done |= (best_scores >= scores[:, 0] / (length + 1)) & (length >= min_words)
            if done.all():
                break

        parents = (first_beams + chosen // candidates.size(1)).flatten()
        words = candidates.view(examples, -1).gather(1, chosen).flatten()
        written = torch.cat([written[parents], words[:, None]], dim=1)
    return [[word for word in answer if word != _NO_WORD] for answer in best.tolist()]


def likeliest_words(probabilities: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, but quicker: the k likeliest words lie in the k blocks with the greatest maxima."""
    words = torch.arange(probabilities.size(1), device=probabilities.device)
    blocks = len(words) // _BLOCK
    if blocks <= count:
        return probabilities.topk(count)
    best_blocks = probabilities.unfold(1, _BLOCK, _BLOCK).amax(dim=2).topk(count).indices
    in_blocks = words.unfold(0, _BLOCK, _BLOCK)[best_blocks].flatten(1)
    candidates = torch.cat([in_blocks, words[blocks * _BLOCK :].expand(len(in_blocks), -1)], dim=1)
    likeliest, places = probabilities.gather(1, candidates).topk(count)
    return likeliest, candidates.gather(1, places)


def _forbid_repeats(probabilities: Tensor, written: Tensor, marks: Marks) -> None:
    if written.size(1) >= marks.repeat:
        runs = written.unfold(1, marks.repeat, 1)
        same_start = (runs[..., :-1] == written[:, None, 1 - marks.repeat :]).all(dim=2)
        probabilities.scatter_(1, runs[..., -1].masked_fill(~same_start, marks.end), 0)
