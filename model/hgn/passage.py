"""The reader's input: chosen sentences under their titles, as batches of tokens.

Shapes: b example, l token, s sentence that is read.
"""

import re
from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from ..data.arrays import Columns, Example, as_json, from_json
from ..data.loader import Batcher
from .graph import Identity, identity
from .settings import ReaderSettings

MAX_TOKENS = 512
MAX_QUESTION_WORDS = 128
NOT_YES_NO = -100  # torch ignores this target


class ReaderPassage(NamedTuple):
    """One tokenised input of the reader, with its labels.

    A block is a title, or a run of sentences that are adjacent in the original. An answer span may not cross
    from one block to another, so it is always a span of the original.
    """

    text: str
    tokens: dict[str, list[int]]  # of the question and the text
    offsets: np.ndarray  # [l, 2], character offsets in `text`; (0, 0) for the question's and special tokens
    blocks: np.ndarray  # [l], the id of each token's block, or -1
    spans: list[tuple[int, int]]  # the first and last token of each occurrence of the answer
    yes_no: int  # an index into YES_NO, or NOT_YES_NO
    sentences: list[int]  # their indexes in the row, in the order that they are read
    token_sentences: np.ndarray  # [l], an index into `sentences`, or -1; a title goes with the next one
    facts: Sequence[bool] = ()  # whether each of `sentences` is a supporting fact
    is_unanswerable: bool = False


class PassageBatch(NamedTuple):
    input_ids: Tensor  # [b, l]
    token_type_ids: Tensor  # [b, l]
    attention_mask: Tensor  # [b, l]
    blocks: Tensor  # [b, l]
    spans: Tensor  # [b, l, l], true from an answer's first token to its last
    yes_no: Tensor  # [b]
    token_sentences: Tensor  # [b, l]
    facts: Tensor  # [b, s]
    is_unanswerable: Tensor  # [b]


class PassageBatcher(Batcher):
    columns = ("question", "sentences", "paragraphs", "plain_titles", "support", "answer", "answerable")

    def __init__(self, settings: ReaderSettings, tokenizer: Any) -> None:
        self.settings, self.tokenizer = settings, tokenizer
        self.key = []  # for the array cache; set when the rankings are computed
        self.rankings: dict[Identity, list[int]] = {}  # the selector's best sentences, by question

    def encode(self, row: Row) -> Example:
        """Choose the sentences to train on: the supporting facts, then the selector's best wrong ones.

        They are stored as text and not as tokens, because each epoch reorders them.
        """
        mistakes = [index for index in self.rankings[identity(row)] if index not in row["support"]]
        chosen = row["support"] + mistakes[: max(0, self.settings.sentences - len(row["support"]))]
        sentences = [text if index in chosen else "" for index, text in enumerate(row["sentences"])]
        characters = len(row["question"]) + sum(map(len, sentences))
        return {
            "row": as_json([row | {"sentences": sentences}, chosen]),
            "size": np.array([[characters, len(self.for_answering(row, chosen).offsets)]]),
        }

    def fits(self, sizes: np.ndarray) -> bool:
        """Whether the padded batch is within the token limit. The last column of `sizes` counts tokens."""
        return len(sizes) * sizes[:, -1].max() <= self.settings.batch_tokens

    def training_batch(self, examples: Columns, random: np.random.Generator) -> PassageBatch:
        return self.collate(
            [self.permuted(row, chosen, random) for row, chosen in from_json(examples["row"])]
        )

    def permuted(self, row: Row, chosen: list[int], random: np.random.Generator) -> ReaderPassage:
        """A labelled passage with its sentences in random order (section 4)."""
        support, answer = row["support"], " ".join(row["answer"])
        # An answer that crosses a sentence break survives only if its sentences stay together.
        crosses = answer not in YES_NO and not any(answer in row["sentences"][index] for index in support)
        groups = self._groups(row, chosen, together=self.settings.by_paragraph or crosses)
        passage = self._passage(row, [groups[index] for index in random.permutation(len(groups))], answer)
        return passage._replace(
            facts=[sentence in support for sentence in passage.sentences],
            is_unanswerable=not row["answerable"],
        )

    def for_answering(self, row: Row, chosen: list[int]) -> ReaderPassage:
        """A passage without labels. `chosen` is sorted best first, so truncation drops the least likely."""
        return self._passage(row, self._groups(row, chosen, together=self.settings.by_paragraph), "")

    def _groups(self, row: Row, chosen: list[int], *, together: bool) -> list[list[int]]:
        """Group the sentences that share a title: by paragraph if `together`, and otherwise one a group."""
        groups: dict[int, list[int]] = {}
        for index in chosen:
            groups.setdefault(row["paragraphs"][index] if together else index, []).append(index)
        return [sorted(group) for group in groups.values()]

    def _passage(self, row: Row, groups: list[list[int]], answer: str) -> ReaderPassage:
        blocks, gaps = [], []  # a gap is the separator after a block
        for group in groups:
            blocks.append(row["plain_titles"][row["paragraphs"][group[0]]])
            gaps.append(": ")
            for _, run in groupby(enumerate(group), key=lambda pair: pair[1] - pair[0]):
                blocks.append(" ".join(row["sentences"][index] for _, index in run))
                gaps.append(" ")
        text = "".join(chain.from_iterable(zip(blocks, gaps, strict=True))).rstrip()
        encoded = self.tokenizer(
            shortened_question(row["question"]),
            text,
            truncation=True,
            max_length=min(MAX_TOKENS, self.tokenizer.model_max_length),
            return_offsets_mapping=True,
        )
        in_text = np.array([part == 1 for part in encoded.sequence_ids()])
        offsets = np.array(encoded.pop("offset_mapping")) * in_text[:, None]
        ends = np.cumsum([len(part) for pair in zip(blocks, gaps, strict=True) for part in pair])
        parts = ends.searchsorted(offsets[:, 1] - 1, "right")  # even in a block, and odd in a gap
        lengths = []  # in characters, of each sentence with its space and any title before it
        for group in groups:
            title = row["plain_titles"][row["paragraphs"][group[0]]]
            for sentence in group:
                prefix = f"{title}: " if sentence == group[0] else ""
                lengths.append(len(prefix) + len(row["sentences"][sentence]) + 1)
        token_sentences = np.cumsum(lengths).searchsorted(offsets[:, 1] - 1, "right")
        return ReaderPassage(
            text=text,
            tokens=dict(encoded),
            offsets=offsets,
            blocks=np.where((offsets[:, 1] > offsets[:, 0]) & (parts % 2 == 0), parts, -1),
            spans=[] if answer in ("", *YES_NO) else _find_spans(answer, text, offsets),
            yes_no=YES_NO.index(answer) if answer in YES_NO else NOT_YES_NO,
            sentences=list(chain.from_iterable(groups)),
            token_sentences=np.where(offsets[:, 1] > offsets[:, 0], token_sentences, -1),
        )

    def collate(self, passages: Sequence[ReaderPassage]) -> PassageBatch:
        padded = self.tokenizer.pad([passage.tokens for passage in passages], return_tensors="pt")
        ids = padded["input_ids"]
        blocks, spans = torch.full_like(ids, -1), torch.zeros(*ids.shape, ids.size(1), dtype=torch.bool)
        token_sentences = blocks.clone()
        facts = torch.zeros(len(ids), max(len(passage.sentences) for passage in passages))
        for index, passage in enumerate(passages):
            token_sentences[index, : len(passage.token_sentences)] = torch.from_numpy(passage.token_sentences)
            facts[index, : len(passage.facts)] = torch.tensor(passage.facts)
            blocks[index, : len(passage.blocks)] = torch.from_numpy(passage.blocks)
            for first, last in passage.spans:
                spans[index, first, last] = True
        types = padded.get("token_type_ids", torch.zeros_like(ids))
        yes_no = torch.tensor([passage.yes_no for passage in passages])
        unanswerable = torch.tensor([passage.is_unanswerable for passage in passages])
        return PassageBatch(
            ids, types, padded["attention_mask"], blocks, spans, yes_no, token_sentences, facts, unanswerable
        )


def shortened_question(question: str) -> str:
    return " ".join(question.split()[:MAX_QUESTION_WORDS])


def _find_spans(answer: str, text: str, offsets: np.ndarray) -> list[tuple[int, int]]:
    """The first and last token of each occurrence of the answer.

    Whole-word matches are preferred: "19" is matched inside "1990" only if it appears nowhere on its own.
    """
    quoted = re.escape(answer)
    matches = list(re.finditer(rf"(?<!\w){quoted}(?!\w)", text)) or re.finditer(quoted, text)
    spans = []
    for match in matches:
        (inside,) = np.nonzero((offsets[:, 1] > match.start()) & (offsets[:, 0] < match.end()))
        if len(inside) and offsets[inside[-1], 1] >= match.end():  # skip a truncated occurrence
            spans.append((int(inside[0]), int(inside[-1])))
    return spans
