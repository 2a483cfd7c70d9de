"""Beam search for the paper's generator, over a whole batch, with length-normalised scores and no repeats.

Shapes: b example, k beam, t words written, v possible words.
"""

from typing import Protocol

import torch
from torch import Tensor

from ...pipeline.shards import END, PAD, START, UNKNOWN

GPU_CHECK_EVERY = 8  # steps between checks for finished examples; each check makes the host wait for the GPU
_NO_WORD = -1


class Step(Protocol):
    def __call__(self, words: Tensor, parents: Tensor, /) -> Tensor:
        """From each beam's newest word and its parent beam, [b × k], to probabilities [b × k, v]."""

    def keep(self, examples: Tensor) -> None:
        """Drops all but these examples. The next call's `parents` still index the beams before the drop."""


def beam_search(
    step: Step, *, examples: int, beams: int, min_words: int, max_words: int, device: torch.device
) -> list[list[int]]:
    """Returns each example's finished answer with the best mean log-probability, without its end token."""
    forbidden = torch.tensor([PAD, UNKNOWN, START, END], device=device)
    answers = torch.full((examples, max_words), _NO_WORD, device=device)
    active = torch.arange(examples, device=device)  # the examples that are still searched
    best = torch.full((examples,), -torch.inf, device=device)  # the score of each one's best finished answer
    done = torch.zeros(examples, dtype=torch.bool, device=device)
    scores = torch.full((examples, beams), -torch.inf, device=device)
    scores[:, 0] = 0  # the beams start out equal, so only one of them may grow
    parents = torch.arange(examples * beams, device=device)
    first_beams, words = parents[::beams, None], torch.full_like(parents, START)
    written = words.new_empty(examples * beams, 0)

    for length in range(max_words + 1):
        probabilities, count = step(words, parents), len(active)
        # Each beam's score if it ended here. Ending is scored apart, so that every beam goes on growing.
        endings = scores + probabilities[:, END].clamp(min=1e-30).log().view(count, beams)
        probabilities.index_fill_(1, forbidden, 0)
        _forbid_repeated_trigrams(probabilities, written)
        likeliest, candidates = probabilities.topk(min(beams, probabilities.size(1)))
        scores, chosen = (scores.view(-1, 1) + likeliest.log()).view(count, -1).topk(beams)
        parents = first_beams[:count] + chosen // candidates.size(1)
        words = candidates.view(count, -1).gather(1, chosen)

        if length >= min_words:
            if length < max_words:  # an ending counts only if it would have earned a place in the beam
                endings = endings.masked_fill(endings < scores[:, -1:], -torch.inf)
            ending, beam = (endings / (length + 1)).max(dim=1)
            is_better = (ending > best) & ~done
            ended = written[first_beams[:count, 0] + beam]
            answers[active, :length] = torch.where(is_better[:, None], ended, answers[active, :length])
            best = torch.where(is_better, ending, best)
            done |= best >= scores[:, 0] / (length + 1)

        if (length + 1) % check_every(device) == 0:
            kept = (~done).nonzero()[:, 0]
            if not len(kept):
                break
            if len(kept) < count:
                step.keep(kept)
                active, best, done, scores, parents, words = (
                    tensor[kept] for tensor in (active, best, done, scores, parents, words)
                )
        parents, words = parents.flatten(), words.flatten()
        written = torch.cat([written[parents], words[:, None]], dim=1)
    return [[word for word in answer if word != _NO_WORD] for answer in answers.tolist()]


def check_every(device: torch.device) -> int:
    return 1 if device.type == "cpu" else GPU_CHECK_EVERY


def _forbid_repeated_trigrams(probabilities: Tensor, written: Tensor) -> None:
    """Zeroes, in place, the probability of each word that would complete a trigram already in `written`."""
    if written.size(1) >= 3:
        follows_last_two = (written[:, :-2] == written[:, -2:-1]) & (written[:, 1:-1] == written[:, -1:])
        # The other positions are pointed at END, whose probability is already zero.
        probabilities.scatter_(1, written[:, 2:].masked_fill(~follows_last_two, END), 0)
