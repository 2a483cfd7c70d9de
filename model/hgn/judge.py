"""Fine-tuning the judge: an encoder-decoder that learns to write answers, and then rescores the reader's.

Shapes: b example, l token of a prompt, a token of an answer.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import transformers
from torch import Tensor, nn

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from ..data.arrays import Columns, Example, from_json
from ..data.loader import Batcher
from ..devices import inference, to_device
from ..pretrained import load_config, load_model, load_tokenizer, loading
from ..prompts import NO_ANSWER, Prompt
from ..settings import LoopSettings
from ..training import distributed
from ..training.optimiser import Task
from .passage import PassageBatcher, ReaderPassage, shortened_question
from .selector import SelectorTask
from .settings import ReaderSettings

_LEARNING_RATE = 2e-4
_WITHHELD = 0.12  # share of questions shown without their answer, so that the judge learns to decline
_ANSWER_TOKENS = 32
_PADDING = -100  # torch ignores this target


def prompt_of(row: Row, passage: ReaderPassage, is_yes_no: bool) -> Prompt:
    """The judge's prompt. It has the reader's passage, cut where the reader's token limit cut it."""
    return Prompt(shortened_question(row["question"]), passage.text[: passage.offsets.max()], [], is_yes_no)


class JudgeBatch(NamedTuple):
    input_ids: Tensor  # [b, l]
    attention_mask: Tensor  # [b, l]
    labels: Tensor  # [b, a]


class JudgeBatcher(Batcher):
    def __init__(self, passages: PassageBatcher, tokenizer: Any) -> None:
        self.passages, self.tokenizer = passages, tokenizer
        self.columns, self.key = passages.columns, passages.key

    def encode(self, row: Row) -> Example:
        return self.passages.encode(row)

    def fits(self, sizes: np.ndarray) -> bool:
        return self.passages.fits(sizes)

    def training_batch(self, examples: Columns, random: np.random.Generator) -> JudgeBatch:
        pairs = []
        for row, chosen in from_json(examples["row"]):
            if random.random() < _WITHHELD:
                remaining = _without_answer(row, chosen)
                if remaining:
                    row, chosen = row | {"answer": []}, remaining
            pairs.append((row, self.passages.permuted(row, chosen, random)))
        return self.collate(pairs)

    def collate(self, pairs: Sequence[tuple[Row, ReaderPassage]]) -> JudgeBatch:
        answers = [" ".join(row["answer"]) or NO_ANSWER for row, _ in pairs]
        prompts = [
            prompt_of(row, passage, answer in YES_NO).text
            for (row, passage), answer in zip(pairs, answers, strict=True)
        ]
        inputs = self.tokenizer(prompts, padding=True, return_tensors="pt", verbose=False)
        targets = self.tokenizer(
            answers, padding=True, truncation=True, max_length=_ANSWER_TOKENS, return_tensors="pt"
        )
        labels = targets["input_ids"].masked_fill(targets["attention_mask"] == 0, _PADDING)
        return JudgeBatch(inputs["input_ids"], inputs["attention_mask"], labels)


def _without_answer(row: Row, chosen: list[int]) -> list[int]:
    """The `chosen` sentences, without any paragraph that contains the answer.

    The result is empty if the answer is yes or no, or if no chosen sentence or its title contains it.
    """
    answer, paragraph_of = " ".join(row["answer"]), row["paragraphs"]
    with_answer = {
        paragraph_of[index]
        for index in chosen
        if answer in f"{row['plain_titles'][paragraph_of[index]]} {row['sentences'][index]}"
    }
    if answer in YES_NO or not with_answer:
        return []
    return [index for index in chosen if paragraph_of[index] not in with_answer]


class TunedLayers(nn.Module):
    """The judge's trainable layers: the decoder's, and the upper two thirds of the encoder's.

    A run stores only these. It loads the other weights from the pretrained model.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        encoder, decoder = (
            next(module for module in half.modules() if isinstance(module, nn.ModuleList))
            for half in (model.get_encoder(), model.get_decoder())
        )
        self.layers = nn.ModuleList([*encoder[len(encoder) // 3 :], *decoder])
        # Holding the method and not the module keeps the frozen weights out of the state dict.
        self.model_forward = model.requires_grad_(False).eval().forward
        self.layers.requires_grad_(True)

    def train(self, mode: bool = True) -> Self:
        """Keep dropout off. The judge trains for one epoch, so it cannot memorise the questions."""
        return self

    def forward(self, batch: JudgeBatch) -> dict[str, Tensor]:
        return {"loss": self.model_forward(**batch._asdict(), use_cache=False).loss}


class JudgeTask(Task):
    network: TunedLayers
    batcher: JudgeBatcher

    def __init__(
        self, reader: ReaderSettings, revision: str | None, passages: PassageBatcher, selector: SelectorTask
    ) -> None:
        self.reader, self.selector, self.device, name = reader, selector, selector.device, reader.judge
        shared = {field: getattr(reader, field) for field in ("batch_size", "dev_every", "precision")}
        self.settings = LoopSettings(learning_rate=_LEARNING_RATE, decay=True, epochs=1, **shared)
        with loading(name):
            model = load_model(
                transformers.AutoModelForSeq2SeqLM, load_config(name, revision), name, revision
            )
            self.batcher = JudgeBatcher(passages, load_tokenizer(name, revision))
        self.network = TunedLayers(model.to(self.device))

    def dev_score(self, rows: list[Row]) -> float:
        """The geometric mean of the probabilities of the right answer's tokens, in per cent."""
        losses = []
        for row, selection in zip(rows, self.selector.select(rows, is_dev=True), strict=True):
            passage = self.batcher.passages.for_answering(row, selection.to_read(self.reader.sentences))
            with inference():
                batch = to_device(self.batcher.collate([(row, passage)]), self.device)
                losses.append(self.network(batch)["loss"].item())
        return 100 * math.exp(-distributed.mean(losses))
