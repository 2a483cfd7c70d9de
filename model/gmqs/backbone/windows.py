"""Tokenises shard rows for a backbone, and cuts them into windows that fit its encoder.

A passage is the text that the decoder writes from: the whole document, or with --by-paragraph one paragraph.
A window is one input of the encoder: the question, followed by a part of one passage. Together the windows
cover the whole document.
Shapes: c window, l token of a window, p packed tokens (questions first), g passage, s token of a passage.
"""

import math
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
from ..features import NO_NGRAMS, EncodedExample, build_example
from ..labels import sentences_by_paragraph, steps_by_paragraph
from ..ngrams import NO_STEM, NGrams, find_ngrams
from ..settings import Settings

NO_SENTENCE = -1  # the sentence index of the question's tokens and of special tokens
_ROUGE_WORD = re.compile(r"[A-Za-z0-9]+")


class WindowExample(EncodedExample):
    """An example whose words are the backbone's tokens. The fields named `*_indexes` index `windows`."""

    windows: np.ndarray  # the tokens of all the windows, end to end
    window_lengths: np.ndarray
    head_lengths: np.ndarray  # per window, the number of tokens before the document's
    question_indexes: np.ndarray
    document_indexes: np.ndarray
    passage_indexes: np.ndarray  # each passage's tokens, without the question repeated for each window
    passage_sentences: np.ndarray  # the sentence of each of those tokens, or NO_SENTENCE
    passage_lengths: np.ndarray
    target_lengths: np.ndarray  # per passage, the tokens of `answer` that are written from it


class WindowBatch(NamedTuple):
    graph: Batch
    tokens: Tensor  # [c, l]
    segments: Tensor  # [c, l], 1 from the document's first token on
    windows: Ragged  # the tokens of each window
    word_indexes: Tensor  # [p], of the questions' and the documents' tokens in the packed windows
    passage_indexes: Tensor  # [g, s], of the passages' tokens in the packed windows
    passage_sentences: Tensor  # [g, s], each token's index among the batch's sentences, or NO_SENTENCE
    passages: Ragged  # the tokens of each passage
    targets: Ragged  # the answer's tokens for each passage


class WindowBatcher(BoundedBatcher):
    def __init__(self, settings: Settings, tokenizer: Any, window: int, prefix: str, generates: bool) -> None:
        self.by_paragraph = settings.by_paragraph and generates
        vocabulary = checksum(tokenizer.backend_tokenizer.to_str().encode())
        super().__init__(settings, [vocabulary, window, prefix, self.by_paragraph])
        self.tokenizer, self.window = tokenizer, window
        self.specials = set(tokenizer.all_special_ids)
        # Find the special tokens that the tokenizer puts around two texts, such as [CLS] … [SEP] … [SEP].
        pair = tokenizer("a", "b")
        first = [position for position, text in enumerate(pair.sequence_ids()) if text == 0]
        second = [position for position, text in enumerate(pair.sequence_ids()) if text == 1]
        prefix_tokens = tokenizer.encode(prefix.strip(), add_special_tokens=False)
        self.opening = pair.input_ids[: first[0]] + prefix_tokens
        self.between = pair.input_ids[first[-1] + 1 : second[0]]
        self.closing = pair.input_ids[second[-1] + 1 :]
        # The special tokens that start a single text, such as BART's <s>. The decoder is given them.
        self.answer_opening = list(takewhile(lambda token: token in self.specials, tokenizer.encode("a")))

    def passages(self, row: Row) -> list[list[int]]:
        """The sentence indexes of each of the row's passages."""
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
        words, targets = np.array([*question, *chain(*sentences)]), self._targets(row)
        ngrams = NO_NGRAMS
        if self.settings.forecast:
            token_stems = _token_stems(texts[1:], encoded.offset_mapping[1:])
            ngrams = _ngrams(token_stems, lengths[1:], " ".join(row["answer"]))

        head = [*self.opening, *question, *self.between]
        overhead = len(head) + len(self.closing)  # the tokens of a window that are not the document's
        start = 0  # the index of the current passage's first window token
        windows, document_indexes, passage_indexes, passage_sentences = [], [], [], []
        for passage in self.passages(row):
            tokens = np.concatenate([sentences[index] for index in passage])
            parts = np.array_split(tokens, math.ceil(len(tokens) / (self.window - overhead)))
            windows += [np.array([*head, *part, *self.closing]) for part in parts]
            window_of_token = np.arange(len(parts)).repeat([len(part) for part in parts])
            body = start + len(head) + overhead * window_of_token + np.arange(len(tokens))
            document_indexes.append(body)
            # The decoder sees the first window's head, all the document's tokens, and the last one's closing.
            closing = body[-1] + 1 + np.arange(len(self.closing))
            passage_indexes.append(np.concatenate([start + np.arange(len(head)), body, closing]))
            sentence_of_token = np.repeat(passage, lengths[1:][passage])
            passage_sentences.append(
                np.pad(sentence_of_token, (len(head), len(closing)), constant_values=NO_SENTENCE)
            )
            start += len(tokens) + overhead * len(parts)

        read, answer = np.arange(len(sentences)), np.array([*chain(*targets)], int)
        return WindowExample(
            **build_example(row, self.settings, read, words, lengths, answer, ngrams),
            windows=np.concatenate(windows),
            window_lengths=np.array(list(map(len, windows))),
            head_lengths=np.full(len(windows), len(head)),
            question_indexes=len(self.opening) + np.arange(len(question)),
            document_indexes=np.concatenate(document_indexes),
            passage_indexes=np.concatenate(passage_indexes),
            passage_sentences=np.concatenate(passage_sentences),
            passage_lengths=np.array(list(map(len, passage_indexes))),
            target_lengths=np.array(list(map(len, targets))),
        )

    def _targets(self, row: Row) -> list[list[int]]:
        """The target tokens for each passage. A paragraph that has no sentence in the answer gets none."""
        texts = [" ".join(row["answer"])]
        if self.by_paragraph:
            steps = steps_by_paragraph(row)
            texts = [steps.get(paragraph, "") for paragraph in sentences_by_paragraph(row)]
        encoded = self.tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        # A truncated answer gets no end token: the model must not learn to stop in mid-sentence.
        end, most = self.tokenizer.eos_token_id or 0, self.settings.max_answer_words + 1
        return [
            [*self.as_text(tokens), end][:most] if text else []
            for text, tokens in zip(texts, encoded, strict=True)
        ]

    def training_batch(self, examples: Columns, random: np.random.Generator | None = None) -> WindowBatch:
        def tensor(name: str) -> Tensor:
            return torch.from_numpy(examples[name].values)

        def in_batch(name: str, counted: str = "windows") -> Tensor:
            """The column `name`, which indexes each example's own `counted`, shifted to index the batch's."""
            return tensor(name) + torch.from_numpy(
                examples[name].repeat_per_value(examples[counted].starts())
            )

        windows, passages, targets = (
            Ragged.from_lengths(examples[f"{name}_lengths"].values)
            for name in ("window", "passage", "target")
        )
        sentences = in_batch("passage_sentences", "sentence_lengths")
        sentences = sentences.masked_fill(tensor("passage_sentences") == NO_SENTENCE, NO_SENTENCE)
        return WindowBatch(
            graph=collate(examples),
            tokens=windows.pad(tensor("windows")).masked_fill(~windows.mask, self.tokenizer.pad_token_id),
            segments=(torch.arange(windows.mask.size(1)) >= tensor("head_lengths")[:, None]).long(),
            windows=windows,
            word_indexes=torch.cat([in_batch("question_indexes"), in_batch("document_indexes")]),
            passage_indexes=passages.pad(in_batch("passage_indexes")),
            passage_sentences=passages.pad(sentences).masked_fill(~passages.mask, NO_SENTENCE),
            passages=passages,
            targets=targets,
        )

    def decode(self, *tokens: int) -> str:
        """Decodes `tokens` after a dummy word, because on their own they would lose their leading space."""
        before = self.tokenizer.encode("a", add_special_tokens=False)
        return self.tokenizer.decode([*before, *tokens], skip_special_tokens=True).lstrip()[1:]

    def as_text(self, tokens: list[int]) -> list[int]:
        """Replaces special tokens, such as a "[SEP]" in a user's text, with the unknown token.

        A blank text becomes one unknown token, so that every sentence has a state.
        """
        unknown = self.tokenizer.unk_token_id or self.tokenizer.pad_token_id
        return [unknown if token in self.specials else token for token in tokens] or [unknown]


def _token_stems(texts: list[str], spans: list[list[tuple[int, int]]]) -> np.ndarray:
    """A stem for each token of `texts`: a word's first token gets the word's stem, and the others get ""."""
    lengths = np.array([len(offsets) or 1 for offsets in spans])
    found = np.full(lengths.sum(), "", object)
    for text, offsets, start in zip(texts, spans, lengths.cumsum() - lengths, strict=True):
        words = list(_ROUGE_WORD.finditer(text))
        tokens = np.searchsorted([end for _, end in offsets[:-1]], [word.start() for word in words], "right")
        found[start + tokens] = ["".join(stems(word[0])) for word in words]
    return found


def _ngrams(token_stems: np.ndarray, lengths: np.ndarray, answer: str) -> NGrams:
    ids = {"": NO_STEM}

    def numbered(text: list[str]) -> np.ndarray:
        return np.array([ids.setdefault(stem, len(ids)) for stem in text], int)

    return find_ngrams(numbered(token_stems.tolist()), lengths, numbered(stems(answer)))
