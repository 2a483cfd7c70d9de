"""Guided decoding (--forecast-pull): search favours the n-grams that the n-gram head expects in the answer.

Not in the paper. The likeliest wording is seldom the one with the most of the answer's content.
Shapes: b example, k beam, w document token, c candidate, v vocabulary, 2 a word and a pair.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..gmqs.batch import Batch
from ..gmqs.heads import NGramOdds
from ..gmqs.ngrams import NO_STEM
from .beam_search import Step
from .selection import PAIR_WEIGHT

_CANDIDATES = 8  # the likeliest next tokens of each beam; no other gains anything


class GuidedStep:
    """A `Step` whose probabilities are multiplied by exp(pull × the matches that a token should add).

    Tokens are compared by their stems. A word of several tokens gains at its first.
    """

    def __init__(self, step: Step, odds: NGramOdds, batch: Batch, stem_of: Tensor, pull: float) -> None:
        """`stem_of` [v] numbers each token's stem, with NO_STEM for punctuation."""
        self.step, self.stem_of, self.pull, self.falls = step, stem_of, pull, odds.falls.float()
        documents = batch.documents
        words = documents.pad(batch.words[batch.questions.cells.size(0) :])
        self.stems = self._stems(words).masked_fill(~documents.mask, NO_STEM)  # [b, w]
        places = torch.arange(words.size(1), device=words.device) * (self.stems != NO_STEM)
        self.stems_before = self.stems.gather(1, F.pad(places.cummax(dim=1).values, (1, -1)))
        # Each n-gram is counted at its first place.
        log_odds = odds.log_odds.float().masked_fill(batch.ngram_ranks != 1, -torch.inf)
        self.log_odds = documents.pad(log_odds).masked_fill(~documents.mask[..., None], -torch.inf)
        self.written: Tensor | None = None  # [b × k, w, 2], how often each beam has each n-gram
        self.last = torch.empty(0)  # [b × k], the stem of each beam's last token that has one

    def keep(self, examples: Tensor) -> None:
        self.step.keep(examples)
        self.stems, self.stems_before = self.stems[examples], self.stems_before[examples]
        self.log_odds = self.log_odds[examples]

    def __call__(self, tokens: Tensor, parents: Tensor) -> Tensor:
        if self.written is None:
            self.written = self.log_odds.new_zeros(len(tokens), *self.log_odds.shape[1:])
            self.last = torch.full_like(tokens, NO_STEM)
        else:
            stems, self.last = self._stems(tokens), self.last[parents]
            self.written = self.written[parents] + self._matches(stems[:, None])[:, 0]
            self.last = torch.where(stems == NO_STEM, self.last, stems)
        probabilities = self.step(tokens, parents)
        likeliest, candidates = probabilities.topk(min(_CANDIDATES, probabilities.size(1)))
        log_odds = self.log_odds.repeat_interleave(len(tokens) // len(self.stems), dim=0)
        chances = (log_odds - self.falls * self.written.log1p()).sigmoid()  # of one more in the answer
        words, pairs = (self._matches(self._stems(candidates)) * chances[:, None]).amax(dim=2).unbind(dim=2)
        factors = (self.pull * (words + PAIR_WEIGHT * pairs)).exp()
        return probabilities.scatter_(1, candidates, likeliest * factors)

    def _stems(self, tokens: Tensor) -> Tensor:
        """A word that can only be copied is its own stem."""
        size = len(self.stem_of)
        return torch.where(tokens < size, self.stem_of[tokens.clamp(max=size - 1)], tokens)

    def _matches(self, stems: Tensor) -> Tensor:
        """From [b × k, c] to [b × k, c, w, 2]: the document's words and pairs that each would complete."""
        examples = len(self.stems)
        stems = stems.view(examples, -1, stems.size(1), 1)
        is_word = (stems == self.stems[:, None, None]) & (stems != NO_STEM)
        follows = self.last.view(examples, -1, 1, 1) == self.stems_before[:, None, None]
        return torch.stack([is_word, is_word & follows], dim=4).flatten(0, 1)
