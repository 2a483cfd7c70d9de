"""GMQS on a backbone, as the trainer and the evaluator see it."""

import re
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from ....errors import UserError
from ....pipeline.annotate.stems import stems
from ....pipeline.row import Row
from ...data.arrays import stack
from ...decoding.beam_search import WORD_TOKENS, SpecialTokens
from ...devices import has_bf16, to_device
from ...pretrained import commit_of, load_config, load_model, load_tokenizer, loading
from ..ngrams import NO_STEM
from ..predicting import GmqsTask, Output
from ..settings import Settings, Variant
from .network import BackboneNetwork
from .spelling import Spelling, is_word
from .stepper import BackboneStepper
from .windows import WindowBatcher, WindowExample

REPEAT = 6  # tokens that may not recur in unchecked search. Three would break a long word's second mention.
_COVERAGE_RATE = 20  # its few weights must grow to several nats within a few hundred steps
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!\bv\.)(?<!\bDr\.)(?<!\bMr\.)\s+(?=[A-Z])|\s*\n\s*")


class BackboneTask(GmqsTask):
    network: BackboneNetwork
    batcher: WindowBatcher
    has_unused_weights = True  # such as BERT's pooler
    sorted_together = 128  # its answers are slow, and progress shows only after each group
    least_answered_together = 32  # its training batches are small, and search gains by large ones
    answering_room = 16  # search keeps no activations, and reads one window of a long document

    def __init__(
        self, variant: Variant, settings: Settings, device: torch.device, saved: Path | None = None
    ) -> None:
        """With `saved`, which `save_pretrained_layout` wrote, the weights are left for the caller to load."""
        super().__init__(variant, settings, device)
        name = str(saved or settings.backbone)
        with loading(name):
            self.config = load_config(name)
            self.tokenizer, self.revision = load_tokenizer(name), commit_of(name)
            backbone = self._backbone(name, is_saved=bool(saved))
        positions = getattr(self.config, "max_position_embeddings", settings.window)
        window = min(settings.window, self.tokenizer.model_max_length, positions)
        tasks = getattr(self.config, "task_specific_params", None) or {}  # T5 is told to "summarize: "
        self.batcher = WindowBatcher(
            settings, self.tokenizer, window, tasks.get("summarization", {}).get("prefix") or ""
        )
        self.network = BackboneNetwork(variant, settings, backbone, self.batcher).to(device)

    def _backbone(self, name: str, is_saved: bool) -> Any:
        can_generate = self.config.is_encoder_decoder
        if self.variant.has_generator and not can_generate:
            raise UserError(
                f"This model has a generator, and {name} is only an encoder. Use --model gmqs-ext, or an "
                "encoder-decoder such as google-t5/t5-small."
            )
        kind = transformers.AutoModelForSeq2SeqLM if can_generate else transformers.AutoModel
        # On a CPU in bf16, fused attention trains slowly, and T5's falls back to fp32.
        is_plain = self.device.type == "cpu" and has_bf16(self.device)
        options = {"attn_implementation": "eager"} if is_plain else {}
        whole = load_model(kind, self.config, None if is_saved else name, **options)
        return whole.get_encoder() if can_generate and not self.variant.has_generator else whole

    def describe_pretrained(self) -> dict[str, Any]:
        return {"backbone_revision": self.revision}

    def save_pretrained_layout(self, folder: Path) -> None:
        self.config.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        """A backbone's steps are in proportion to its weights, which are several times larger in T5."""
        pretrained = list(self.network.backbone.parameters())
        size = torch.stack([weights.detach().std() for weights in pretrained if weights.dim() == 2]).median()
        groups: dict[float, list[nn.Parameter]] = {self.settings.backbone_rate * size.item(): pretrained}
        coverage = list(self.network.coverage.parameters()) if self.network.coverage else []
        groups.setdefault(_COVERAGE_RATE, []).extend(coverage)
        known = {*pretrained, *coverage}
        groups.setdefault(1, []).extend(p for p in self.network.parameters() if p not in known)
        return groups

    def encode(self, row: Row) -> WindowExample:
        return self.batcher.encode(row)

    def answer_batch(self, rows: list[Row], examples: list[WindowExample]) -> Output:
        batch = to_device(self.batcher.training_batch(stack(examples)), self.device)
        reading, states = self.network.eval().read(batch)
        output = self.scored(reading, batch.graph, [])
        if not self.variant.is_abstractive:
            return output
        stepper = partial(BackboneStepper, self.network, self.network.source(reading, states, batch))
        return output._replace(
            candidates=self.search(stepper, batch.graph, output.odds, self._special_tokens)
        )

    def text(self, answer: list[int], row: Row) -> str:
        if self.settings.checked_search:
            text = Spelling(self.batcher, self._pieces.__getitem__, row).text(answer)
        else:
            text = self.tokenizer.decode(answer)
        return _SENTENCE_BREAK.sub("\n", text.strip())

    def is_word(self, word: str) -> bool:
        return is_word(self.batcher, word)

    @cached_property
    def stem_of(self) -> Tensor:
        """A piece that goes on with a word is its own stem, so that it is not taken for a short word."""
        numbers: dict[Any, int] = {(): NO_STEM}
        keys = (
            tuple(stems(piece)) if piece.startswith(" ") or not piece[:1].islower() else piece
            for piece in self._pieces
        )
        return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys], device=self.device)

    @cached_property
    def _pieces(self) -> list[str]:
        """The model's table may have spare rows, as T5's does, or lack a special token, as BART's may."""
        return self.batcher.piece_texts(max(self.config.vocab_size, len(self.tokenizer)))

    @cached_property
    def _special_tokens(self) -> SpecialTokens:
        size = self.config.vocab_size
        end = self.tokenizer.eos_token_id
        is_checked = self.settings.checked_search
        # Checked search spells the unknown token as the source does.
        specials = self.batcher.specials - ({self.tokenizer.unk_token_id} if is_checked else set())
        forbidden = [*(token for token in specials if token < size), *range(len(self.tokenizer), size)]
        if not is_checked:
            return SpecialTokens(end, forbidden, REPEAT)
        word_starts = torch.tensor([piece.startswith(" ") for piece in self._pieces], device=self.device)
        return SpecialTokens(end, forbidden, WORD_TOKENS.repeat, word_starts)

    def unread(self, row: Row) -> str:
        example, window, notes = self.encode(row), self.batcher.window, []
        read, source = len(example["question"]), len(example["source"])
        asked = len(self.tokenizer.encode(row["question"], add_special_tokens=False, verbose=False))
        if asked > read:
            notes.append(f"Of the question's {asked:,} tokens, the first {read} were read.")
        if self.variant.is_abstractive and source > window:
            has_scores = self.network.has_labels or self.network.log_steering is not None
            chosen = "those of the best-scored sentences" if has_scores else "the first"
            notes.append(f"Of {source:,} tokens, the generator read {window}: {chosen}.")
        return " ".join(notes)
