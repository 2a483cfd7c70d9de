"""GMQS on a backbone, as the trainer and the evaluator see it."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from ....errors import UserError
from ....pipeline.shards import Row
from ...cpu import OneDnnLinear
from ...decoding.beam_search import Marks, Step, beam_search
from ...decoding.guided import ExpectedHits, Pulled
from ...devices import to_device
from ...pretrained import commit_of, load_tokenizer, loading
from ..heads import Forecast
from ..predicting import AnsweringSystem, Output
from ..settings import Settings
from .network import BackboneNetwork, Stepper
from .windows import PieceBatch, PieceBatcher, PieceFeatures

REPEAT = 6  # pieces that may not recur. Three would forbid a long word's second mention, and break it.
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\bvs\.)(?<!\bDr\.)(?<!\bMr\.)\s+(?=[A-Z])|\s*\n\s*")


class BackboneSystem(AnsweringSystem):
    network: BackboneNetwork
    batcher: PieceBatcher
    sorted_together = 128  # its answers are slow, and progress shows only after each group

    def __init__(
        self, model: str, settings: Settings, device: torch.device, saved: Path | None = None
    ) -> None:
        """With `saved`, which `save_layout` wrote, the weights are left for the caller to load."""
        super().__init__(model, settings, device)
        name = str(saved or settings.backbone)
        with loading(name):
            self.config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            self.tokenizer, self.revision = load_tokenizer(name), commit_of(name, None)
            backbone = self._backbone(model, name, is_saved=bool(saved))
        positions = getattr(self.config, "max_position_embeddings", settings.window)
        window = min(settings.window, self.tokenizer.model_max_length, positions)
        tasks = getattr(self.config, "task_specific_params", None) or {}  # T5 is told to "summarize: "
        self.batcher = PieceBatcher(
            settings, self.tokenizer, window, tasks.get("summarization", {}).get("prefix") or ""
        )
        self.network = BackboneNetwork(model, settings, backbone, self.batcher).to(device)
        if settings.forecast_pull and not (self.is_abstractive and self.network.forecaster):
            raise UserError("--forecast-pull needs a gmqs-abs-joint run that is trained with --forecast.")

    def _backbone(self, model: str, name: str, is_saved: bool) -> Any:
        can_generate = self.config.is_encoder_decoder
        if model != "gmqs-ext" and not can_generate:
            raise UserError(
                f"{model} has a generator, and {name} is only an encoder. Use --model gmqs-ext, or an "
                "encoder-decoder such as google-t5/t5-small."
            )
        kind = transformers.AutoModelForSeq2SeqLM if can_generate else transformers.AutoModel
        options = {"dtype": torch.float32, "trust_remote_code": False}
        if self.device.type == "cpu":  # there, fused attention trains slowly, and T5's falls back to fp32
            options["attn_implementation"] = "eager"
        whole = (
            kind.from_config(self.config, **options) if is_saved else kind.from_pretrained(name, **options)
        )
        return whole.get_encoder() if can_generate and model == "gmqs-ext" else whole

    def origin(self) -> dict[str, Any]:
        return {"backbone_revision": self.revision}

    def save_layout(self, folder: Path) -> None:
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

    def featurise(self, row: Row) -> PieceFeatures:
        return self.batcher.featurise(row)

    @torch.no_grad()
    def read_and_answer(self, batch: PieceBatch, features: Sequence[PieceFeatures] = ()) -> Output:
        """--forecast-pull needs the batch's `features`."""
        network, answers, beams = self.network.eval(), [], self.settings.beam_size
        with OneDnnLinear():
            reading, states = network.read(batch)
            forecast = network.forecast(reading, batch.graph)
            if self.is_abstractive:
                # The model's table may have spare rows, as T5's does, or lack a mark, as BART's may.
                size = self.config.vocab_size
                forbidden = [piece for piece in self.batcher.specials if piece < size]
                forbidden += range(len(self.tokenizer), size)
                step: Step = Stepper(network, network.source(reading, states, batch), beams)
                if forecast and self.settings.forecast_pull:
                    step = self._pulled(step, forecast, features)
                answers = beam_search(
                    step,
                    examples=len(batch.source),
                    beams=beams,
                    min_words=self.least_words(forecast),
                    max_words=self.settings.max_answer_words,
                    device=self.device,
                    marks=Marks(self.tokenizer.eos_token_id, forbidden, REPEAT),
                )
        return Output(network.sentence_logits(reading).sigmoid(), forecast, answers)

    def _output(self, features: list[Any]) -> Output:
        return self.read_and_answer(to_device(self.batcher.collate(features), self.device), features)

    def _pulled(self, step: Step, forecast: Forecast, features: Sequence[PieceFeatures]) -> Step:
        odds = zip(features, forecast.log_odds.split([len(own.stems) for own in features]), strict=True)
        hits = [ExpectedHits(own, log_odds, forecast.falls) for own, log_odds in odds]
        return Pulled(step, hits, cache(self.batcher.spell), self.settings.forecast_pull)

    def text(self, answer: list[int], row: Row) -> str:
        return _SENTENCE_BREAK.sub("\n", self.tokenizer.decode(answer).strip())

    def unread(self, row: Row) -> str:
        features, window, notes = self.featurise(row), self.batcher.window, []
        asked = len(self.tokenizer.encode(row["question"], add_special_tokens=False, verbose=False))
        if asked > features.lengths[0]:
            notes.append(f"Of the question's {asked:,} tokens, the first {features.lengths[0]} were read.")
        if self.is_abstractive and len(features.source) > window:
            has_scores = self.network.has_labels or self.network.log_steering is not None
            chosen = "those of the best-scored sentences" if has_scores else "the first"
            notes.append(f"Of {len(features.source):,} tokens, the generator read {window}: {chosen}.")
        return " ".join(notes)
