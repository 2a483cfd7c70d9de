"""ROUGE F1 by rouge-score, with stemming. Scores run from 0 to 100."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from rouge_score.rouge_scorer import RougeScorer

from ...pipeline.annotate.stems import stems
from ...pipeline.row import Row
from ..decoding.check import REASONS
from ..prediction import Prediction
from .baselines import BASELINES
from .faults import FAULTS, find_faults
from .intervals import summarise

ROUGE_TYPES = ("rouge1", "rouge2", "rougeL", "rougeLsum")


class Rouge:
    def __init__(self, types: Sequence[str] = ROUGE_TYPES) -> None:
        self.types = types
        self.scorer = RougeScorer(types, tokenizer=SimpleNamespace(tokenize=stems))

    def __call__(self, reference: str, answer: str) -> list[float]:
        """The F1 of each ROUGE type. Both texts must have one sentence a line, which rougeLsum relies on."""
        scores = self.scorer.score(reference, answer)
        return [100 * scores[name].fmeasure for name in self.types]


class RougeScorecard:
    """Scores a system, and every baseline on the same examples."""

    names = ROUGE_TYPES

    def __init__(self) -> None:
        self.rouge = Rouge()
        self.scores: list[list[float]] = []
        self.baselines: dict[str, list[list[float]]] = {name: [] for name in BASELINES}
        self.faults: dict[str, list[list[bool]]] = {"answers": [], "references": []}
        self.unreadable_references = 0  # ROUGE reads only a to z, so it misses text in other scripts
        # The rest are for runs that check each generated sentence against the source.
        self.as_generated: list[list[float]] = []  # the answers' scores before the check
        self.sentences: Counter[str] = Counter()  # generated sentences by reason for refusal, or "" if kept
        self.keep_written = 0  # the number of answers that keep a generated sentence

    def score(self, row: Row, prediction: Prediction) -> list[float] | None:
        return self.rouge("\n".join(row["answer"]), prediction["answer"]) if row["answer"] else None

    def add(self, row: Row, prediction: Prediction) -> float | None:
        """Record a prediction. Return its ROUGE-1, or None if the row has no reference."""
        if not row["answer"]:
            return None
        reference = "\n".join(row["answer"])
        if sum(map(len, stems(reference))) < sum(map(str.isalpha, reference)) / 3:
            self.unreadable_references += 1
        self.scores.append(self.rouge(reference, prediction["answer"]))
        generated = prediction.get("generated", prediction["answer"])
        if "generated" in prediction:
            self.as_generated.append(self.rouge(reference, generated))
            self.sentences[""] += prediction["quoted"].count(False)
            if not all(prediction["quoted"]):
                self.keep_written += 1
            self.sentences.update(sentence["reason"] for sentence in prediction["replaced"])
        # The check removes these faults, so they are counted in the text from before the check.
        self.faults["answers"].append(find_faults(row, generated))
        self.faults["references"].append(find_faults(row, reference))
        for name, baseline in BASELINES.items():
            self.baselines[name].append(self.rouge(reference, baseline(row)["answer"]))
        return self.scores[-1][0]

    def finish(self, directory: Path) -> dict[str, Any]:
        if not self.scores:
            return {"scored": 0}
        return {
            **summarise(self.scores, ROUGE_TYPES),
            "scored": len(self.scores),
            "unreadable_references": self.unreadable_references,
            "faults": {
                texts: summarise(100 * np.array(found), list(FAULTS)) for texts, found in self.faults.items()
            },
            "baselines": {name: summarise(scores, ROUGE_TYPES) for name, scores in self.baselines.items()},
        } | self._check_metrics()

    def _check_metrics(self) -> dict[str, Any]:
        if not self.as_generated:
            return {}
        counts = {reason: self.sentences[reason] for reason in REASONS}
        counts = {"all": sum(counts.values())} | counts
        replaced = {
            name: round(100 * count / max(1, self.sentences.total()), 2) for name, count in counts.items()
        }
        return {
            "as_generated": summarise(self.as_generated, ROUGE_TYPES),
            "replaced": replaced,
            "keep_written": round(100 * self.keep_written / len(self.as_generated), 2),
        }
