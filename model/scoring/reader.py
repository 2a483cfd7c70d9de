"""The reader's test (--reader-test): whether a language model can tell yes from no by an answer's text alone.

ROUGE rewards an answer for repeating the question, and this test does not.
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
        """Queue a prompt if the label is yes or no. The prompt leaves out the predicted decision."""
        if row["decision"] in YES_NO:
            answer = prediction["answer"].replace("\n", " ")
            self.prompts.append(_PROMPT.format(answer=answer, question=row["question"]))
            self.is_yes.append(row["decision"] == "yes")

    def finish(self) -> dict[str, Any]:
        details, is_yes = {"model": READER, "scored": len(self.is_yes)}, np.array(self.is_yes)
        if len(set(self.is_yes)) < 2:
            return {"reader_test": details}
        margins, random = self._logit_margins(), np.random.default_rng(0)
        classes = margins[is_yes], margins[~is_yes]
        resampled = [
            auc(*(random.choice(values, len(values)) for values in classes)) for _ in range(RESAMPLES)
        ]
        interval = np.percentile(resampled, [2.5, 97.5]).round(2).tolist()
        return {"reader_test": details | {"auc": round(auc(*classes), 2), "intervals": {"auc": interval}}}

    def _logit_margins(self) -> np.ndarray:
        """The logit of "yes" minus that of "no", for each prompt.

        The model is biased towards yes, so these are scored by their ranking (AUC) and not by their sign.
        """
        yes, no = (self.tokenizer.encode(word, add_special_tokens=False)[0] for word in ("yes", "no"))
        margins, tokens = np.zeros(len(self.prompts)), self.tokenizer(self.prompts, verbose=False)
        for indexes, batch in padded_batches(tokens, self.tokenizer, self.model.device):
            start = batch["input_ids"].new_full((len(indexes), 1), self.model.config.decoder_start_token_id)
            with inference():
                logits = self.model(**batch, decoder_input_ids=start, use_cache=False).logits[:, 0]
            margins[indexes] = (logits[:, yes] - logits[:, no]).tolist()
        return margins
