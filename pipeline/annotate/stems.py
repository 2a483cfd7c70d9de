"""ROUGE's tokenising and stemming, shared by the oracle labels and the scores so that they agree."""

from functools import lru_cache
from itertools import chain

from rouge_score.tokenizers import DefaultTokenizer

# rouge-score stems every occurrence of a word anew, which is most of its time.
_word_stems = lru_cache(maxsize=1 << 17)(DefaultTokenizer(use_stemmer=True).tokenize)


def stems(text: str) -> list[str]:
    return list(chain.from_iterable(map(_word_stems, text.split())))
