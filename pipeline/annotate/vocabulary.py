"""Count words, choose the vocabulary, and give words their ids."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from ..example import Document
from ..shards import SPECIAL_WORDS, Vocabulary

VOCABULARY_SIZE = 50_000
MAX_COUNTED = 1_000_000  # past this many distinct words the rarer half is dropped, to bound memory


@dataclass
class WordCounts:
    """Document frequencies of words, where a document is one training example."""

    examples: int = 0
    words: Counter[str] = field(default_factory=Counter)  # by lower-cased word
    spellings: Counter[str] = field(default_factory=Counter)  # by exact spelling, in mid-sentence only

    def add(self, document: Document) -> None:
        question, *sentences = document.tokens + document.answer_tokens
        mid_sentence = set(chain.from_iterable(tokens[1:] for tokens in sentences))
        first_words = {tokens[0] for tokens in sentences if tokens}
        self.examples += 1
        self.spellings.update(mid_sentence)  # questions are left out: they are often in title case
        self.words.update({word.lower() for word in mid_sentence.union(question, first_words)})

    def merge(self, other: "WordCounts") -> None:
        self.examples += other.examples
        for mine, theirs in ((self.words, other.words), (self.spellings, other.spellings)):
            mine.update(theirs)
            if len(mine) > MAX_COUNTED:
                for word in _commonest_first(mine)[MAX_COUNTED // 2 :]:
                    del mine[word]

    def vocabulary(self) -> Vocabulary:
        words = _commonest_first(self.words)[: VOCABULARY_SIZE - len(SPECIAL_WORDS)]
        usual = {spelling.lower(): spelling for spelling in reversed(_commonest_first(self.spellings))}
        return Vocabulary(
            words=[*SPECIAL_WORDS, *words],
            spellings=[*SPECIAL_WORDS, *(usual.get(word, word) for word in words)],
            example_counts=[self.examples] * len(SPECIAL_WORDS) + [self.words[word] for word in words],
        )


def _commonest_first(counts: Counter[str]) -> list[str]:
    """The words by falling count. Ties are broken by spelling, so the input's order has no effect."""
    return sorted(sorted(counts, reverse=True), key=counts.__getitem__, reverse=True)


def number_words(sentences: Iterable[list[str]], ids: dict[str, int]) -> tuple[list[list[int]], list[str]]:
    """Returns each sentence's word ids, and the list of out-of-vocabulary words.

    Those words get temporary ids past the end of the vocabulary, so that a pointer generator can copy them.
    """
    unknown: dict[str, int] = {}

    def word_id(word: str) -> int:
        return ids.get(word) or unknown.setdefault(word, len(ids) + len(unknown))

    numbered = [[word_id(token.lower()) for token in tokens] for tokens in sentences]
    return numbered, list(unknown)
