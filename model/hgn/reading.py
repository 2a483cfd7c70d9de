"""The reader as the trainer and the evaluator see it: from selected sentences to an answer."""

from pathlib import Path
from statistics import fmean

import torch
import transformers
from torch import nn

from ...pipeline.shards import YES_NO, Row
from ..devices import to_device
from ..hotpot_metrics import answer_scores
from ..pretrained import load_tokenizer, loading
from ..system import System
from .fine_tuning import FineTuning
from .passage import PassageBatcher
from .reader import Reader, best_spans
from .selecting import Selection, SelectorSystem
from .settings import ReaderSettings

NEW_WEIGHTS_RATE = 20  # heads and adapters have everything to learn, so their learning rate is this multiple


class ReaderSystem(System):
    settings: ReaderSettings
    network: Reader
    batcher: PassageBatcher

    def __init__(self, settings: ReaderSettings, selector: SelectorSystem, saved: Path | None = None) -> None:
        """With `saved`, which `save_layout` wrote, the weights are left for the caller to load."""
        self.settings, self.selector, self.device = settings, selector, selector.device
        kind, name = transformers.AutoModelForQuestionAnswering, str(saved or settings.encoder)
        with loading(name):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            config.num_labels = 2  # start and end, whatever the checkpoint classified
            options = {"dtype": torch.float32, "trust_remote_code": False}
            model = (
                kind.from_config(config, **options)
                if saved
                else kind.from_pretrained(name, config=config, **options)
            )
            tokenizer = load_tokenizer(name)
        self.fine_tuning = FineTuning(model.base_model, settings)
        self.batcher = PassageBatcher(settings, tokenizer)
        self.network = Reader(settings, model, "token_type_ids" in tokenizer.model_input_names).to(
            self.device
        )

    def save_layout(self, folder: Path) -> None:
        """All but the weights, so that the run does not need the pretrained model again."""
        self.network.model.config.save_pretrained(folder)
        self.batcher.tokenizer.save_pretrained(folder)

    def parameters_by_rate(self) -> dict[float, list[nn.Parameter]]:
        pretrained = self.fine_tuning.pretrained
        known = set(pretrained)
        return {1: pretrained, NEW_WEIGHTS_RATE: [p for p in self.network.parameters() if p not in known]}

    def before_step(self, progress: float) -> None:
        self.fine_tuning.unfreeze(progress)

    def dev_score(self, rows: list[Row]) -> float:
        """Answer F1, from the selector's sentences."""
        answers = self.answer(rows, list(self.selector.select(rows)))
        pairs = zip(rows, answers, strict=True)
        return fmean(answer_scores(answer, " ".join(row["answer"]))["f1"] for row, answer in pairs)

    @torch.no_grad()
    def answer(self, rows: list[Row], selections: list[Selection]) -> list[str]:
        self.network.eval()
        passages = [
            self.batcher.for_answering(row, selection.top(self.settings.sentences))
            for row, selection in zip(rows, selections, strict=True)
        ]
        order = sorted(range(len(rows)), key=lambda index: len(passages[index].offsets))
        answers = [""] * len(rows)
        for start in range(0, len(order), self.settings.batch_size):
            chosen = order[start : start + self.settings.batch_size]
            batch = to_device(self.batcher.collate([passages[index] for index in chosen]), self.device)
            spans, yes_no = self.network.read(batch)
            for index, (first, last), choice in zip(
                chosen, best_spans(spans), yes_no.argmax(dim=1).tolist(), strict=True
            ):
                text, offsets = passages[index].text, passages[index].offsets
                span = text[offsets[first, 0] : offsets[last, 1]].strip()
                answers[index] = YES_NO[choice] if selections[index].is_yes_no else span
        return answers
