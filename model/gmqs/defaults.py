"""What a run chooses for itself, by its data and its device: its labels, a backbone, and its length."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any, NamedTuple

from ...pipeline.datasets import DECISION
from ...pipeline.row import Row
from ...pipeline.shards import EDGE_TYPES, ShardFolder, read_rows
from .labels import ends_with_findings, share_by_paragraph
from .settings import SETTINGS, Variant

BACKBONE = "google/flan-t5-base"
FEWEST_TO_WRITE = 50_000  # the training examples that a generator needs if it is not pretrained
# The words that a default run on a CPU is shown, so that it ends within 45 minutes on two cores. A limit in
# minutes would give other weights on a busy machine.
_BACKBONE_WORDS, _GENERATOR_WORDS, _EXTRACTOR_WORDS = 240_000, 12_000_000, 36_000_000
_LEAST_WORDS = 100  # a shorter example counts as this long, since every step has fixed costs too
_SAMPLE_SIZE = 500  # the choices below look at this many training examples
# The share of answers that must have one sentence for each paragraph. WikiHow has 0.6, and abstracts 0.03.
_BY_PARAGRAPH_SHARE = 0.3
# The share of documents in which a sentence must mention another paragraph's title. HotpotQA has nearly all,
# and abstracts with titled sections nearly none.
_LINKED_SHARE = 0.1


def by_labels(folders: list[ShardFolder], variant: Variant) -> dict[str, Any]:
    """Settings that follow from the shards' labels."""
    has_facts = all(folder.scorer != "rouge" for folder in folders)
    return {
        "supporting_facts": has_facts and not variant.has_generator,
        "decision": any(DECISION in folder.labels for folder in folders),
    }


def has_links(folders: list[ShardFolder]) -> bool:
    """Whether the training documents' sentences often mention the title of another paragraph."""
    rows, hyperlink = _sample(folders, ["edge_sources"]), EDGE_TYPES.index("hyperlink")
    return fmean([bool(row["edge_sources"][hyperlink]) for row in rows] or [0]) >= _LINKED_SHARE


def by_answers(sample: list[Row], changes: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Choose --by-paragraph and --sentence-labels, unless `changes` has them. Also says why."""
    chosen, reasons = {name: changes.get(name) for name in ("by_paragraph", "sentence_labels")}, []
    if chosen["by_paragraph"] is None:
        share = share_by_paragraph(sample)
        chosen["by_paragraph"] = share >= _BY_PARAGRAPH_SHARE
        source = "each paragraph in turn" if chosen["by_paragraph"] else "the whole document"
        reasons.append(
            f"Answers come from {source}, because {share:.0%} of training answers follow their paragraphs."
        )
    if chosen["sentence_labels"] is None:
        chosen["sentence_labels"] = "contrast"
        if not chosen["by_paragraph"] and ends_with_findings(sample):
            chosen["sentence_labels"] = "findings"
            reasons.append(
                "Sentence labels: findings, because training answers tend to come from the last paragraph."
            )
    return chosen, reasons


def sample_of(folders: list[ShardFolder]) -> list[Row]:
    """Evenly spaced training rows that have an answer."""
    rows = _sample(folders, ["question", "titles", "sentences", "paragraphs", "answer"])
    return [row for row in rows if row["answer"]]


def _sample(folders: list[ShardFolder], columns: list[str]) -> Iterator[Row]:
    return read_rows([shard for folder in folders for shard in folder.shards("train")], columns, _SAMPLE_SIZE)


class BackboneChoice(NamedTuple):
    name: str  # "" for the paper's own network
    reason: str

    def __str__(self) -> str:
        return f"Backbone: {self.name or 'none'}, because {self.reason}."


def choose_backbone(
    variant: Variant, preset: str, changes: dict[str, Any], examples: int, is_cpu: bool
) -> BackboneChoice:
    """Choose a pretrained backbone or the paper's own network. `changes` are the settings that were given."""
    if (given := changes.get("backbone", "auto")) != "auto":
        return BackboneChoice("" if given == "none" else str(given), "--backbone says so")
    needs_backbone = {known.spelling: known.backbone for known in SETTINGS if known.name in changes}
    if not variant.is_abstractive:
        return BackboneChoice("", "this model answers with the document's own sentences")
    if preset not in ("small", "base"):
        return BackboneChoice("", f"the {preset} preset has the paper's own network")
    if paper_settings := [name for name, needs in needs_backbone.items() if needs is False]:
        return BackboneChoice("", f"only the paper's own network has {paper_settings[0]}")
    if examples < FEWEST_TO_WRITE:
        return BackboneChoice(BACKBONE, f"{examples:,} examples are too few to learn to write from")
    if is_cpu and preset == "small":
        return BackboneChoice(BACKBONE, "a CPU is too slow to learn to write from nothing")
    if backbone_settings := [name for name, needs in needs_backbone.items() if needs]:
        return BackboneChoice(BACKBONE, f"only a backbone has {backbone_settings[0]}")
    return BackboneChoice("", f"{examples:,} examples are enough to learn to write from")


def cpu_examples(variant: Variant, has_backbone: bool, sample: list[Row]) -> int:
    """How many examples of the `sample`'s mean length a CPU has time for, over all epochs."""
    words = fmean(len(" ".join([*row["sentences"], *row["answer"]]).split()) for row in sample)
    own_network = _GENERATOR_WORDS if variant.has_generator else _EXTRACTOR_WORDS
    return math.ceil((_BACKBONE_WORDS if has_backbone else own_network) / max(words, _LEAST_WORDS))
