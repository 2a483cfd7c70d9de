"""GMQS on a backbone, as the trainer and the evaluator see it."""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from ....errors import UserError
from ....pipeline.shards import Row
from ...data.arrays import stack
from ...decoding.beam_search import SpecialTokens, Step, beam_search
from ...decoding.checked import Check, CheckedStep, Checker
from ...decoding.guided import ExpectedHits, GuidedStep
from ...devices import has_bf16, to_device
from ...pretrained import commit_of, load_config, load_model, load_tokenizer, loading
from ..heads import NGramOdds
from ..predicting import GmqsTask, Output
from ..settings import Settings, Variant
from .network import BackboneNetwork, Stepper
from .spelling import Spelling, is_word
from .windows import WindowBatcher, WindowExample

REPEAT = 6  # tokens that may not recur in unchecked search. Three would break a long word's second mention.
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!\bv\.)(?<!\bDr\.)(?<!\bMr\.)\s+(?=[A-Z])|\s*\n\s*")


class BackboneTask(GmqsTask):
    network: BackboneNetwork
    batcher: WindowBatcher
    has_unused_weights = True  # such as BERT's pooler
    sorted_together = 128  # its answers are slow, and progress shows only after each group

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
        self.width = max(self.width, self.config.hidden_size)
        positions = getattr(self.config, "max_position_embeddings", settings.window)
        window = min(settings.window, self.tokenizer.model_max_length, positions)
        tasks = getattr(self.config, "task_specific_params", None) or {}  # T5 is told to "summarize: "
        self.batcher = WindowBatcher(
            settings, self.tokenizer, window, tasks.get("summarization", {}).get("prefix") or ""
        )
        self.piece_of, self.is_word = cache(self.batcher.decode), cache(partial(is_word, self.batcher))
        self.network = BackboneNetwork(variant, settings, backbone, self.batcher).to(device)
        if settings.forecast_pull and not (self.variant.is_abstractive and self.network.forecaster):
            raise UserError("--forecast-pull needs a gmqs-abs-joint run that is trained with --forecast.")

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
        known = set(pretrained)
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
        # The model's table may have spare rows, as T5's does, or lack a special token, as BART's may.
        size, beams, is_checked = (
            self.config.vocab_size,
            self.settings.beam_size,
            self.settings.checked_search,
        )
        specials = self.batcher.specials - ({self.tokenizer.unk_token_id} if is_checked else set())
        forbidden = [*(token for token in specials if token < size), *range(len(self.tokenizer), size)]
        step: Step = Stepper(self.network, self.network.source(reading, states, batch), beams)
        if output.odds and self.settings.forecast_pull:
            step = self._guided(step, output.odds, rows, examples)
        if is_checked:
            step = CheckedStep(step, list(map(self._check, rows)))
        answers = beam_search(
            step,
            examples=len(rows),
            beams=beams,
            device=self.device,
            special=SpecialTokens(self.tokenizer.eos_token_id, forbidden, 0 if is_checked else REPEAT),
            **self.lengths(output.odds),
        )
        return output._replace(answers=answers)

    def _check(self, row: Row) -> Check:
        return Check(Checker([row["question"], *row["sentences"]], self.is_word), self._spelling(row).piece)

    def _spelling(self, row: Row) -> Spelling:
        return Spelling(self.batcher, self.piece_of, row)

    def _guided(self, step: Step, odds: NGramOdds, rows: list[Row], examples: list[WindowExample]) -> Step:
        all_odds = odds.by_example([len(own["document"]) for own in examples])
        hits = [
            ExpectedHits(self.batcher.tokenise(row)[1], example["ngram_ranks"], log_odds, falls)
            for row, example, (log_odds, falls, _) in zip(rows, examples, all_odds, strict=True)
        ]
        return GuidedStep(step, hits, self.piece_of, self.settings.forecast_pull)

    def text(self, answer: list[int], row: Row) -> str:
        is_checked = self.settings.checked_search
        text = self._spelling(row).text(answer) if is_checked else self.tokenizer.decode(answer)
        return _SENTENCE_BREAK.sub("\n", text.strip())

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
