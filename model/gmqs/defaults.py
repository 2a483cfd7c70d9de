"""What a run chooses for itself, by its data and its device: a backbone, and how long to train."""

import math
from statistics import fmean
from typing import Any, NamedTuple

from ...pipeline.row import Row
from ..settings import flag
from .settings import FLAGS, Variant

BACKBONE = "google/flan-t5-base"
FEWEST_TO_WRITE = 50_000  # training examples, for a generator that starts from nothing
# The words that a default run on a CPU is shown, so that it ends within 45 minutes on two cores. A limit in
# minutes would give other weights on a busy machine.
_BACKBONE_WORDS, _GENERATOR_WORDS, _EXTRACTOR_WORDS = 240_000, 12_000_000, 36_000_000
_LEAST_WORDS = 100  # that an example counts for, since a step has costs of its own


class BackboneChoice(NamedTuple):
    name: str  # "" for the paper's own network
    reason: str

    def __str__(self) -> str:
        return f"Backbone: {self.name or 'none'}, because {self.reason}."


def choose_backbone(
    variant: Variant, preset: str, changes: dict[str, Any], examples: int, is_cpu: bool
) -> BackboneChoice:
    """`changes` are the flags that were given."""
    if (given := changes.get("backbone", "auto")) != "auto":
        return BackboneChoice("" if given == "none" else str(given), "--backbone says so")
    needs = {known.name: known.backbone for known in FLAGS if known.name in changes}
    if not variant.is_abstractive:
        return BackboneChoice("", "this model answers with the document's own sentences")
    if preset not in ("small", "base"):
        return BackboneChoice("", f"the {preset} preset has the paper's own network")
    if paper_flags := [name for name, backbone in needs.items() if backbone is False]:
        return BackboneChoice("", f"only the paper's own network has {flag(paper_flags[0])}")
    if examples < FEWEST_TO_WRITE:
        return BackboneChoice(BACKBONE, f"{examples:,} examples are too few to learn to write from")
    if is_cpu and preset == "small":
        return BackboneChoice(BACKBONE, "a CPU is too slow to learn to write from nothing")
    if backbone_flags := [name for name, backbone in needs.items() if backbone]:
        return BackboneChoice(BACKBONE, f"only a backbone has {flag(backbone_flags[0])}")
    return BackboneChoice("", f"{examples:,} examples are enough to learn to write from")


def cpu_examples(variant: Variant, has_backbone: bool, sample: list[Row]) -> int:
    """How many examples of the `sample`'s mean length a CPU has time for, over all epochs."""
    words = fmean(len(" ".join([*row["sentences"], *row["answer"]]).split()) for row in sample)
    own_network = _GENERATOR_WORDS if variant.has_generator else _EXTRACTOR_WORDS
    return math.ceil((_BACKBONE_WORDS if has_backbone else own_network) / max(words, _LEAST_WORDS))
