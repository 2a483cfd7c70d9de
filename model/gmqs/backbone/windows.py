"""Shard rows in a backbone's own tokens, and cut into windows that it can read.

Each window has the question and a part of the document. Together they have all of the document.
Shapes: b example, c window, l token of a window, p packed tokens (questions first), s token of a source.
"""

import re
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....pipeline.annotate.stems import stems
from ....pipeline.row import Row
from ....pipeline.shards import checksum
from ...data.arrays import Columns
from ...data.ragged import Ragged
from ..batch import Batch, BoundedBatcher, collate
from ..features import EncodedExample, example_of
from ..ngrams import NO_STEM, NGrams, find_ngrams
from ..settings import Settings

_ROUGE_WORD = re.compile(r"[A-Za-z0-9]+")


class WindowExample(EncodedExample):
    """Its words are the backbone's tokens. Places count through its windows, laid end to end."""

    windows: np.ndarray
    window_lengths: np.ndarray
    heads: np.ndarray  # per window, the tokens before the document's
    question_places: np.ndarray
    document_places: np.ndarray
    source: np.ndarray  # the places of what one endless window would hold
    source_sentences: np.ndarray  # the sentence of each of those, or -1


class WindowBatch(NamedTuple):
    graph: Batch
    tokens: Tensor  # [c, l]
    segments: Tensor  # [c, l], 1 from the document's first token on
    windows: Ragged  # the tokens of each window
    places: Tensor  # [p], in the packed windows
    source: Tensor  # [b, s], likewise
    source_sentences: Tensor  # [b, s], the sentence of each within its document, or -1
    sources: Ragged


class WindowBatcher(BoundedBatcher):
    def __init__(self, settings: Settings, tokenizer: Any, window: int, prefix: str) -> None:
        super().__init__(
            settings,
            [checksum(tokenizer.backend_tokenizer.to_str().encode()), window, prefix, settings.decision],
        )
        self.tokenizer, self.window = tokenizer, window
        self.columns = [*self.columns, "question", "sentences", "answer", "decision"]
        self.specials = set(tokenizer.all_special_ids)
        # The special tokens around two texts, such as [CLS] … [SEP] … [SEP].
        pair = tokenizer("a", "b")
        parts = [
            [position for position, part in enumerate(pair.sequence_ids()) if part == text] for text in (0, 1)
        ]
        self.opening = pair.input_ids[: parts[0][0]] + tokenizer.encode(
            prefix.strip(), add_special_tokens=False
        )
        self.between = pair.input_ids[parts[0][-1] + 1 : parts[1][0]]
        self.closing = pair.input_ids[parts[1][-1] + 1 :]
        self.answer_opening = list(takewhile(self.specials.__contains__, tokenizer.encode("a")))

    def encode(self, row: Row) -> WindowExample:
        (question, *sentences, answer), token_stems = self._tokenise(row)
        question, document = question[: self.window // 2], np.fromiter(chain.from_iterable(sentences), int)
        lengths, words = np.array([len(question), *map(len, sentences)]), np.concatenate([question, document])

        head = [*self.opening, *question, *self.between]
        frame = len(head) + len(self.closing)
        parts = np.array_split(document, -(-len(document) // (self.window - frame)))
        windows = [np.array([*head, *part, *self.closing]) for part in parts]
        frames_before = np.arange(len(parts)).repeat([len(part) for part in parts])
        in_document = len(head) + frame * frames_before + np.arange(len(document))
        closing = in_document[-1] + 1 + np.arange(len(self.closing))
        owners = np.arange(len(sentences)).repeat(lengths[1:])
        # A cut answer gets no end token: the model must not learn to stop in mid-sentence.
        ended = np.array([*answer, self.tokenizer.eos_token_id or 0][: self.settings.max_answer_words + 1])
        ngrams = _ngrams(token_stems, lengths[1:], " ".join(row["answer"]))
        return WindowExample(
            **example_of(row, self.settings, words, lengths, ended, ngrams),
            windows=np.concatenate(windows),
            window_lengths=np.array(list(map(len, windows))),
            heads=np.full(len(windows), len(head)),
            question_places=len(self.opening) + np.arange(len(question)),
            document_places=in_document,
            source=np.concatenate([np.arange(len(head)), in_document, closing]),
            source_sentences=np.pad(owners, (len(head), len(closing)), constant_values=-1),
        )

    def _tokenise(self, row: Row) -> tuple[list[list[int]], np.ndarray]:
        """The tokens of the question, each sentence and the answer, and a stem for each of the document's."""
        first, *later = row["sentences"]
        # The generator is told the decision, so that it writes the reasoning for that one.
        told = f" The answer is {row['decision']}." if self.settings.decision and row["decision"] else ""
        texts = [row["question"] + told, first, *(f" {text}" for text in later), " ".join(row["answer"])]
        encoded = self.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        token_stems = _token_stems(texts[1:-1], encoded.offset_mapping[1:-1])
        return list(map(self.as_text, encoded.input_ids)), token_stems

    def training_batch(self, examples: Columns, random: np.random.Generator | None = None) -> WindowBatch:
        def tensor(name: str) -> Tensor:
            return torch.from_numpy(examples[name].values)

        def places(name: str) -> Tensor:
            return tensor(name) + torch.from_numpy(examples[name].spread(examples["windows"].starts()))

        windows = Ragged.from_lengths(examples["window_lengths"].values)
        sources = Ragged.from_lengths(examples["source"].counts)
        return WindowBatch(
            graph=collate(examples),
            tokens=windows.pad(tensor("windows")).masked_fill(~windows.mask, self.tokenizer.pad_token_id),
            segments=(torch.arange(windows.mask.size(1)) >= tensor("heads")[:, None]).long(),
            windows=windows,
            places=torch.cat([places("question_places"), places("document_places")]),
            source=sources.pad(places("source")),
            source_sentences=sources.pad(tensor("source_sentences")),
            sources=sources,
        )

    def decode(self, *tokens: int) -> str:
        """What they add to a text. Decoded alone, they would lose the space before them."""
        before = self.tokenizer.encode("a", add_special_tokens=False)
        return self.tokenizer.decode([*before, *tokens], skip_special_tokens=True).lstrip()[1:]

    def piece_texts(self, size: int) -> list[str]:
        """`decode` of each token. `size` is that of the model's table, which may have spare rows."""
        before, known = self.tokenizer.encode("a", add_special_tokens=False), min(size, len(self.tokenizer))
        pairs = [[*before, token] for token in range(known)]
        texts = self.tokenizer.backend_tokenizer.decode_batch(pairs, skip_special_tokens=True)
        return [text.lstrip()[1:] for text in texts] + [""] * (size - known)

    def as_text(self, tokens: list[int]) -> list[int]:
        """A user's "[SEP]" is no special token. It is read as an unknown token, and so is a blank text."""
        unknown = self.tokenizer.unk_token_id or self.tokenizer.pad_token_id
        return [unknown if token in self.specials else token for token in tokens] or [unknown]


def _token_stems(texts: list[str], spans: list[list[tuple[int, int]]]) -> np.ndarray:
    """A word's first token has the word's stem, and any other's is empty."""
    lengths = np.array([len(offsets) or 1 for offsets in spans])
    found = np.full(lengths.sum(), "", object)
    for text, offsets, start in zip(texts, spans, lengths.cumsum() - lengths, strict=True):
        words = list(_ROUGE_WORD.finditer(text))
        tokens = np.searchsorted([end for _, end in offsets[:-1]], [word.start() for word in words], "right")
        found[start + tokens] = ["".join(stems(word[0])) for word in words]
    return found


def _ngrams(token_stems: np.ndarray, lengths: np.ndarray, answer: str) -> NGrams:
    numbers = {"": NO_STEM}
    keys, wanted = (
        np.array([numbers.setdefault(stem, len(numbers)) for stem in text], int)
        for text in (token_stems.tolist(), stems(answer))
    )
    return find_ngrams(keys, lengths, wanted)
