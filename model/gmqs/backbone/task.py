"""The task that trains and answers with GMQS on a pretrained backbone."""

from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from ....errors import UserError
from ....pipeline.annotate.sentences import split_sentences
from ....pipeline.row import Row
from ...data.arrays import stack
from ...devices import has_bf16, to_device
from ...pretrained import commit_of, load_config, load_model, load_tokenizer, loading
from ..predicting import GmqsTask, Output, WrittenText
from ..settings import Settings, Variant
from .network import BackboneNetwork
from .spelling import Spelling
from .windows import WindowBatcher, WindowExample
from .writer import Writer

Answer = list[tuple[list[int], list[int]]]  # the sentences of each passage, and the tokens written from it


class BackboneTask(GmqsTask):
    network: BackboneNetwork
    batcher: WindowBatcher
    has_unused_weights = True  # such as BERT's pooler
    rows_sorted_at_once = 64  # answers are slow, and progress shows only after each group
    min_answer_batch_size = 32  # training batches are small, but generation is faster in large ones
    answer_memory_factor = 16  # generation keeps no activations, and reads one window of a long document

    def __init__(
        self, variant: Variant, settings: Settings, device: torch.device, saved: Path | None = None
    ) -> None:
        """`saved` is a folder from `save_config_and_tokenizer`. With it, the caller must load the weights."""
        # The writer does not read the graph. It needs the extractor to choose its passages and its quotes.
        super().__init__(replace(variant, has_extractor=True), settings, device)
        name = str(saved or settings.backbone)
        with loading(name):
            self.config = load_config(name)
            self.tokenizer, self.revision = load_tokenizer(name), commit_of(name)
            backbone = self._backbone(name, is_saved=bool(saved))
        positions = getattr(self.config, "max_position_embeddings", settings.window)
        window = min(settings.window, self.tokenizer.model_max_length, positions)
        tasks = getattr(self.config, "task_specific_params", None) or {}  # T5 is told to "summarize: "
        prefix = tasks.get("summarization", {}).get("prefix") or ""
        self.batcher = WindowBatcher(settings, self.tokenizer, window, prefix, variant.has_generator)
        self.network = BackboneNetwork(self.variant, settings, backbone, self.batcher).to(device)
        self.writer = Writer(self.network, self.tokenizer, settings) if variant.is_abstractive else None
        self._piece_of = cache(self.batcher.decode)

    def _backbone(self, name: str, is_saved: bool) -> Any:
        can_generate = self.config.is_encoder_decoder
        if self.variant.has_generator and not can_generate:
            raise UserError(
                f"This model has a generator, and {name} is only an encoder. Use --model gmqs-ext, or an "
                "encoder-decoder such as google-t5/t5-small."
            )
        kind = transformers.AutoModelForSeq2SeqLM if can_generate else transformers.AutoModel
        # On a CPU in bf16, fused attention trains slowly, and T5's falls back to fp32.
        is_cpu_bf16 = self.device.type == "cpu" and has_bf16(self.device)
        options = {"attn_implementation": "eager"} if is_cpu_bf16 else {}
        whole = load_model(kind, self.config, None if is_saved else name, **options)
        return whole.get_encoder() if can_generate and not self.variant.has_generator else whole

    def describe_pretrained(self) -> dict[str, Any]:
        return {"backbone_revision": self.revision}

    def save_config_and_tokenizer(self, folder: Path) -> None:
        self.config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        """Scales the backbone's learning rate by the size of its weights: T5's are several times BERT's."""
        pretrained = list(self.network.backbone.parameters())
        size = torch.stack([weights.detach().std() for weights in pretrained if weights.dim() == 2]).median()
        groups: dict[float, list[nn.Parameter]] = {self.settings.backbone_rate * size.item(): pretrained}
        known = set(pretrained)
        groups.setdefault(1, []).extend(p for p in self.network.parameters() if p not in known)
        return groups

    def encode(self, row: Row) -> WindowExample:
        return self.batcher.encode(row)

    def answer_batch(self, rows: list[Row], examples: list[WindowExample]) -> Output:
        batch = to_device(self.batcher.training_batch(stack(examples)), self.device)
        reading, states = self.network.eval().read(batch)
        output = self.scored(reading, batch.graph, [])
        if not self.writer:
            return output
        # Write from each passage that holds a sentence that the extractor chose.
        passages: list[list[int]] = []  # the sentences of each passage in the batch
        picked: list[list[int]] = []  # for each row, indexes into `passages`
        for row, (chosen, _) in zip(rows, self.choices(rows, examples, output), strict=True):
            picked.append([])
            for sentences in self.batcher.passages(row):
                if not set(chosen).isdisjoint(sentences):
                    picked[-1].append(len(passages))
                passages.append(sentences)
        written = self.writer(self.network.passages(reading, states, batch), list(chain(*picked)))
        answers = [[(passages[index], written[index]) for index in indexes] for indexes in picked]
        return output._replace(answers=answers)

    def texts(self, answer: Answer, row: Row) -> list[WrittenText]:
        end, texts = self.tokenizer.eos_token_id, []
        for passage, tokens in answer:
            source = " ".join([row["question"], *(row["sentences"][index] for index in passage)])
            text = Spelling(self.batcher, self._piece_of, source).text([t for t in tokens if t != end])
            sentences, is_cut = split_sentences(text), end not in tokens
            if self.settings.by_paragraph and len(sentences) > 1:
                sentences, is_cut = sentences[:1], False
            texts.append(WrittenText(sentences, is_cut, passage))
        return texts

    def truncation_warning(self, row: Row) -> str:
        example, window, notes = self.encode(row), self.batcher.window, []
        read, longest = len(example["question"]), example["passage_lengths"].max()
        asked = len(self.tokenizer.encode(row["question"], add_special_tokens=False, verbose=False))
        if asked > read:
            notes.append(f"Of the question's {asked:,} tokens, the first {read} were read.")
        if self.writer and longest > window:
            whose = "a paragraph's" if self.settings.by_paragraph else "the document's"
            notes.append(
                f"Of {whose} {longest:,} tokens, the writer read the best sentences that fit in {window}."
            )
        return " ".join(notes)
