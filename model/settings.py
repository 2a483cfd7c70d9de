"""The settings that every model has. Each field of a settings class is also a flag of the command line."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

from ..errors import UserError

PRESET_NAMES = ("tiny", "small", "base", "paper")
JUDGE = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"  # checks written sentences before they are shown
ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"  # scores them afterwards, so it is another model


class Phase(IntEnum):
    """A run's life, in order. A setting may be changed up to the phase that it names."""

    BUILDING = 0
    FINE_TUNING = 1  # the weights' shapes and meanings are fixed
    GENERATING = 2  # a trained run answers by search
    ANSWERING = 3  # any trained run answers


class Flag(NamedTuple):
    name: str
    type: Any
    help: str
    until: Phase = Phase.BUILDING
    choices: tuple[str, ...] = ()
    at_least: float = 1
    at_most: float = math.inf
    backbone: bool | None = None  # whether it applies only with a backbone, or only without one


def setting(default: Any, help: str, until: Phase = Phase.BUILDING, **details: Any) -> Any:
    """A dataclass field. `details` are those of `Flag`."""
    return field(default=default, metadata={"help": help, "until": until, **details})


def flags_of(kind: type["LoopSettings"]) -> list[Flag]:
    return [Flag(kind.prefix + stored.name, stored.type, **stored.metadata) for stored in fields(kind)]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse_unfit(changes: Iterable[str], flags: Iterable[Flag], phase: Phase, model: str) -> None:
    allowed = {known.name for known in flags if known.until >= phase}
    for name in changes:
        if name not in allowed:
            what = f"a trained {model} run" if phase else model
            raise UserError(f"{flag(name)} does not apply to {what}. --help lists each model's flags.")


class UnknownNameError(UserError):
    def __init__(self, message: str, name: str) -> None:
        super().__init__(message)
        self.name = name


def chosen_names(name: str, value: str, known: Sequence[str], remedy: str) -> list[str]:
    """Those in a flag's comma-separated `value`, in the order of `known`."""
    asked = {choice.strip() for choice in value.split(",")}
    if not asked <= set(known):
        message = f"{flag(name)} takes one or more of {','.join(known)}, not {value!r}. {remedy}"
        raise UnknownNameError(message.strip(), min(asked - set(known)))
    return [choice for choice in known if choice in asked]


TUNING = Phase.FINE_TUNING


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    """What the training loop reads."""

    prefix: ClassVar[str] = ""  # of the flags

    batch_size: int = setting(32, "examples in a step", TUNING)
    learning_rate: float = setting(1e-4, "Adam's peak learning rate", TUNING, at_least=0)
    warmup_steps: int = setting(1_000, "steps to reach it (at most a tenth of the run)", TUNING)
    decay: bool = setting(False, "lower the learning rate linearly, to zero at the end of the run", TUNING)
    dropout: float = setting(0.1, "dropout rate", TUNING, at_least=0)
    epochs: int = setting(20, "most passes over the training split", TUNING)
    dev_every: int = setting(2_000, "most steps between dev scores; each epoch also ends with one", TUNING)
    dev_examples: int = setting(1_000, "dev examples that are scored", TUNING)
    patience: int = setting(10, "stop after this many dev scores without a new best", TUNING)
    precision: str = setting(
        "auto", "auto is bf16 where the hardware has it", TUNING, choices=("auto", "bf16", "fp32")
    )

    def __post_init__(self) -> None:
        for known in flags_of(type(self)):
            value, name = getattr(self, known.name.removeprefix(self.prefix)), flag(known.name)
            if known.type in (int, float) and not value >= known.at_least:
                raise UserError(f"{name} must be at least {known.at_least}, not {value}.")
            if known.type in (int, float) and value > known.at_most:
                raise UserError(f"{name} must be at most {known.at_most:,}, not {value}.")
            if known.choices and value not in known.choices:
                raise UserError(f"{name} must be one of {', '.join(known.choices)}, not {value!r}.")
            if name.endswith("dropout") and value >= 1:
                raise UserError(f"{name} must be under 1, not {value}.")
