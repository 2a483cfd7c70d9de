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
    text: str
    tokens: dict[str, list[int]]  # of the question and the text
    offsets: np.ndarray  # [l, 2], characters of the text; (0, 0) for any other token
    blocks: np.ndarray  # [l], which title or run of sentences a token is in; -1 for none
    spans: list[tuple[int, int]]  # the first and last token of each place where the answer stands
    yes_no: int
    sentences: list[int]  # of the row, in the order that they are read
    places: np.ndarray  # [l], which of those a token is in, or is the title of; -1 for none
    facts: Sequence[bool] = ()  # which of those are supporting
    is_unanswerable: bool = False


class PassageBatch(NamedTuple):
    input_ids: Tensor  # [b, l]
    token_type_ids: Tensor  # [b, l]
    attention_mask: Tensor  # [b, l]
    blocks: Tensor  # [b, l]
    spans: Tensor  # [b, l, l], true from an answer's first token to its last
    yes_no: Tensor  # [b]
    places: Tensor  # [b, l]
    facts: Tensor  # [b, s]
    is_unanswerable: Tensor  # [b]


class PassageBatcher(Batcher):
    columns = ("question", "sentences", "paragraphs", "plain_titles", "support", "answer", "answerable")

    def __init__(self, settings: ReaderSettings, tokenizer: Any) -> None:
        self.settings, self.tokenizer = settings, tokenizer
        self.key = []  # what the rankings depend on, once there are any
        self.rankings: dict[Identity, list[int]] = {}  # the selector's best sentences, by question

    def encode(self, row: Row) -> Example:
        """The supporting facts and the selector's mistakes. As text, since each epoch reorders them."""
        mistakes = [index for index in self.rankings[identity(row)] if index not in row["support"]]
        chosen = row["support"] + mistakes[: max(0, self.settings.sentences - len(row["support"]))]
        sentences = [text if index in chosen else "" for index, text in enumerate(row["sentences"])]
        characters = len(row["question"]) + sum(map(len, sentences))
        return {
            "row": as_json([row | {"sentences": sentences}, chosen]),
            "size": np.array([[characters, len(self.for_answering(row, chosen).offsets)]]),
        }

    def fits(self, sizes: np.ndarray) -> bool:
        """The last measure is the number of tokens."""
        return len(sizes) * sizes[:, -1].max() <= self.settings.batch_tokens

    def training_batch(self, examples: Columns, random: np.random.Generator) -> PassageBatch:
        return self.collate(
            [self.permuted(row, chosen, random) for row, chosen in from_json(examples["row"])]
        )

    def permuted(self, row: Row, chosen: list[int], random: np.random.Generator) -> ReaderPassage:
        support, answer = row["support"], " ".join(row["answer"])
        crosses = answer not in YES_NO and not any(answer in row["sentences"][index] for index in support)
        groups = self._groups(row, chosen, together=self.settings.by_paragraph or crosses)
        passage = self._passage(row, [groups[index] for index in random.permutation(len(groups))], answer)
        return passage._replace(
            facts=[sentence in support for sentence in passage.sentences],
            is_unanswerable=not row["answerable"],
        )

    def for_answering(self, row: Row, chosen: list[int]) -> ReaderPassage:
        """`chosen` has the likeliest sentence first, so the least likely are the ones that the limit cuts."""
        return self._passage(row, self._groups(row, chosen, together=self.settings.by_paragraph), "")

    def _groups(self, row: Row, chosen: list[int], *, together: bool) -> list[list[int]]:
        groups: dict[int, list[int]] = {}
        for index in chosen:
            groups.setdefault(row["paragraphs"][index] if together else index, []).append(index)
        return [sorted(group) for group in groups.values()]

    def _passage(self, row: Row, groups: list[list[int]], answer: str) -> ReaderPassage:
        blocks, gaps = [], []  # an answer is a span of the original, so it stays within one block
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
        lengths = [  # of each sentence with the space after it, and the title before a group's first
            len(row["sentences"][sentence])
            + 1
            + (sentence == group[0]) * (len(row["plain_titles"][row["paragraphs"][sentence]]) + 2)
            for group in groups
            for sentence in group
        ]
        places = np.cumsum(lengths).searchsorted(offsets[:, 1] - 1, "right")
        return ReaderPassage(
            text=text,
            tokens=dict(encoded),
            offsets=offsets,
            blocks=np.where((offsets[:, 1] > offsets[:, 0]) & (parts % 2 == 0), parts, -1),
            spans=[] if answer in ("", *YES_NO) else _find_spans(answer, text, offsets),
            yes_no=YES_NO.index(answer) if answer in YES_NO else NOT_YES_NO,
            sentences=list(chain.from_iterable(groups)),
            places=np.where(offsets[:, 1] > offsets[:, 0], places, -1),
        )

    def collate(self, passages: Sequence[ReaderPassage]) -> PassageBatch:
        padded = self.tokenizer.pad([passage.tokens for passage in passages], return_tensors="pt")
        ids = padded["input_ids"]
        blocks, spans = torch.full_like(ids, -1), torch.zeros(*ids.shape, ids.size(1), dtype=torch.bool)
        places = blocks.clone()
        facts = torch.zeros(len(ids), max(len(passage.sentences) for passage in passages))
        for index, passage in enumerate(passages):
            places[index, : len(passage.places)] = torch.from_numpy(passage.places)
            facts[index, : len(passage.facts)] = torch.tensor(passage.facts)
            blocks[index, : len(passage.blocks)] = torch.from_numpy(passage.blocks)
            for first, last in passage.spans:
                spans[index, first, last] = True
        types = padded.get("token_type_ids", torch.zeros_like(ids))
        yes_no = torch.tensor([passage.yes_no for passage in passages])
        unanswerable = torch.tensor([passage.is_unanswerable for passage in passages])
        return PassageBatch(
            ids, types, padded["attention_mask"], blocks, spans, yes_no, places, facts, unanswerable
        )


def shortened_question(question: str) -> str:
    return " ".join(question.split()[:MAX_QUESTION_WORDS])


def _find_spans(answer: str, text: str, offsets: np.ndarray) -> list[tuple[int, int]]:
    """As whole words if it can: the answer "19" is not in "1990" when it stands alone elsewhere."""
    quoted = re.escape(answer)
    matches = list(re.finditer(rf"(?<!\w){quoted}(?!\w)", text)) or re.finditer(quoted, text)
    spans = []
    for match in matches:
        (inside,) = np.nonzero((offsets[:, 1] > match.start()) & (offsets[:, 0] < match.end()))
        if len(inside) and offsets[inside[-1], 1] >= match.end():  # or the limit has cut it
            spans.append((int(inside[0]), int(inside[-1])))
    return spans
