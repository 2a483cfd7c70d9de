"""What can be set for a run, and the presets. The command line's flags are made from these fields."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..errors import UserError

MODELS = ("gmqs-ext", "gmqs-abs", "gmqs-ext-joint", "gmqs-abs-joint")


def _setting(default: Any, help: str, *, at_least: float = 1, choices: tuple[str, ...] | None = None) -> Any:
    return field(default=default, metadata={"help": help, "at_least": at_least, "choices": choices})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The defaults are the paper's."""

    # Input
    vocabulary_size: int = _setting(50_000, "most words that the model can read and write", at_least=5)
    min_word_examples: int = _setting(1, "words in fewer training examples can only be copied")
    max_sentences: int = _setting(16, "sentences read of a document")
    max_sentence_words: int = _setting(32, "tokens read of a sentence or question")

    # Network
    width: int = _setting(512, "size of embeddings and hidden states", at_least=16)
    heads: int = _setting(8, "attention heads")
    feed_forward: int = _setting(2048, "inner size of the feed-forward networks")
    sentence_layers: int = _setting(5, "encoder layers within a sentence")
    decoder_layers: int = _setting(2, "decoder layers")
    hops: int = _setting(3, "RGAT layers", at_least=0)
    graph_heads: int = _setting(8, "RGAT heads")
    pointer_width: int = _setting(512, "inner size of the pointers and the gate")
    dropout: float = _setting(0.1, "dropout rate", at_least=0)
    cues: bool = _setting(False, "tell the network of positions, steps, word overlap and what it just copied")
    residual_hops: bool = _setting(False, "add each hop to its input, and normalise")
    tied_embeddings: bool = _setting(False, "use the word embeddings as the output layer")
    extract_weight: float = _setting(0.5, "λ, the extractor's share of a joint loss", at_least=0)

    # Answers
    top_k: int = _setting(3, "sentences in an extractive answer, and in the evidence")
    beam_size: int = _setting(10, "beam size")
    min_answer_words: int = _setting(30, "fewest tokens in a generated answer")
    max_answer_words: int = _setting(100, "most tokens in a generated answer")

    # Training
    batch_size: int = _setting(32, "examples in a step")
    learning_rate: float = _setting(1e-4, "Adam's peak learning rate", at_least=0)
    warmup_steps: int = _setting(1_000, "steps to reach it (at most a tenth of the run)")
    decay: bool = _setting(False, "lower the learning rate linearly, to zero at the end of the run")
    epochs: int = _setting(20, "most passes over the training split")
    dev_every: int = _setting(2_000, "most steps between dev scores; each epoch also ends with one")
    dev_examples: int = _setting(1_000, "dev examples that are scored")
    patience: int = _setting(10, "stop after this many dev scores without a new best")

    # Execution
    scatter: str = _setting("native", "scatter operations for RGAT", choices=("native", "torch-scatter"))
    precision: str = _setting(
        "auto", "auto is bf16 where the hardware has it", choices=("auto", "bf16", "fp32")
    )
    compile: bool = _setting(False, "run the training step through torch.compile")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, at_least = getattr(self, setting.name), setting.metadata["at_least"]
            if setting.type in (int, float) and not value >= at_least:
                raise UserError(f"{flag(setting.name)} must be at least {at_least}, not {value}.")
        if self.width % 16 or self.width % self.heads:
            raise UserError(f"--width ({self.width}) must be a multiple of 16 and of --heads ({self.heads}).")
        if self.dropout >= 1:
            raise UserError(f"--dropout must be under 1, not {self.dropout}.")
        if self.min_answer_words > self.max_answer_words:
            raise UserError(
                f"--min-answer-words ({self.min_answer_words}) must not exceed --max-answer-words "
                f"({self.max_answer_words})."
            )


# What may differ from training when a run answers.
ANSWER_SETTINGS = ("top_k", "beam_size", "min_answer_words", "max_answer_words", "scatter")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def paper() -> Settings:
    return Settings()


def base() -> Settings:
    return replace(
        paper(),
        min_word_examples=5,
        max_sentences=96,
        max_sentence_words=48,
        cues=True,
        residual_hops=True,
        tied_embeddings=True,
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
        learning_rate=1.5e-3,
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
