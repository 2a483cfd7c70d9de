"""GMQS on a backbone, as the trainer and the evaluator see it."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from ....errors import UserError
from ....pipeline.shards import Row
from ...data.arrays import stack
from ...decoding.beam_search import SpecialTokens, Step, beam_search
from ...decoding.guided import ExpectedHits, GuidedStep
from ...devices import has_bf16, to_device
from ...pretrained import commit_of, load_model, load_tokenizer, loading
from ..heads import NGramOdds
from ..predicting import GmqsTask, Output
from ..settings import Settings, Variant
from .network import BackboneNetwork, Stepper
from .windows import WindowBatcher, WindowExample

REPEAT = 6  # tokens that may not recur. Three would forbid a long word's second mention, and break it.
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!\bDr\.)(?<!\bMr\.)\s+(?=[A-Z])|\s*\n\s*")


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
            self.config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            self.tokenizer, self.revision = load_tokenizer(name), commit_of(name, None)
            backbone = self._backbone(name, is_saved=bool(saved))
        self.width = max(self.width, self.config.hidden_size)
        positions = getattr(self.config, "max_position_embeddings", settings.window)
        window = min(settings.window, self.tokenizer.model_max_length, positions)
        tasks = getattr(self.config, "task_specific_params", None) or {}  # T5 is told to "summarize: "
        self.batcher = WindowBatcher(
            settings, self.tokenizer, window, tasks.get("summarization", {}).get("prefix") or ""
        )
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
        network, answers, beams = self.network.eval(), [], self.settings.beam_size
        reading, states = network.read(batch)
        odds = network.ngram_odds(reading, batch.graph)
        if self.variant.is_abstractive:
            # The model's table may have spare rows, as T5's does, or lack a special token, as BART's may.
            size = self.config.vocab_size
            forbidden = [token for token in self.batcher.specials if token < size]
            forbidden += range(len(self.tokenizer), size)
            step: Step = Stepper(network, network.source(reading, states, batch), beams)
            if odds and self.settings.forecast_pull:
                step = self._guided(step, odds, rows, examples)
            answers = beam_search(
                step,
                examples=len(rows),
                beams=beams,
                min_words=self.least_words(odds),
                max_words=self.settings.max_answer_words,
                device=self.device,
                special=SpecialTokens(self.tokenizer.eos_token_id, forbidden, REPEAT),
            )
        return Output(network.sentence_logits(reading).float().sigmoid(), odds, answers)

    def _guided(self, step: Step, odds: NGramOdds, rows: list[Row], examples: list[WindowExample]) -> Step:
        all_odds = odds.by_example([len(own["document"]) for own in examples])
        hits = [
            ExpectedHits(self.batcher.tokenise(row)[1], example["ngram_ranks"], log_odds, falls)
            for row, example, (log_odds, falls, _) in zip(rows, examples, all_odds, strict=True)
        ]
        return GuidedStep(step, hits, cache(self.batcher.decode), self.settings.forecast_pull)

    def text(self, answer: list[int], row: Row) -> str:
        return _SENTENCE_BREAK.sub("\n", self.tokenizer.decode(answer).strip())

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
