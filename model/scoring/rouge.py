"""ROUGE F1 by rouge-score, with stemming, and bootstrap intervals. Scores run from 0 to 100."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from rouge_score.rouge_scorer import RougeScorer

from ...errors import UserError
from ...pipeline.annotate.stems import stems
from ...pipeline.row import Row
from ..decoding.judge import REASONS
from ..prediction import Evidence, Prediction
from .baselines import BASELINES
from .faults import FAULTS, find_faults

ROUGE_TYPES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
RESAMPLES = 1_000
_JUDGED = {
    "answers": "of the answers",
    "references": "of the references",
    "wrong_documents": "of the answers, against a wrong document",
}


class Rouge:
    def __init__(self, types: Sequence[str] = ROUGE_TYPES) -> None:
        self.types = types
        self.scorer = RougeScorer(types, tokenizer=SimpleNamespace(tokenize=stems))

    def __call__(self, reference: str, answer: str) -> list[float]:
        """Both texts have one sentence a line, which is what rougeLsum goes by."""
        scores = self.scorer.score(reference, answer)
        return [100 * scores[name].fmeasure for name in self.types]


def summarise(scores: ArrayLike, names: Sequence[str] = ROUGE_TYPES) -> dict[str, Any]:
    """From [example, name] to means and 95% percentile intervals, resampling the examples."""
    table, random = np.array(scores), np.random.default_rng(0)
    resampled = [table[random.integers(len(table), size=len(table))].mean(axis=0) for _ in range(RESAMPLES)]
    intervals = np.percentile(resampled, [2.5, 97.5], axis=0).T
    return {
        **dict(zip(names, table.mean(axis=0).round(2).tolist(), strict=True)),
        "intervals": dict(zip(names, intervals.round(2).tolist(), strict=True)),
    }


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
        self.sentences: Counter[str] = Counter()  # of those, by why they gave way, or "" if they stayed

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
            **summarise(self.scores),
            "scored": len(self.scores),
            "unreadable_references": self.unreadable,
            "faults": {
                texts: summarise(100 * np.array(found), list(FAULTS)) for texts, found in self.faults.items()
            },
            "baselines": {name: summarise(s) for name, s in self.baselines.items()},
        } | self._checking()

    def _checking(self) -> dict[str, Any]:
        if not self.as_generated:
            return {}
        counts = {reason: self.sentences[reason] for reason in REASONS}
        counts = {"all": sum(counts.values())} | counts
        replaced = {
            name: round(100 * count / max(1, self.sentences.total()), 2) for name, count in counts.items()
        }
        return {"as_generated": summarise(self.as_generated), "replaced": replaced}


def systems_of(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The rows of the table, by their labels."""
    generated = {"  as generated": metrics["as_generated"]} if "as_generated" in metrics else {}
    return {metrics["system"]: metrics} | generated | metrics["baselines"]


def format_rouge(metrics: dict[str, Any]) -> str:
    lines = [
        f"ROUGE F1 with 95% intervals, on {metrics['scored']:,} {metrics['split']} examples",
        f"{'':20}" + "".join(f"{name:>20}" for name in ROUGE_TYPES),
    ]
    for system, scores in systems_of(metrics).items():
        cells = (
            "{:.1f} ({:.1f}-{:.1f})".format(scores[name], *scores["intervals"][name]) for name in ROUGE_TYPES
        )
        lines.append(f"{system:20}" + "".join(f"{cell:>20}" for cell in cells))
    return "\n".join([*lines, "", *remarks(metrics)])


def remarks(metrics: dict[str, Any]) -> list[str]:
    """What follows the table."""
    lines = []
    if replaced := metrics.get("replaced"):
        reasons = ", ".join(f"{replaced[reason]:.1f}% {reason.replace('_', ' the ')}" for reason in REASONS)
        lines.append(
            f"{replaced['all']:.1f}% of the written sentences gave way to the source's: {reasons}. "
            "The checks cannot see bad grammar, so read some answers."
        )
    lines += beyond_rouge(metrics)
    if split_method := metrics.get("split_method"):
        lines.append(f"Split: {split_method}.")
    if unreadable := metrics.get("unreadable_references"):
        lines.append(
            f"Warning: ROUGE reads only a to z, so it sees few or no words in {unreadable:,} references."
        )
    if paired := metrics.get("against"):
        layout = "{} {:+.2f} ({:+.2f} to {:+.2f})"
        cells = (layout.format(name, paired[name], *paired["intervals"][name]) for name in ROUGE_TYPES)
        lines.append(f"Paired differences from {paired['folder']}: {', '.join(cells)}.")
    return lines


def beyond_rouge(metrics: dict[str, Any]) -> list[str]:
    """The decisions and the entailment score, where there are any."""
    lines, spread = [], "{:.1f} ({:.1f}-{:.1f})".format
    if decisions := metrics.get("decisions"):
        accuracy, f1 = (
            spread(metrics[name], *decisions["intervals"][name]) for name in ("accuracy", "macro_f1")
        )
        lines.append(
            f"Yes, no or maybe, on {decisions['scored']:,} examples: accuracy {accuracy} and macro-F1 {f1}. "
            "Always yes: {accuracy:.1f} and {macro_f1:.1f}.".format(**decisions["always_yes"])
        )
    if support := metrics.get("entailment"):
        shares = (
            f"{spread(support[texts]['supported'], *support[texts]['intervals']['supported'])} {whose}"
            for texts, whose in _JUDGED.items()
            if texts in support
        )
        lines.append(
            f"Percent of sentences that the document supports, by {support['model']}: {'; '.join(shares)}."
        )
    return lines


def read_predictions(folder: str, rows: Iterable[Row]) -> Iterator[tuple[Row, Prediction]]:
    """Those of an earlier evaluation, which must be of the same `rows`."""
    for row, earlier in zip_longest(rows, _predictions(Path(folder, "predictions.jsonl"))):
        if (
            not row
            or not earlier
            or (earlier["id"], earlier["reference"]) != (row["id"], "\n".join(row["answer"]))
        ):
            raise UserError(
                f"{folder} answers other examples. Evaluate both with the same --data, --split and --limit."
            )
        yield row, earlier


def _predictions(path: Path) -> Iterator[Prediction]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line in map(json.loads, filter(str.strip, file)):
                facts: list[Evidence] = [
                    {"title": fact["title"], "paragraph": fact["paragraph"], "sentence": fact["sentence"]}
                    for fact in line.get("evidence", [])
                ]
                yield {
                    "id": line["id"],
                    "reference": line["reference"],
                    "answer": line["answer"],
                    "evidence": facts,
                }
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is missing or damaged. Give --against a folder that evaluate wrote."
        ) from error


def compare(scores: list[list[float]], others: list[list[float]], names: Sequence[str]) -> dict[str, Any]:
    """Paired. It finds differences that two separate intervals hide."""
    return summarise(np.subtract(scores, others), names)
