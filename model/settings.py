"""How settings are declared, and the settings of the training loop, which every model has.

A setting is a field of a frozen dataclass. Any setting can be given in a settings file or as a Python
keyword. Those that people often change are command-line flags as well.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

from ..errors import UserError

PRESET_NAMES = ("tiny", "small", "base", "paper")
# Written sentences are checked by one entailment model before they are shown. They are scored by another,
# so that the check does not mark its own work.
JUDGE = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"


class Phase(IntEnum):
    """The phases of a run's life, in order. Each setting names the last phase in which it may change."""

    BUILDING = 0  # a new run is being made
    FINE_TUNING = 1  # it trains on from a run's weights, whose shapes and meanings are fixed
    GENERATING = 2  # a trained run generates answers
    ANSWERING = 3  # a trained run of any kind answers


class Setting(NamedTuple):
    """The description of one setting, from which its flag, its help and its checks are made."""

    name: str  # as a Python keyword, such as `hops`, or `reader_epochs` for a stage of HGN
    type: Any
    help: str
    until: Phase = Phase.BUILDING
    choices: tuple[str, ...] = ()
    at_least: float = 1
    at_most: float = math.inf
    backbone: bool | None = None  # True if it needs a backbone, False if it needs the paper's own network
    is_flag: bool = True
    stage: str = ""

    @property
    def field_name(self) -> str:
        return self.name.removeprefix(f"{self.stage}_")

    @property
    def spelling(self) -> str:
        """The setting as a user writes it: a flag, or a key of the settings file."""
        if self.is_flag:
            return flag(self.name)
        return f"{self.stage}.{self.field_name}" if self.stage else self.name

    def check(self, value: Any) -> None:
        if self.type in (int, float) and not value >= self.at_least:  # which also refuses NaN
            raise UserError(f"{self.spelling} must be at least {self.at_least}, not {value}.")
        if self.type in (int, float) and value > self.at_most:
            raise UserError(f"{self.spelling} must be at most {self.at_most:,}, not {value}.")
        if self.choices and value not in self.choices:
            raise UserError(f"{self.spelling} must be one of {', '.join(self.choices)}, not {value!r}.")
        if self.name.endswith("dropout") and value >= 1:
            raise UserError(f"{self.spelling} must be under 1, not {value}.")


def setting(default: Any, help: str, until: Phase = Phase.BUILDING, **details: Any) -> Any:
    """Declare a field of a settings class. `details` are the other fields of `Setting`."""
    return field(default=default, metadata={"help": help, "until": until, **details})


def settings_of(kind: type["LoopSettings"]) -> list[Setting]:
    """Describe each field of a settings class.

    A stage of HGN has no loop flags of its own. One flag sets every stage, and a file can set each apart.
    """
    loop_fields = {declared.name for declared in fields(LoopSettings)}
    described = []
    for declared in fields(kind):
        known = Setting(declared.name, declared.type, **declared.metadata)
        if kind.stage:
            is_flag = known.is_flag and known.name not in loop_fields
            known = known._replace(name=f"{kind.stage}_{known.name}", stage=kind.stage, is_flag=is_flag)
        described.append(known)
    return described


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def spelling(name: str, settings: Iterable[Setting]) -> str:
    """How a user writes the setting `name`. A name that is not among `settings` is taken to be a flag."""
    return next((known.spelling for known in settings if known.name == name), flag(name))


def refuse_inapplicable(
    changes: Iterable[str], settings: Sequence[Setting], phase: Phase, model: str
) -> None:
    """Refuse a change to a setting that the model lacks, or that can no longer change in this phase."""
    allowed = {known.name for known in settings if known.until >= phase}
    for name in changes:
        if name not in allowed:
            subject = model if phase == Phase.BUILDING else f"a trained {model} run"
            raise UserError(
                f"{spelling(name, settings)} does not apply to {subject}. "
                "--help-all lists each model's settings."
            )


class UnknownNameError(UserError):
    """A comma-separated flag holds a `name` that is not one of its choices."""

    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


def chosen_names(name: str, value: str, known: Sequence[str], remedy: str) -> list[str]:
    """Split the comma-separated `value` of the flag `name`, and sort its names into the order of `known`."""
    asked = {choice.strip() for choice in value.split(",")}
    if not asked <= set(known):
        message = f"{flag(name)} takes one or more of {','.join(known)}, not {value!r}. {remedy}"
        raise UnknownNameError(message.strip(), min(asked - set(known)))
    return [choice for choice in known if choice in asked]


TUNING = Phase.FINE_TUNING
SCATTER_BACKENDS = ("native", "torch-scatter")


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    """The settings that the training loop reads."""

    stage: ClassVar[str] = ""  # the stage of HGN that a subclass is for

    batch_size: int = setting(32, "examples in a step", TUNING)
    learning_rate: float = setting(1e-4, "Adam's peak learning rate", TUNING, at_least=0)
    warmup_steps: int = setting(
        1_000, "steps to reach the peak learning rate, up to a tenth of the run", TUNING, is_flag=False
    )
    decay: bool = setting(False, "lower the learning rate linearly, to zero at the end of the run", TUNING)
    dropout: float = setting(0.1, "dropout rate", TUNING, at_least=0)
    epochs: int = setting(20, "most passes over the training split", TUNING)
    dev_every: int = setting(2_000, "most steps between dev scores; each epoch also ends with one", TUNING)
    dev_examples: int = setting(1_000, "most dev examples that are scored", TUNING)
    patience: int = setting(10, "stop after this many dev scores without a new best", TUNING)
    precision: str = setting(
        "auto", "auto is bf16 where the hardware has it", TUNING, choices=("auto", "bf16", "fp32")
    )

    def __post_init__(self) -> None:
        for known in settings_of(type(self)):
            known.check(getattr(self, known.field_name))
