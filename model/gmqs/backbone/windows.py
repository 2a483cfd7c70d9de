"""Shard rows in a backbone's own tokens, and cut into windows that it can read.

Each window has the question and a part of the document. Together they have all of the document. A passage is
what the decoder writes from: the whole document, or with --by-paragraph each of its paragraphs.
Shapes: c window, l token of a window, p packed tokens (questions first), g passage, s token of a passage.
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
from ..features import NO_NGRAMS, EncodedExample, example_of
from ..labels import sentences_by_paragraph, steps_by_paragraph
from ..ngrams import NO_STEM, NGrams, find_ngrams
from ..settings import Settings

NO_SENTENCE = -1  # of the question and the special tokens
_ROUGE_WORD = re.compile(r"[A-Za-z0-9]+")


class WindowExample(EncodedExample):
    """Its words are the backbone's tokens. Places are indexes into its windows, laid end to end."""

    windows: np.ndarray
    window_lengths: np.ndarray
    heads: np.ndarray  # per window, the tokens before the document's
    question_places: np.ndarray
    document_places: np.ndarray
    passage_places: np.ndarray  # each passage's tokens, with the question once, however many windows it fills
    passage_sentences: np.ndarray  # the sentence of each of those, or NO_SENTENCE
    passage_lengths: np.ndarray
    target_lengths: np.ndarray  # per passage, the tokens of `answer` that are written from it


class WindowBatch(NamedTuple):
    graph: Batch
    tokens: Tensor  # [c, l]
    segments: Tensor  # [c, l], 1 from the document's first token on
    windows: Ragged  # the tokens of each window
    places: Tensor  # [p], in the packed windows
    passage_places: Tensor  # [g, s], likewise
    passage_sentences: Tensor  # [g, s], among the batch's sentences, or NO_SENTENCE
    passages: Ragged  # the tokens of each passage
    targets: Ragged  # the answer's tokens for each passage


class WindowBatcher(BoundedBatcher):
    def __init__(self, settings: Settings, tokenizer: Any, window: int, prefix: str, generates: bool) -> None:
        self.by_paragraph = settings.by_paragraph and generates
        vocabulary = checksum(tokenizer.backend_tokenizer.to_str().encode())
        super().__init__(settings, [vocabulary, window, prefix, self.by_paragraph])
        self.tokenizer, self.window = tokenizer, window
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

    def passages(self, row: Row) -> list[list[int]]:
        """The sentences of each."""
        if self.by_paragraph:
            return list(sentences_by_paragraph(row).values())
        return [list(range(len(row["sentences"])))]

    def encode(self, row: Row) -> WindowExample:
        first, *later = row["sentences"]
        texts = [row["question"], first, *(f" {text}" for text in later)]
        encoded = self.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        question, *sentences = map(self.as_text, encoded.input_ids)
        question = question[: self.window // 2]
        lengths = np.array([len(question), *map(len, sentences)])
        words, targets, ngrams = np.array([*question, *chain(*sentences)]), self._targets(row), NO_NGRAMS
        if self.settings.forecast:
            token_stems = _token_stems(texts[1:], encoded.offset_mapping[1:])
            ngrams = _ngrams(token_stems, lengths[1:], " ".join(row["answer"]))

        head = [*self.opening, *question, *self.between]
        frame, start = len(head) + len(self.closing), 0
        windows, document_places, passage_places, passage_sentences = [], [], [], []
        for passage in self.passages(row):
            tokens = np.concatenate([sentences[index] for index in passage])
            parts = np.array_split(tokens, -(-len(tokens) // (self.window - frame)))
            windows += [np.array([*head, *part, *self.closing]) for part in parts]
            frames_before = np.arange(len(parts)).repeat([len(part) for part in parts])
            inside = start + len(head) + frame * frames_before + np.arange(len(tokens))
            closing = inside[-1] + 1 + np.arange(len(self.closing))
            owners = np.repeat(passage, lengths[1:][passage])
            document_places.append(inside)
            passage_places.append(np.concatenate([start + np.arange(len(head)), inside, closing]))
            passage_sentences.append(np.pad(owners, (len(head), len(closing)), constant_values=NO_SENTENCE))
            start += len(tokens) + frame * len(parts)
        return WindowExample(
            **example_of(
                row,
                self.settings,
                np.arange(len(lengths) - 1),
                words,
                lengths,
                np.array([*chain(*targets)], int),
                ngrams,
            ),
            windows=np.concatenate(windows),
            window_lengths=np.array(list(map(len, windows))),
            heads=np.full(len(windows), len(head)),
            question_places=len(self.opening) + np.arange(len(question)),
            document_places=np.concatenate(document_places),
            passage_places=np.concatenate(passage_places),
            passage_sentences=np.concatenate(passage_sentences),
            passage_lengths=np.array(list(map(len, passage_places))),
            target_lengths=np.array(list(map(len, targets))),
        )

    def _targets(self, row: Row) -> list[list[int]]:
        """What to write from each passage. A paragraph that has no sentence in the answer teaches nothing."""
        texts = [" ".join(row["answer"])]
        if self.by_paragraph:
            steps = steps_by_paragraph(row)
            texts = [steps.get(paragraph, "") for paragraph in sentences_by_paragraph(row)]
        encoded = self.tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        # A cut answer gets no end token: the model must not learn to stop in mid-sentence.
        end, most = self.tokenizer.eos_token_id or 0, self.settings.max_answer_words + 1
        return [
            [*self.as_text(tokens), end][:most] if text else []
            for text, tokens in zip(texts, encoded, strict=True)
        ]

    def training_batch(self, examples: Columns, random: np.random.Generator | None = None) -> WindowBatch:
        def tensor(name: str) -> Tensor:
            return torch.from_numpy(examples[name].values)

        def in_batch(name: str, counted: str = "windows") -> Tensor:
            """From indexes into one example's `counted` to indexes into the batch's."""
            return tensor(name) + torch.from_numpy(examples[name].spread(examples[counted].starts()))

        windows, passages, targets = (
            Ragged.from_lengths(examples[f"{name}_lengths"].values)
            for name in ("window", "passage", "target")
        )
        sentences = in_batch("passage_sentences", "sentence_lengths")
        sentences = sentences.masked_fill(tensor("passage_sentences") == NO_SENTENCE, NO_SENTENCE)
        return WindowBatch(
            graph=collate(examples),
            tokens=windows.pad(tensor("windows")).masked_fill(~windows.mask, self.tokenizer.pad_token_id),
            segments=(torch.arange(windows.mask.size(1)) >= tensor("heads")[:, None]).long(),
            windows=windows,
            places=torch.cat([in_batch("question_places"), in_batch("document_places")]),
            passage_places=passages.pad(in_batch("passage_places")),
            passage_sentences=passages.pad(sentences).masked_fill(~passages.mask, NO_SENTENCE),
            passages=passages,
            targets=targets,
        )

    def decode(self, *tokens: int) -> str:
        """What they add to a text. Decoded alone, they would lose the space before them."""
        before = self.tokenizer.encode("a", add_special_tokens=False)
        return self.tokenizer.decode([*before, *tokens], skip_special_tokens=True).lstrip()[1:]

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
