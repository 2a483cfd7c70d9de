"""The settings of a GMQS run, and the presets."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from ...errors import UserError
from ..settings import (
    JUDGE,
    SCATTER_BACKENDS,
    LoopSettings,
    Phase,
    chosen_names,
    refuse_inapplicable,
    setting,
    settings_of,
)

HOP_MODULES = ("rgat", "rgcn", "mhpgm", "msg", "hgn", "none")
TUNING, GENERATING, ANSWERING = Phase.FINE_TUNING, Phase.GENERATING, Phase.ANSWERING
# Even when a whole document is read, a sentence is cut at this many tokens, since attention is quadratic.
LONGEST_SENTENCE = 256


@dataclass(frozen=True, kw_only=True)
class Variant:
    """Which of the paper's four models this is."""

    has_extractor: bool = True
    has_generator: bool = True
    is_abstractive: bool = False  # it answers with the generator

    @property
    def is_joint(self) -> bool:
        return self.has_extractor and self.has_generator


without_backbone = partial(setting, backbone=False)  # declares a setting of the paper's own network
with_backbone = partial(setting, backbone=True)


@dataclass(frozen=True, kw_only=True)
class Settings(LoopSettings):
    """The defaults are the paper's."""

    # Input
    vocabulary_size: int = without_backbone(50_000, "most words that it can read and write", at_least=5)
    min_word_examples: int = without_backbone(
        1, "words in fewer training examples can only be copied", is_flag=False
    )
    max_sentences: int = without_backbone(16, "sentences read of a document", TUNING)
    max_sentence_words: int = without_backbone(
        32, "tokens read of a sentence or question", TUNING, is_flag=False
    )
    whole_documents: bool = without_backbone(
        False,
        "read past --max-sentences when answering, and in training keep the labelled sentences",
        ANSWERING,
    )

    # Network
    width: int = setting(512, "size of embeddings and hidden states", at_least=16, at_most=4_096)
    heads: int = setting(8, "attention heads", is_flag=False)
    feed_forward: int = setting(
        2048, "inner size of the feed-forward networks", at_most=32_768, is_flag=False
    )
    sentence_layers: int = without_backbone(5, "encoder layers within a sentence", at_most=100, is_flag=False)
    decoder_layers: int = without_backbone(2, "decoder layers", at_most=100, is_flag=False)
    multi_hop: str = setting("rgat", "the multi-hop module", choices=HOP_MODULES)
    relations: str = setting(
        "semantic,topical,coreference", "the relations that rgat and rgcn read, with commas between them"
    )
    hops: int = setting(3, "layers of the multi-hop module", at_least=0, at_most=100)
    graph_heads: int = setting(8, "attention heads of rgat and hgn", at_most=128, is_flag=False)
    degree_scaling: bool = setting(True, "scale rgat's scores and messages by Â")
    pointer_width: int = without_backbone(
        512, "inner size of the pointers and the gate", at_most=4_096, is_flag=False
    )
    cues: bool = setting(False, "add features of position and word overlap, and a copy bias")
    residual_hops: bool = setting(False, "add each hop to its input, and normalise")
    gated_hops: bool = setting(False, "scale each residual hop by a gate that starts at zero")
    edge_strengths: bool = setting(False, "give rgat each edge's strength and direction as a feature")
    tied_embeddings: bool = without_backbone(False, "use the word embeddings as the output layer")
    forecast: bool = setting(False, "add a head that predicts the answer's n-grams and length")
    guide: bool = without_backbone(False, "paragraph coverage: lead each sentence to the next paragraph")
    extract_weight: float = setting(0.5, "λ, the extractor's share of a joint loss", TUNING, at_least=0)

    # Labels
    sentence_labels: str = setting(
        "rouge",
        "what the extractor learns; rouge is the usual greedy oracle, and the others do not reward "
        "repeating the question (default: findings if the answers come from the last paragraph, or else "
        "contrast)",
        TUNING,
        choices=("rouge", "contrast", "findings"),
    )
    by_paragraph: bool = setting(
        False, "answer with a sentence from each paragraph (default: on if the training answers do)", TUNING
    )
    supporting_facts: bool = setting(
        False, "gmqs-ext learns these in place of --sentence-labels (default: on for the multi-hop data sets)"
    )
    decision: bool = setting(
        False, "also answer yes, no or maybe (default: on if the shards have that label)", TUNING
    )

    # Backbone
    backbone: str = setting(
        "",
        "a Hugging Face model, by name or folder, as the encoder and the generator; or none "
        "(default: auto, which takes one where a generator could not learn to write from nothing)",
    )
    window: int = with_backbone(
        512, "most tokens that the backbone reads at once", at_least=32, is_flag=False
    )
    backbone_rate: float = with_backbone(
        0.7,
        "the backbone's learning rate is this × --learning-rate × the spread of its weights",
        TUNING,
        at_least=0,
        is_flag=False,
    )
    backbone_frozen: float = with_backbone(
        0.0,
        "the share of the backbone's encoder layers, from the lowest, that is not trained",
        TUNING,
        at_least=0,
        at_most=1,
        is_flag=False,
    )

    # Answers
    top_k: int = setting(
        3, "sentences extracted, or given as evidence; 0 lets it choose", ANSWERING, at_least=0
    )
    beam_size: int = setting(10, "beam size", GENERATING, at_most=100)
    min_answer_words: int = setting(30, "fewest tokens in a generated answer", GENERATING, at_most=1_000)
    max_answer_words: int = setting(100, "most tokens in a generated answer", GENERATING, at_most=1_000)
    checked_search: bool = setting(
        False, "show a written sentence only if the source supports it", GENERATING
    )
    judge: str = setting(JUDGE, "the NLI model of the check, or none", GENERATING)
    whole_sentences: bool = setting(
        False, "drop a last sentence that the length limit cut short", GENERATING, is_flag=False
    )

    # Execution
    batch_tokens: int = setting(32_768, "most padded tokens at once; larger batches are split", ANSWERING)
    scatter: str = setting(
        "native", "the implementation of the graph's scatter operations", ANSWERING, choices=SCATTER_BACKENDS
    )
    compile: bool = without_backbone(False, "compile the training step, in a few fixed shapes", TUNING)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % 16 or self.width % self.heads:
            raise UserError(f"--width ({self.width}) must be a multiple of 16 and of heads ({self.heads}).")
        if self.compile and self.scatter != "native":
            raise UserError("torch-scatter cannot be compiled. Use --compile with --scatter native.")
        if self.compile and self.multi_hop == "msg":
            raise UserError("The LSTMs of --multi-hop msg cannot be compiled. Leave out --compile.")
        if self.multi_hop == "hgn" and self.width % self.graph_heads:
            raise UserError(
                f"For --multi-hop hgn, graph_heads ({self.graph_heads}) must divide --width ({self.width})."
            )
        self.relation_names  # noqa: B018  (reading it refuses an unknown relation)
        if self.min_answer_words > self.max_answer_words:
            raise UserError(
                f"--min-answer-words ({self.min_answer_words}) must not exceed --max-answer-words "
                f"({self.max_answer_words})."
            )

    @cached_property
    def relation_names(self) -> list[str]:
        """The relations that the multi-hop module reads."""
        from ..graph.edge_types import (
            relation_names,
        )  # imported late, so that the command line needs no numpy

        names = chosen_names(
            "relations", self.relations, relation_names(), "For no graph, use --multi-hop none."
        )
        return names if self.multi_hop in ("rgat", "rgcn") else []

    def changed(self, changes: dict[str, Any]) -> "Settings":
        """Apply `changes`. If only one limit on the answer's length is given, the other moves to fit it."""
        fewest = min(self.min_answer_words, max(1, changes.get("max_answer_words", sys.maxsize)))
        most = max(self.max_answer_words, changes.get("min_answer_words", 0))
        moved: dict[str, Any] = {"min_answer_words": fewest, "max_answer_words": most}
        return replace(self, **moved | changes)

    def for_answering(self) -> "Settings":
        """These settings, without the caps on the input that are only there to make training affordable."""
        if not self.whole_documents:
            return self
        longest = max(self.max_sentence_words, LONGEST_SENTENCE)
        return replace(self, max_sentences=sys.maxsize - 1, max_sentence_words=longest)


SETTINGS = settings_of(Settings)


def check_changes(changes: dict[str, Any], phase: Phase, model: str, has_backbone: bool) -> None:
    """Refuse a change that comes too late in the run's life, or that is for the other kind of network."""
    refuse_inapplicable(changes, SETTINGS, phase, model)
    for known in SETTINGS:
        if known.name in changes and known.backbone not in (None, has_backbone):
            kind = "with a backbone" if has_backbone else "without a backbone"
            raise UserError(f"{known.spelling} does not apply to {model} {kind}. Leave it out.")


def paper() -> Settings:
    return Settings()


def base() -> Settings:
    return replace(
        paper(),
        min_word_examples=5,
        max_sentences=96,
        max_sentence_words=48,
        whole_documents=True,
        cues=True,
        residual_hops=True,
        edge_strengths=True,
        degree_scaling=False,
        tied_embeddings=True,
        sentence_labels="contrast",
        guide=True,
        top_k=0,
        checked_search=True,
        whole_sentences=True,
        min_answer_words=10,
        max_answer_words=160,
        learning_rate=3e-4,
        decay=True,
        patience=5,
    )


def small() -> Settings:
    return replace(
        base(),
        vocabulary_size=20_000,
        width=128,
        heads=4,
        feed_forward=256,
        sentence_layers=1,
        decoder_layers=1,
        hops=2,
        graph_heads=2,
        pointer_width=64,
        beam_size=4,
        batch_size=16,
        learning_rate=3e-3,
        warmup_steps=200,
        dev_every=1_500,
    )


def tiny() -> Settings:
    return replace(
        small(),
        min_word_examples=2,
        width=32,
        heads=2,
        feed_forward=64,
        pointer_width=16,
        beam_size=2,
        checked_search=False,
        min_answer_words=8,
        max_answer_words=40,
        batch_size=8,
        learning_rate=5e-3,
        epochs=30,
        patience=30,
    )


PRESETS = {preset.__name__: preset for preset in (tiny, small, base, paper)}


def defaults(preset: str) -> dict[str, Any]:
    """Each setting's value in a preset, for --help-all."""
    return vars(PRESETS[preset]())


def from_preset(
    model: str, preset: str, changes: dict[str, Any], generates: bool = False, has_links: bool = False
) -> Settings:
    """A preset's settings, adapted to the backbone and the data, with the user's `changes` on top.

    `changes["backbone"]` is the backbone's name, or "" for none. `generates` says that the run generates its
    answers. `has_links` says that the data's sentences mention the titles of other paragraphs.
    """
    settings, has_backbone = PRESETS[preset](), bool(changes.get("backbone"))
    check_changes(changes, Phase.BUILDING, model, has_backbone)
    if has_backbone:  # a pretrained model's steps are slow, and it needs few of them
        settings = replace(
            settings,
            batch_size=8,
            learning_rate=1.5e-3,
            warmup_steps=100,
            epochs=4,
            dev_every=500,
            dev_examples=300,
            batch_tokens=4_096,
        )
    if has_backbone and generates:
        settings = replace(settings, guide=False, beam_size=1, min_answer_words=1)
    if has_backbone and generates and preset in ("small", "base"):
        settings = replace(settings, learning_rate=4e-3, backbone_rate=0.2, backbone_frozen=1.0)
    if has_backbone and generates and preset == "small":  # for the few hundred steps that a CPU can take
        settings = replace(settings, batch_size=4, dev_examples=32)
    if preset == "paper":
        return settings.changed(changes)
    if has_backbone:  # an untrained graph would disturb the pretrained states
        settings = replace(settings, gated_hops=True)
    if changes.get("supporting_facts") or has_links:
        settings = replace(settings, relations=f"{settings.relations},title")
    if changes.get("sentence_labels") == "rouge" and not (generates or changes.get("supporting_facts")):
        settings = replace(settings, forecast=True)  # the n-gram head raises ROUGE
    return settings.changed(changes)
