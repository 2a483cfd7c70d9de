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
    examples: int = 0
    words: Counter[str] = field(default_factory=Counter)  # examples that hold a lower-cased word
    spellings: Counter[str] = field(default_factory=Counter)  # examples that spell it so, mid-sentence

    def add(self, document: Document) -> None:
        question, *sentences = document.tokens + document.answer_tokens
        inner = set(chain.from_iterable(tokens[1:] for tokens in sentences))
        self.examples += 1
        self.spellings.update(inner)  # questions are left out: they are often in title case
        self.words.update(set(map(str.lower, inner.union(question, *(tokens[:1] for tokens in sentences)))))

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
    return sorted(sorted(counts, reverse=True), key=counts.__getitem__, reverse=True)


def number_words(sentences: Iterable[list[str]], ids: dict[str, int]) -> tuple[list[list[int]], list[str]]:
    """Word ids, and the words outside the vocabulary. Those get ids past its end, so they can be copied."""
    unknown: dict[str, int] = {}
    numbered = [
        [
            ids.get(word) or unknown.setdefault(word, len(ids) + len(unknown))
            for word in map(str.lower, tokens)
        ]
        for tokens in sentences
    ]
    return numbered, list(unknown)
