"""The settings of an HGN run, stage by stage, and the presets."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from ...errors import UserError
from ..settings import SCATTER_BACKENDS, LoopSettings, Phase, Setting, chosen_names, setting, settings_of

# The stages, as a run's files and its log name them. The shortlist's settings are fixed, and the judge
# borrows the reader's.
SHORTLIST, RANKER, SELECTOR, JUDGE, READER = "shortlist", "ranker", "selector", "judge", "reader"
ANSWERING = Phase.ANSWERING
_ROBERTA = "FacebookAI/roberta-base"
_PAPERS_EDGE_TYPES = (
    "question-paragraph,question-entity,paragraph-sentence,hyperlink,sentence-entity,paragraph-paragraph,"
    "sentence-sentence"
)
_BATCH_TOKENS_HELP = "most padded tokens at once; larger batches are split"
_SCATTER_HELP = "the implementation of the graph's scatter operations"

# These are given once, without a stage's name, and reach every stage that has them.
_SHARED = [
    *settings_of(LoopSettings),
    Setting("batch_tokens", int, _BATCH_TOKENS_HELP, ANSWERING),
    Setting("scatter", str, _SCATTER_HELP, ANSWERING, choices=SCATTER_BACKENDS),
]

_Stage = TypeVar("_Stage", bound=LoopSettings)


@dataclass(frozen=True, kw_only=True)
class RankerSettings(LoopSettings):
    """The paper has no ranker. Ours fine-tunes a copy of the selector's encoder."""

    stage: ClassVar[str] = RANKER

    search: str = setting(
        "none",
        "how paragraphs are chosen; one-hop ranks them by the question alone, and none keeps them all",
        choices=("chain", "one-hop", "none"),
    )
    hops: int = setting(4, "most paragraphs in a chain", ANSWERING, at_most=16)
    candidates: int = setting(5, "most paragraphs that the ranker reads at a hop", ANSWERING, at_most=64)

    @property
    def follows_edges(self) -> bool:
        return self.search == "chain"


@dataclass(frozen=True, kw_only=True)
class SelectorSettings(LoopSettings):
    """The defaults are the paper's."""

    stage: ClassVar[str] = SELECTOR

    encoder: str = setting(_ROBERTA, "the frozen language model: a Hugging Face name or a folder")
    entity_features: bool = setting(True, "run the language model on entities too", is_flag=False)
    cues: bool = setting(False, "add features of titles, links, positions and word overlap", is_flag=False)
    rivals: int = setting(
        0, "paragraphs outside the search's chain that the selector may add to it", at_least=0, at_most=64
    )
    width: int = setting(768, "size of a node's state", at_most=4_096, is_flag=False)
    heads: int = setting(1, "attention heads", is_flag=False)
    hops: int = setting(2, "graph attention layers", at_least=0, at_most=100, is_flag=False)
    residual_hops: bool = setting(False, "add each hop to its input, and normalise", is_flag=False)
    edges: str = setting("typed", "untyped treats all edge types alike", choices=("typed", "untyped", "none"))
    edge_types: str = setting(_PAPERS_EDGE_TYPES, "the graph's edge types, with commas between them")
    feature_dropout: float = setting(
        0.0, "dropout rate of the language model's vectors", at_least=0, is_flag=False
    )
    scatter: str = setting("native", _SCATTER_HELP, ANSWERING, choices=SCATTER_BACKENDS, is_flag=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise UserError(f"selector.width ({self.width}) must be a multiple of selector.heads.")
        self.edge_names  # noqa: B018  (reading it refuses an unknown edge type)

    @cached_property
    def edge_names(self) -> list[str]:
        from ..graph.edge_types import EDGE_TYPES  # imported late, so that the command line needs no numpy

        remedy = "For none, use --selector-edges none."
        return chosen_names("selector_edge_types", self.edge_types, list(EDGE_TYPES), remedy)


@dataclass(frozen=True, kw_only=True)
class ReaderSettings(LoopSettings):
    """The defaults are the paper's."""

    stage: ClassVar[str] = READER

    encoder: str = setting(_ROBERTA, "the language model to fine-tune: a Hugging Face name or a folder")
    strategy: str = setting("head", "what is fine-tuned", choices=("head", "unfreeze", "adapters", "full"))
    layers: int = setting(2, "top layers that the unfreeze strategy trains", is_flag=False)
    adapter_width: int = setting(32, "the inner size of an adapter", at_most=4_096, is_flag=False)
    sentences: int = setting(3, "most sentences that the reader reads", ANSWERING)
    batch_tokens: int = setting(6_144, _BATCH_TOKENS_HELP, ANSWERING, is_flag=False)
    by_paragraph: bool = setting(
        False, "keep a paragraph's sentences together, and permute the paragraphs", is_flag=False
    )
    verifies: bool = setting(
        False, "also score the sentences that it reads, and whether they hold an answer", is_flag=False
    )
    compares: bool = setting(
        False, "settle comparisons of dates, counts and countries in code", is_flag=False
    )
    judge: str = setting(
        "", "a second model, which rescores answers and guesses at comparisons; none with --reader-encoder"
    )
    rescores: bool = setting(
        False, "fine-tune the judge, and let it rescore the reader's likeliest answers", is_flag=False
    )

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
        return cls(
            ranker=RankerSettings(**saved["ranker"]),
            selector=SelectorSettings(**saved["selector"]),
            reader=ReaderSettings(**saved["reader"]),
            top_n=saved["top_n"],
        )

    def changed(self, changes: dict[str, Any]) -> "HgnSettings":
        """Apply `changes`. A key such as `epochs` is for every stage, and `reader_epochs` for one."""
        if changes.get("top_n", 0) > 0:  # the paper reads the same N sentences that it reports
            changes = {"reader_sentences": changes["top_n"]} | changes
        if "reader_encoder" in changes:  # whoever brings a model may have no way to download another
            changes = {"reader_judge": ""} | changes
        return HgnSettings(
            ranker=_changed_stage(self.ranker, changes),
            selector=_changed_stage(self.selector, changes),
            reader=_changed_stage(self.reader, changes),
            top_n=changes.get("top_n", self.top_n),
        )


def _changed_stage(settings: _Stage, changes: dict[str, Any]) -> _Stage:
    """Apply the shared changes and the stage's own, which win."""
    values, names = {}, {declared.name for declared in fields(settings)}
    for shared in _SHARED:
        if shared.name in changes and shared.name in names:
            shared.check(changes[shared.name])  # so that an error names the flag that the user gave
            values[shared.name] = changes[shared.name]
    for name in names:
        if f"{settings.stage}_{name}" in changes:
            values[name] = changes[f"{settings.stage}_{name}"]
    return replace(settings, **values)


SETTINGS = [
    *_SHARED,
    Setting(
        "stage",
        str,
        "selector trains up to the selector, and reader needs --selector (default: both)",
        choices=(SELECTOR, READER, "both"),
    ),
    Setting("selector", str, "train only the judge and the reader, on the selector of this run"),
    Setting("ranker", str, "train the later stages on the shortlist and ranker of this run"),
    Setting("top_n", int, "report and read exactly N sentences; 0 goes by a learned threshold", ANSWERING),
    *settings_of(RankerSettings),
    *settings_of(SelectorSettings),
    *settings_of(ReaderSettings),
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
    """For the whole training set on a GPU, where a larger selector with less dropout will not overfit."""
    start = small()
    return replace(
        start,
        ranker=replace(start.ranker, batch_size=32, learning_rate=5e-5),
        selector=replace(start.selector, width=256, feature_dropout=0.1, learning_rate=1e-3, epochs=4),
        reader=replace(start.reader, strategy="full", batch_size=32, learning_rate=3e-5),
    )


def tiny() -> HgnSettings:
    start = small()
    return replace(
        start,
        ranker=replace(start.ranker, epochs=1),
        reader=replace(start.reader, encoder=start.selector.encoder, judge="", layers=2, epochs=1),
    )


PRESETS = {preset.__name__: preset for preset in (tiny, small, base, paper)}


def defaults(preset: str) -> dict[str, Any]:
    """Each setting's value in a preset, for --help-all."""
    settings = PRESETS[preset]()
    stages = (settings.ranker, settings.selector, settings.reader)
    values = {f"{stage.stage}_{name}": value for stage in stages for name, value in vars(stage).items()}
    return values | {"top_n": settings.top_n, "selector": "", "ranker": ""}
