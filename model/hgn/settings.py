"""What can be set for an HGN run, and the presets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from ...errors import UserError
from ..settings import Flag, LoopSettings, Phase, chosen_names, flags_of, setting

# The stages, as a run's files and its log name them.
SHORTLIST, RANKER, SELECTOR, JUDGE, READER = "shortlist", "ranker", "selector", "judge", "reader"
_ROBERTA = "FacebookAI/roberta-base"
_PAPERS_EDGE_TYPES = (
    "question-paragraph,question-entity,paragraph-sentence,hyperlink,sentence-entity,paragraph-paragraph,"
    "sentence-sentence"
)


@dataclass(frozen=True, kw_only=True)
class RankerSettings(LoopSettings):
    """The paper has no ranker. Ours fine-tunes a copy of the selector's encoder."""

    prefix: ClassVar[str] = "ranker_"

    search: str = setting(
        "none",
        "how paragraphs are chosen; one-hop ranks them by the question alone, and none keeps them all",
        choices=("chain", "one-hop", "none"),
    )
    hops: int = setting(4, "most paragraphs in a chain", Phase.ANSWERING, at_most=16)
    candidates: int = setting(5, "most options that the ranker reads at a hop", Phase.ANSWERING, at_most=64)

    @property
    def follows_edges(self) -> bool:
        return self.search == "chain"


@dataclass(frozen=True, kw_only=True)
class SelectorSettings(LoopSettings):
    """The defaults are the paper's."""

    prefix: ClassVar[str] = "selector_"

    encoder: str = setting(_ROBERTA, "the frozen language model: a Hugging Face name or a folder")
    entity_features: bool = setting(True, "run the language model on entities too")
    cues: bool = setting(False, "add features of titles, links, positions and word overlap")
    rivals: int = setting(
        0, "paragraphs that the search passed over, which may yet join the chain", at_least=0, at_most=64
    )
    width: int = setting(768, "size of a node's state", at_most=4_096)
    heads: int = setting(1, "attention heads")
    hops: int = setting(2, "graph attention layers", at_least=0, at_most=100)
    residual_hops: bool = setting(False, "add each hop to its input, and normalise")
    edges: str = setting("typed", "untyped treats all edge types alike", choices=("typed", "untyped", "none"))
    edge_types: str = setting(_PAPERS_EDGE_TYPES, "with commas between them (default: the paper's seven)")
    feature_dropout: float = setting(0.0, "dropout rate of the language model's vectors", at_least=0)
    scatter: str = setting(
        "native", "scatter operations", Phase.ANSWERING, choices=("native", "torch-scatter")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise UserError(f"--selector-width ({self.width}) must be a multiple of --selector-heads.")
        self.edge_names  # noqa: B018  (refuses an unknown one)

    @cached_property
    def edge_names(self) -> list[str]:
        from ..graph.edge_types import EDGE_TYPES  # here, so that the command line needs no numpy

        remedy = "For none, use --selector-edges none."
        return chosen_names("selector_edge_types", self.edge_types, list(EDGE_TYPES), remedy)


@dataclass(frozen=True, kw_only=True)
class ReaderSettings(LoopSettings):
    """The defaults are the paper's."""

    prefix: ClassVar[str] = "reader_"

    encoder: str = setting(_ROBERTA, "the language model to fine-tune: a Hugging Face name or a folder")
    strategy: str = setting("head", "what is fine-tuned", choices=("head", "unfreeze", "adapters", "full"))
    layers: int = setting(2, "last layers that the unfreeze strategy releases, one by one")
    adapter_width: int = setting(32, "d, the inner size of an adapter", at_most=4_096)
    sentences: int = setting(3, "most sentences read", Phase.ANSWERING)
    batch_tokens: int = setting(
        6_144, "most padded tokens at once; larger batches are split", Phase.ANSWERING
    )
    by_paragraph: bool = setting(False, "keep a paragraph's sentences together, and permute the paragraphs")
    verifies: bool = setting(False, "also score the facts that it reads, and whether they hold an answer")
    compares: bool = setting(False, "settle comparisons of dates, counts and countries in code")
    judge: str = setting(
        "", "a second model, which guesses at the other comparisons; none with --reader-encoder"
    )
    rescores: bool = setting(False, "fine-tune the judge, and let it weigh the reader's likeliest answers")

    @property
    def tunes_judge(self) -> bool:
        return self.rescores and bool(self.judge)


@dataclass(frozen=True, kw_only=True)
class HgnSettings:
    ranker: RankerSettings
    selector: SelectorSettings
    reader: ReaderSettings
    top_n: int  # report this many sentences as supporting facts; 0 goes by the learned threshold

    def __post_init__(self) -> None:
        if self.top_n < 0:
            raise UserError(f"--top-n must be at least 0, not {self.top_n}.")

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "HgnSettings":
        selector, reader = SelectorSettings(**saved["selector"]), ReaderSettings(**saved["reader"])
        ranker = RankerSettings(**saved["ranker"])
        return cls(ranker=ranker, selector=selector, reader=reader, top_n=saved["top_n"])

    def changed(self, changes: dict[str, Any]) -> "HgnSettings":
        """`changes` are named as the flags are. The paper reports the same top N that it reads."""
        if changes.get("top_n", 0) > 0:
            changes = {"reader_sentences": changes["top_n"]} | changes
        if "reader_encoder" in changes:  # whoever brings a model may have no way to download another
            changes = {"reader_judge": ""} | changes

        def of_stage(prefix: str) -> dict[str, Any]:
            return {
                name.removeprefix(prefix): value for name, value in changes.items() if name.startswith(prefix)
            }

        return HgnSettings(
            ranker=replace(self.ranker, **of_stage(self.ranker.prefix)),
            selector=replace(self.selector, **of_stage(self.selector.prefix)),
            reader=replace(self.reader, **of_stage(self.reader.prefix)),
            top_n=changes.get("top_n", self.top_n),
        )


FLAGS = [
    Flag("stage", str, "default: both", choices=(SELECTOR, READER, "both")),
    Flag("selector", str, "train the reader alone, on the selector of this run"),
    Flag("ranker", str, "train the later stages on the shortlist and ranker of this run"),
    Flag(
        "top_n",
        int,
        "report and read exactly N sentences; 0 reports those above the threshold",
        Phase.ANSWERING,
    ),
    *flags_of(RankerSettings),
    *flags_of(SelectorSettings),
    *flags_of(ReaderSettings),
]


def paper() -> HgnSettings:
    return HgnSettings(
        ranker=RankerSettings(),
        selector=SelectorSettings(batch_size=16, learning_rate=3e-4, warmup_steps=100),
        reader=ReaderSettings(batch_size=16, learning_rate=5e-5, decay=True, epochs=2),
        top_n=3,
    )


def small() -> HgnSettings:
    ranker = RankerSettings(
        search="chain", batch_size=6, learning_rate=6e-5, decay=True, dropout=0.0, epochs=2
    )
    selector = replace(
        paper().selector,
        encoder="cross-encoder/ms-marco-MiniLM-L6-v2",
        entity_features=False,
        cues=True,
        rivals=2,
        width=64,
        heads=4,
        residual_hops=True,
        edge_types=f"{_PAPERS_EDGE_TYPES},entity-bridge",
        feature_dropout=0.5,
        learning_rate=3e-3,
        decay=True,
        epochs=12,
        patience=12,
    )
    reader = replace(
        paper().reader,
        encoder="deepset/roberta-base-squad2",
        strategy="unfreeze",
        layers=6,
        sentences=10,
        by_paragraph=True,
        verifies=True,
        compares=True,
        judge="google/flan-t5-base",
        rescores=True,
        batch_size=8,
    )
    return HgnSettings(ranker=ranker, selector=selector, reader=reader, top_n=0)


def base() -> HgnSettings:
    """For the whole training set on a GPU, where the language model's vectors can be trusted more."""
    changes = {"selector_width": 256, "selector_feature_dropout": 0.1, "selector_learning_rate": 1e-3}
    changes |= {"ranker_batch_size": 32, "ranker_learning_rate": 5e-5, "selector_epochs": 4}
    changes |= {"reader_strategy": "full", "reader_batch_size": 32}  # type: ignore[dict-item]
    return small().changed(changes | {"reader_learning_rate": 3e-5})


def tiny() -> HgnSettings:
    return small().changed(
        {
            "reader_encoder": small().selector.encoder,
            "reader_layers": 2,
            "reader_epochs": 1,
            "ranker_epochs": 1,
        }
    )


PRESETS = {preset.__name__: preset for preset in (tiny, small, base, paper)}


def defaults(preset: str) -> dict[str, Any]:
    settings = PRESETS[preset]()
    stages = (settings.ranker, settings.selector, settings.reader)
    values = {stage.prefix + name: value for stage in stages for name, value in vars(stage).items()}
    return values | {"top_n": settings.top_n, "selector": "", "ranker": ""}
