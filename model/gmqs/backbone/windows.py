"""Shard rows in a backbone's own tokens, here called pieces, and cut into windows that it can read.

Each window has the question and a part of the document. Together they have all of the document.
Shapes: b example, c window, l piece of a window, p packed pieces (questions first), s piece of a source.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ....pipeline.shards import Row
from ....stems import stems
from ...data.ragged import Ragged
from ..batch import Batch, collate
from ..features import Features, columns, sentence_features, word_cues
from ..ngrams import NO_STEM, Grams, find_grams
from ..settings import Settings

_ROUGE_WORD = re.compile(r"[A-Za-z0-9]+")


@dataclass(frozen=True, kw_only=True)
class PieceFeatures(Features):
    """Its words are pieces. Places count through its windows, laid end to end."""

    windows: list[np.ndarray]
    stems: np.ndarray  # per piece of the document: that of the word which starts there, or ""
    head: int  # pieces before the document's, in every window
    places: np.ndarray  # of `words`
    source: np.ndarray  # the places of what one endless window would hold
    source_sentences: np.ndarray  # the sentence of each of those, or -1


class PieceBatch(NamedTuple):
    graph: Batch
    pieces: Tensor  # [c, l]
    segments: Tensor  # [c, l], 1 from the document's first piece on
    windows: Ragged  # the pieces of each window
    places: Tensor  # [p], in the packed windows
    source: Tensor  # [b, s], likewise
    source_sentences: Tensor  # [b, s], the sentence of each within its document, or -1
    sources: Ragged


class PieceBatcher:
    def __init__(self, settings: Settings, tokenizer: Any, window: int, prefix: str) -> None:
        self.settings, self.tokenizer, self.window = settings, tokenizer, window
        self.columns = tuple(dict.fromkeys((*columns(settings), "question", "sentences", "answer")))
        self.specials = set(tokenizer.all_special_ids)
        # The marks around two texts, such as [CLS] … [SEP] … [SEP].
        pair = tokenizer("a", "b")
        parts = [[at for at, part in enumerate(pair.sequence_ids()) if part == text] for text in (0, 1)]
        self.opening = pair.input_ids[: parts[0][0]] + tokenizer.encode(
            prefix.strip(), add_special_tokens=False
        )
        self.between = pair.input_ids[parts[0][-1] + 1 : parts[1][0]]
        self.closing = pair.input_ids[parts[1][-1] + 1 :]
        self.answer_opening = list(takewhile(self.specials.__contains__, tokenizer.encode("a")))

    def featurise(self, row: Row, random: np.random.Generator | None = None) -> PieceFeatures:
        first, *later = row["sentences"]
        texts = [row["question"], first, *(f" {text}" for text in later), " ".join(row["answer"])]
        encoded = self.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        question, *sentences, answer = map(self._as_text, encoded.input_ids)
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
        piece_stems = _piece_stems(texts[1:-1], encoded.offset_mapping[1:-1], lengths[1:])
        return PieceFeatures(
            words=words,
            lengths=lengths,
            word_cues=word_cues(words, len(question)),
            stems=piece_stems,
            grams=_grams(piece_stems, lengths[1:], texts[-1]),
            # A cut answer gets no end mark: the model must not learn to stop in mid-sentence.
            answer=np.array(
                [*answer, self.tokenizer.eos_token_id or 0][: self.settings.max_answer_words + 1]
            ),
            windows=windows,
            head=len(head),
            places=np.concatenate([len(self.opening) + np.arange(len(question)), in_document]),
            source=np.concatenate([np.arange(len(head)), in_document, closing]),
            source_sentences=np.pad(owners, (len(head), len(closing)), constant_values=-1),
            **sentence_features(row, len(sentences), self.settings),
        )

    def lengths(self, rows: pa.Table) -> np.ndarray:
        nodes = rows["word_ids"].combine_chunks()
        return np.bincount(nodes.value_parent_indices(), nodes.flatten().value_lengths())

    def collate(self, examples: Sequence[PieceFeatures]) -> PieceBatch:
        def joined(arrays: list[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays, dtype=np.int64))

        arrays = [window for example in examples for window in example.windows]
        windows = Ragged.from_lengths(np.array([len(window) for window in arrays]))
        sources = Ragged.from_lengths(np.array([len(example.source) for example in examples]))
        starts = np.cumsum([0, *(sum(map(len, example.windows)) for example in examples[:-1])])
        placed = list(zip(examples, starts, strict=True))
        heads = torch.tensor([example.head for example in examples for _ in example.windows])
        questions, documents = zip(
            *(np.split(own.places + at, own.lengths[:1]) for own, at in placed), strict=True
        )
        return PieceBatch(
            graph=collate(examples),
            pieces=windows.pad(joined(arrays)).masked_fill(~windows.mask, self.tokenizer.pad_token_id),
            segments=(torch.arange(windows.mask.size(1)) >= heads[:, None]).long(),
            windows=windows,
            places=joined([*questions, *documents]),
            source=sources.pad(joined([example.source + start for example, start in placed])),
            source_sentences=sources.pad(joined([example.source_sentences for example in examples])),
            sources=sources,
        )

    def spell(self, piece: int) -> str:
        """What it adds to a text. Decoded alone, it would lose the space before it."""
        before = self.tokenizer.encode("a", add_special_tokens=False)
        return self.tokenizer.decode([*before, piece], skip_special_tokens=True).lstrip()[1:]

    def _as_text(self, pieces: list[int]) -> list[int]:
        """A user's "[SEP]" is no mark. It is read as an unknown piece, and so is a blank text."""
        unknown = self.tokenizer.unk_token_id or self.tokenizer.pad_token_id
        return [unknown if piece in self.specials else piece for piece in pieces] or [unknown]


def _piece_stems(texts: list[str], spans: list[list[tuple[int, int]]], lengths: np.ndarray) -> np.ndarray:
    """A word's first piece stands for the word."""
    found = np.full(lengths.sum(), "", object)
    for text, own, start in zip(texts, spans, lengths.cumsum() - lengths, strict=True):
        words = list(_ROUGE_WORD.finditer(text))
        pieces = np.searchsorted([end for _, end in own[:-1]], [word.start() for word in words], "right")
        found[start + pieces] = ["".join(stems(word[0])) for word in words]
    return found


def _grams(piece_stems: np.ndarray, lengths: np.ndarray, answer: str) -> Grams:
    numbers = {"": NO_STEM}
    keys, wanted = (
        np.array([numbers.setdefault(stem, len(numbers)) for stem in text], int)
        for text in (piece_stems.tolist(), stems(answer))
    )
    return find_grams(keys, lengths, wanted)
