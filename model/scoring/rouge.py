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
        """Both texts have one sentence a line, which is what rougeLsum goes by."""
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
        self.unreadable = 0  # references
        self.as_generated: list[list[float]] = []  # of answers that were checked before they were shown
        self.sentences: Counter[str] = Counter()  # of those, by why they were refused, or "" if shown
        self.keep_written = 0  # answers

    def score(self, row: Row, prediction: Prediction) -> list[float] | None:
        return self.rouge("\n".join(row["answer"]), prediction["answer"]) if row["answer"] else None

    def add(self, row: Row, prediction: Prediction) -> float | None:
        """Gives the example's ROUGE-1, or None if it has no reference."""
        if not row["answer"]:
            return None
        reference = "\n".join(row["answer"])
        self.unreadable += sum(map(len, stems(reference))) < sum(map(str.isalpha, reference)) / 3
        self.scores.append(self.rouge(reference, prediction["answer"]))
        generated = prediction["generated" if "generated" in prediction else "answer"]
        if "generated" in prediction:
            self.as_generated.append(self.rouge(reference, generated))
            self.sentences[""] += prediction["quoted"].count(False)
            self.keep_written += not all(prediction["quoted"])
            self.sentences.update(sentence["reason"] for sentence in prediction["replaced"])
        # Checking removes these faults, so among the shown answers their rates would say nothing.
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
            "unreadable_references": self.unreadable,
            "faults": {
                texts: summarise(100 * np.array(found), list(FAULTS)) for texts, found in self.faults.items()
            },
            "baselines": {name: summarise(scores, ROUGE_TYPES) for name, scores in self.baselines.items()},
        } | self._checking()

    def _checking(self) -> dict[str, Any]:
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
