"""An evaluation's metrics, as a table and remarks for a terminal."""

from textwrap import shorten
from typing import Any

from ..model.decoding.check import REASONS
from ..model.scoring.hotpotqa import MEASURES, PARTS
from ..model.scoring.multihop import GROUP_NAMES
from ..model.scoring.rouge import ROUGE_TYPES

_ANSWER_CHARACTERS = 200  # the most that is printed of an answer that changed
_ENTAILMENT_LABELS = {
    "answers": "of the answers",
    "references": "of the references",
    "wrong_documents": "of the answers, against a wrong document",
}


def format_scores(metrics: dict[str, Any]) -> str:
    if not metrics["scored"]:
        table = f"The {metrics['split']} examples have no labels, so they were answered but not scored."
    else:
        table = _rouge_table(metrics) if "rouge1" in metrics else _multihop_table(metrics)
    return "\n".join([table, *remarks(metrics), *_most_changed(metrics)])


def remarks(metrics: dict[str, Any]) -> list[str]:
    """The sentences that follow the table of scores, both in the terminal and in report.html."""
    if not metrics["scored"]:
        return _optional_remarks(metrics)
    return _rouge_remarks(metrics) if "rouge1" in metrics else _multihop_remarks(metrics)


def scores_by_system(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The rows of the ROUGE table: the system, its answers before the check, and the baselines."""
    generated = {"  as generated": metrics["as_generated"]} if "as_generated" in metrics else {}
    return {metrics["system"]: metrics} | generated | metrics["baselines"]


def _rouge_table(metrics: dict[str, Any]) -> str:
    lines = [
        f"ROUGE F1 with 95% intervals, on {metrics['scored']:,} {metrics['split']} examples",
        f"{'':20}" + "".join(f"{name:>20}" for name in ROUGE_TYPES),
    ]
    for system, scores in scores_by_system(metrics).items():
        cells = (_with_interval(scores, name) for name in ROUGE_TYPES)
        lines.append(f"{system[-20:]:20}" + "".join(f"{cell:>20}" for cell in cells))
    return "\n".join([*lines, ""])


def _rouge_remarks(metrics: dict[str, Any]) -> list[str]:
    lines = []
    if replaced := metrics.get("replaced"):
        reasons = ", ".join(f"{replaced[reason]:.1f}% {reason.replace('_', ' ')}" for reason in REASONS)
        lines.append(
            f"The check refused {replaced['all']:.1f}% of the written sentences: {reasons}. "
            f"{metrics['keep_written']:.1f}% of the answers keep a written sentence."
        )
    lines += _optional_remarks(metrics)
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
    return lines + _comparison_remarks(metrics, "ROUGE-1")


def _comparison_remarks(metrics: dict[str, Any], measure: str) -> list[str]:
    if not (paired := metrics.get("against")):
        return []
    if (settings := paired["settings"]) is None:
        differ = "That evaluation does not record its settings. Make it again to have them compared."
    else:
        listed = (
            f"{name} {' → '.join('unset' if value is None else str(value) for value in values)}"
            for name, values in settings.items()
        )
        differ = f"Settings that differ: {'; '.join(listed) or 'none'}."
    changed = f"{measure} changed in {paired['changed']:,} examples."
    return [differ, f"{changed} These intervals leave out the spread between seeds, which `ablate` measures."]


def _most_changed(metrics: dict[str, Any]) -> list[str]:
    lines = []
    for direction in ("gained_most", "lost_most"):
        examples = metrics.get("against", {}).get(direction, ())
        if examples:
            lines += ["", direction.replace("_", " ").capitalize()]
        for example in examples:
            lines.append(f"  {example['change']:+.1f}  {example['question']} ({example['id']})")
            for when in ("before", "after"):
                lines.append(f"    {when}: {shorten(example[when], _ANSWER_CHARACTERS)}")
    return [*lines, ""] if lines else []


def _with_interval(scores: dict[str, Any], name: str) -> str:
    low, high = scores["intervals"][name]
    return f"{scores[name]:.1f} ({low:.1f}-{high:.1f})"


def _optional_remarks(metrics: dict[str, Any]) -> list[str]:
    """Remarks on the decisions, the reader's test and the entailment score, for those that were measured."""
    lines = []
    if decisions := metrics.get("decisions"):
        scores = metrics | {"intervals": decisions["intervals"]}
        accuracy, f1 = _with_interval(scores, "accuracy"), _with_interval(scores, "macro_f1")
        lines.append(
            f"Yes, no or maybe, on {decisions['scored']:,} examples: accuracy {accuracy} and macro-F1 {f1}. "
            "Always yes: {accuracy:.1f} and {macro_f1:.1f}.".format(**decisions["always_yes"])
        )
        lines += [
            "It is {} of {scored:,}, with a mean probability of {probability:.0f}%, and {accuracy:.0f}% of "
            "those are right.".format(name, **decisions[name])
            for name in ("sure", "unsure")
            if name in decisions
        ]
    if (test := metrics.get("reader_test")) and "auc" not in test:
        lines.append("The reader's test needs examples of both yes and no, so it has no score here.")
    elif test:
        lines.append(
            f"Reader's test, on {test['scored']:,} examples: by the answer's text alone, {test['model']} "
            f"tells yes from no with an AUC of {_with_interval(test, 'auc')}."
        )
    if support := metrics.get("entailment"):
        shares = (
            f"{_with_interval(support[texts], 'supported')} {label}"
            for texts, label in _ENTAILMENT_LABELS.items()
            if texts in support
        )
        lines.append(
            f"Percent of sentences that the document supports, by {support['model']}: {'; '.join(shares)}."
        )
    return lines


def scores_by_group(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The rows of the multi-hop table: all the questions, each type of question, and the baselines."""
    by_type = {
        f"{name} ({scores['scored']:,})": scores
        for name, scores in ({"all": metrics} | metrics["by_type"]).items()
    }
    return by_type | metrics.get("baselines", {})


def _multihop_table(metrics: dict[str, Any]) -> str:
    lines = [
        f"{metrics['system']} on {metrics['scored']:,} {metrics['split']} questions, and then the baselines",
        f"{'':32}{'EM':>6}{'F1 (95% interval)':>20}{'precision':>11}{'recall':>8}",
    ]
    for group, scores in scores_by_group(metrics).items():
        for number, (part, prefix) in enumerate(PARTS.items()):
            em, _, precision, recall = (scores[prefix + measure] for measure in MEASURES)
            f1 = _with_interval(scores, prefix + "f1")
            label = group if number == 0 else ""
            lines.append(f"{label:24}{part:8}{em:6.1f}{f1:>20}{precision:11.1f}{recall:8.1f}")
    return "\n".join(lines)


def _multihop_remarks(metrics: dict[str, Any]) -> list[str]:
    lines = []
    if subset := metrics.get("yes_no"):
        lines.append(
            f"Of {subset['scored']:,} yes-or-no questions, {subset['accuracy']:.1f}% are answered right."
        )
    if confidence := metrics.get("confidence"):
        layout = "from {from:g} to {to:g}, {right:.0f}% of {scored:,} at a mean of {mean:.0f}%"
        bands = "; ".join(layout.format(**band) for band in confidence["bands"])
        separates = f" Its AUC is {confidence['auc']:.1f}." if "auc" in confidence else ""
        lines.append(f"Right answers, by their confidence: {bands}.{separates}")
    if subset := metrics.get("unanswerable"):
        lines.append(
            f"Of {subset['scored']:,} more that have no answer, {subset['declined']:.1f}% are declined."
        )
    lines += [f"{name} is {metrics[name]:.1f}." for name in GROUP_NAMES if name in metrics]
    if rejected := metrics.get("rejected"):
        lines.append(
            f"{rejected:,} of these were rejected by preprocess, and score 0. See its rejects.jsonl."
        )
    if paired := metrics.get("against"):
        layout = "{} F1 {:+.1f} ({:+.1f} to {:+.1f})"
        names = {part: prefix + "f1" for part, prefix in PARTS.items()}
        cells = (
            layout.format(part, paired[name], *paired["intervals"][name]) for part, name in names.items()
        )
        lines.append(f"Paired differences from {paired['folder']}: {', '.join(cells)}.")
    return lines + _comparison_remarks(metrics, "The mean of answer and support F1")
