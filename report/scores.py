"""An evaluation's metrics, as a table and remarks for a terminal."""

from textwrap import shorten
from typing import Any

from ..model.decoding.check import REASONS
from ..model.scoring.hotpotqa import MEASURES, PARTS
from ..model.scoring.multihop import GROUP_NAMES
from ..model.scoring.rouge import ROUGE_TYPES

_SHOWN = 200  # characters of an answer that changed
_JUDGED = {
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
    """What follows the table, here and on the page."""
    if not metrics["scored"]:
        return _beyond_rouge(metrics)
    return _rouge_remarks(metrics) if "rouge1" in metrics else _multihop_remarks(metrics)


def systems_of(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The rows of the table, by their labels."""
    generated = {"  as generated": metrics["as_generated"]} if "as_generated" in metrics else {}
    return {metrics["system"]: metrics} | generated | metrics["baselines"]


def _rouge_table(metrics: dict[str, Any]) -> str:
    lines = [
        f"ROUGE F1 with 95% intervals, on {metrics['scored']:,} {metrics['split']} examples",
        f"{'':20}" + "".join(f"{name:>20}" for name in ROUGE_TYPES),
    ]
    for system, scores in systems_of(metrics).items():
        cells = (
            "{:.1f} ({:.1f}-{:.1f})".format(scores[name], *scores["intervals"][name]) for name in ROUGE_TYPES
        )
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
    lines += _beyond_rouge(metrics)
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
    return lines + _differences(metrics, "ROUGE-1")


def _differences(metrics: dict[str, Any], measure: str) -> list[str]:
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
    for end in ("gained_most", "lost_most"):
        for place, example in enumerate(metrics.get("against", {}).get(end, ())):
            lines += ["", end.replace("_", " ").capitalize()] * (not place)
            lines.append(f"  {example['change']:+.1f}  {example['question']} ({example['id']})")
            lines += [f"    {when}: {shorten(example[when], _SHOWN)}" for when in ("before", "after")]
    return lines + [""] * bool(lines)


def _beyond_rouge(metrics: dict[str, Any]) -> list[str]:
    """The decisions, the reader's test and the entailment score, where there are any."""
    lines, spread = [], "{:.1f} ({:.1f}-{:.1f})".format
    if decisions := metrics.get("decisions"):
        accuracy, f1 = (
            spread(metrics[name], *decisions["intervals"][name]) for name in ("accuracy", "macro_f1")
        )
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
            f"tells yes from no with an AUC of {spread(test['auc'], *test['intervals']['auc'])}."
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


def groups_of(metrics: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The rows of a table, by their labels."""
    of_system = {
        f"{name} ({scores['scored']:,})": scores
        for name, scores in ({"all": metrics} | metrics["by_type"]).items()
    }
    return of_system | metrics.get("baselines", {})


def _multihop_table(metrics: dict[str, Any]) -> str:
    lines = [
        f"{metrics['system']} on {metrics['scored']:,} {metrics['split']} questions, and then the baselines",
        f"{'':32}{'EM':>6}{'F1 (95% interval)':>20}{'precision':>11}{'recall':>8}",
    ]
    for group, scores in groups_of(metrics).items():
        for number, (part, prefix) in enumerate(PARTS.items()):
            em, f1, precision, recall = (scores[prefix + measure] for measure in MEASURES)
            spread = "{:.1f} ({:.1f}-{:.1f})".format(f1, *scores["intervals"][prefix + "f1"])
            lines.append(
                f"{'' if number else group:24}{part:8}{em:6.1f}{spread:>20}{precision:11.1f}{recall:8.1f}"
            )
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
    return lines + _differences(metrics, "The mean of answer and support F1")
