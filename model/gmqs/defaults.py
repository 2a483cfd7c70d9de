"""What a run chooses for itself, by its data and its device: a backbone, and how long to train."""

from typing import Any, NamedTuple

from ..settings import flag
from .settings import FLAGS, Variant

BACKBONES = {"small": "google/flan-t5-small", "base": "google/flan-t5-base"}  # by preset
FEWEST_TO_WRITE = 50_000  # training examples, for a generator that starts from nothing
# With these, and the arrays before and the last dev score after, a run on two cores ends within 45 minutes.
CPU_MINUTES = 35
CPU_EXAMPLES = 1_200  # that a backbone which generates is shown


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
    if preset not in BACKBONES:
        return BackboneChoice("", f"the {preset} preset has the paper's own network")
    if paper_flags := [name for name, backbone in needs.items() if backbone is False]:
        return BackboneChoice("", f"only the paper's own network has {flag(paper_flags[0])}")
    if examples < FEWEST_TO_WRITE:
        return BackboneChoice(BACKBONES[preset], f"{examples:,} examples are too few to learn to write from")
    if is_cpu and preset == "small":
        return BackboneChoice(BACKBONES[preset], "a CPU is too slow to learn to write from nothing")
    if backbone_flags := [name for name, backbone in needs.items() if backbone]:
        return BackboneChoice(BACKBONES[preset], f"only a backbone has {flag(backbone_flags[0])}")
    return BackboneChoice("", f"{examples:,} examples are enough to learn to write from")
