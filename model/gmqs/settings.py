"""What can be set for a GMQS run, and the presets."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from typing import Any

from ...errors import UserError
from ..graph import RELATIONS
from ..settings import LOOP_SETTINGS, LoopSettings, refuse_others, setting

MODELS = ("gmqs-ext", "gmqs-abs", "gmqs-ext-joint", "gmqs-abs-joint")
HOP_MODULES = ("rgat", "rgcn", "mhpgm", "msg", "hgn", "none")
LONGEST_SENTENCE = 256  # tokens read of one in a whole document; attention within it is quadratic


@dataclass(frozen=True, kw_only=True)
class Settings(LoopSettings):
    """The defaults are the paper's."""

    # Input
    vocabulary_size: int = setting(50_000, "most words that the model can read and write", at_least=5)
    min_word_examples: int = setting(1, "words in fewer training examples can only be copied")
    max_sentences: int = setting(16, "sentences read of a document")
    max_sentence_words: int = setting(32, "tokens read of a sentence or question")
    whole_documents: bool = setting(False, "when answering, read past those two caps")

    # Network
    width: int = setting(512, "size of embeddings and hidden states", at_least=16)
    heads: int = setting(8, "attention heads")
    feed_forward: int = setting(2048, "inner size of the feed-forward networks")
    sentence_layers: int = setting(5, "encoder layers within a sentence")
    decoder_layers: int = setting(2, "decoder layers")
    multi_hop: str = setting("rgat", "the multi-hop module", choices=HOP_MODULES)
    relations: str = setting(",".join(RELATIONS), f"for rgat and rgcn, any of {','.join(RELATIONS)}")
    hops: int = setting(3, "layers of the multi-hop module", at_least=0)
    graph_heads: int = setting(8, "heads of rgat and hgn")
    degree_scaling: bool = setting(True, "scale rgat's scores and messages by Â")
    pointer_width: int = setting(512, "inner size of the pointers and the gate")
    cues: bool = setting(False, "tell the network of positions, steps, word overlap and what it just copied")
    residual_hops: bool = setting(False, "add each hop to its input, and normalise")
    tied_embeddings: bool = setting(False, "use the word embeddings as the output layer")
    forecast: bool = setting(False, "also teach the extractor the answer's words and length")
    guide: bool = setting(False, "lead each generated sentence to the next paragraph")
    extract_weight: float = setting(0.5, "λ, the extractor's share of a joint loss", at_least=0)

    # Backbone
    backbone: str = setting("", "a Hugging Face model, by name or folder, as the encoder and the generator")
    window: int = setting(512, "most tokens that the backbone reads at once", at_least=32)
    backbone_rate: float = setting(
        0.7, "its learning rate, in --learning-rate × its weights' size", at_least=0
    )

    # Answers
    top_k: int = setting(3, "sentences extracted, or given as evidence; 0 lets the model choose", at_least=0)
    beam_size: int = setting(10, "beam size", at_most=100)
    min_answer_words: int = setting(30, "fewest tokens in a generated answer", at_most=1_000)
    max_answer_words: int = setting(100, "most tokens in a generated answer", at_most=1_000)
    forecast_pull: float = setting(
        0.0, "how far a backbone's search is drawn to the words that are forecast", at_least=0, at_most=10
    )
    whole_sentences: bool = setting(False, "drop a last sentence that --max-answer-words cut short")

    # Execution
    scatter: str = setting("native", "scatter operations for RGAT", choices=("native", "torch-scatter"))
    compile: bool = setting(False, "run the training step through torch.compile")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % 16 or self.width % self.heads:
            raise UserError(f"--width ({self.width}) must be a multiple of 16 and of --heads ({self.heads}).")
        if self.compile and self.scatter != "native":
            raise UserError("torch-scatter cannot be compiled. Use --compile with --scatter native.")
        if self.compile and self.multi_hop == "msg":
            raise UserError("The LSTMs of --multi-hop msg cannot be compiled. Leave out --compile.")
        if self.multi_hop == "hgn" and self.width % self.graph_heads:
            raise UserError(
                f"For hgn, --graph-heads ({self.graph_heads}) must divide --width ({self.width})."
            )
        if not {name.strip() for name in self.relations.split(",")} <= set(RELATIONS):
            raise UserError(
                f"--relations takes one or more of {','.join(RELATIONS)}, not {self.relations!r}. "
                "For no graph, use --multi-hop none."
            )
        if not (self.top_k or self.forecast):
            raise UserError("--top-k 0 needs a run that is trained with --forecast. Give --top-k a number.")
        if self.min_answer_words > self.max_answer_words:
            raise UserError(
                f"--min-answer-words ({self.min_answer_words}) must not exceed --max-answer-words "
                f"({self.max_answer_words})."
            )

    @property
    def relation_names(self) -> list[str]:
        """Those that the multi-hop module reads."""
        asked = self.relations.split(",") if self.multi_hop in ("rgat", "rgcn") else []
        return [name for name in RELATIONS if name in map(str.strip, asked)]

    def changed(self, changes: dict[str, Any]) -> "Settings":
        """A setting that is not given moves out of the way of one that is."""
        fewest = min(self.min_answer_words, max(1, changes.get("max_answer_words", sys.maxsize)))
        most = max(self.max_answer_words, changes.get("min_answer_words", 0))
        top_k = self.top_k or (0 if changes.get("forecast", True) else Settings.top_k)
        return replace(
            self, **{"min_answer_words": fewest, "max_answer_words": most, "top_k": top_k, **changes}
        )

    def for_answering(self) -> "Settings":
        if not self.whole_documents:
            return self
        longest = max(self.max_sentence_words, LONGEST_SENTENCE)
        return replace(self, max_sentences=sys.maxsize - 1, max_sentence_words=longest)


SETTING_NAMES = [own.name for own in fields(Settings)]
# What may differ from training when a run answers.
EXTRACT_SETTINGS = ("top_k", "whole_documents", "scatter")
ANSWER_SETTINGS = (
    *EXTRACT_SETTINGS,
    "beam_size",
    "min_answer_words",
    "max_answer_words",
    "whole_sentences",
    "forecast_pull",
)
# And when it is fine-tuned: all that leaves the weights' shapes and meanings alone.
TUNING_SETTINGS = (
    *LOOP_SETTINGS,
    *ANSWER_SETTINGS,
    "max_sentences",
    "max_sentence_words",
    "extract_weight",
    "backbone_rate",
    "compile",
)
_BACKBONE_SETTINGS = {"window", "backbone_rate", "forecast_pull"}
_OWN_NETWORK_SETTINGS = {
    *("vocabulary_size", "min_word_examples", "max_sentences", "max_sentence_words", "whole_documents"),
    *("sentence_layers", "decoder_layers", "pointer_width", "tied_embeddings", "guide", "compile"),
}


def refuse_unfit(changes: dict[str, Any], allowed: Collection[str], model: str, has_backbone: bool) -> None:
    refuse_others(changes, allowed, model)
    unfit = _OWN_NETWORK_SETTINGS if has_backbone else _BACKBONE_SETTINGS
    refuse_others(changes, {*allowed} - unfit, f"{model} with{'' if has_backbone else 'out'} a backbone")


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
        degree_scaling=False,
        tied_embeddings=True,
        forecast=True,
        guide=True,
        top_k=0,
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
        min_answer_words=8,
        max_answer_words=40,
        batch_size=8,
        learning_rate=5e-3,
        epochs=30,
        patience=30,
    )


PRESETS = {preset.__name__: preset for preset in (tiny, small, base, paper)}


def from_preset(model: str, preset: str, changes: dict[str, Any]) -> Settings:
    settings, has_backbone = PRESETS[preset](), bool(changes.get("backbone"))
    refuse_unfit(changes, SETTING_NAMES, model, has_backbone)
    if has_backbone:  # its steps are dear, and it needs few
        settings = replace(
            settings,
            batch_size=8,
            learning_rate=1.5e-3,
            warmup_steps=100,
            epochs=4,
            dev_every=500,
            dev_examples=300,
        )
    return settings.changed(changes)
