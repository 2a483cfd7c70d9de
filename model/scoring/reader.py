"""The reader's test (--reader-test): whether a language model can tell yes from no by an answer's text alone.

ROUGE rewards an answer for repeating the question, and this does not.
"""

from typing import Any

import numpy as np
import torch
import transformers

from ...pipeline.row import Row
from ...pipeline.shards import YES_NO
from ..devices import inference
from ..prediction import Prediction
from ..pretrained import load_config, load_model, load_tokenizer, loading, padded_batches
from .confidence import auc
from .intervals import RESAMPLES

READER = "google/flan-t5-base"
_PROMPT = "{answer}\n\nQuestion: {question} Yes or no?"


class ReaderScorecard:
    def __init__(self, device: torch.device) -> None:
        with loading(READER):
            self.tokenizer = load_tokenizer(READER)
            model = load_model(transformers.AutoModelForSeq2SeqLM, load_config(READER), READER)
        self.model = model.to(device).eval()
        self.prompts: list[str] = []
        self.is_yes: list[bool] = []

    def add(self, row: Row, prediction: Prediction) -> None:
        """It never sees the predicted decision."""
        if row["decision"] in YES_NO:
            answer = prediction["answer"].replace("\n", " ")
            self.prompts.append(_PROMPT.format(answer=answer, question=row["question"]))
            self.is_yes.append(row["decision"] == "yes")

    def finish(self) -> dict[str, Any]:
        about, is_yes = {"model": READER, "scored": len(self.is_yes)}, np.array(self.is_yes)
        if len(set(self.is_yes)) < 2:
            return {"reader_test": about}
        leanings, random = self._leanings(), np.random.default_rng(0)
        sides = leanings[is_yes], leanings[~is_yes]
        resampled = [auc(*(random.choice(side, len(side)) for side in sides)) for _ in range(RESAMPLES)]
        interval = np.percentile(resampled, [2.5, 97.5]).round(2).tolist()
        return {"reader_test": about | {"auc": round(auc(*sides), 2), "intervals": {"auc": interval}}}

    def _leanings(self) -> np.ndarray:
        """The logit of yes less that of no. The model leans to yes, so only their order is scored."""
        yes, no = (self.tokenizer.encode(word, add_special_tokens=False)[0] for word in ("yes", "no"))
        leanings, tokens = np.zeros(len(self.prompts)), self.tokenizer(self.prompts, verbose=False)
        for places, batch in padded_batches(tokens, self.tokenizer, self.model.device):
            start = batch["input_ids"].new_full((len(places), 1), self.model.config.decoder_start_token_id)
            with inference():
                logits = self.model(**batch, decoder_input_ids=start, use_cache=False).logits[:, 0]
            leanings[places] = (logits[:, yes] - logits[:, no]).tolist()
        return leanings
