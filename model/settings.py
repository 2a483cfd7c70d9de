"""The settings that every model has. The command line's flags are made from the fields of these classes."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from ..errors import UserError

PRESET_NAMES = ("tiny", "small", "base", "paper")


def setting(
    default: Any, help: str, *, at_least: float = 1, at_most: float = math.inf, choices: tuple[str, ...] = ()
) -> Any:
    return field(default=default, metadata={"help": help, "range": (at_least, at_most), "choices": choices})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class LoopSettings:
    """What the training loop reads."""

    prefix: ClassVar[str] = ""  # of the flags

    batch_size: int = setting(32, "examples in a step")
    learning_rate: float = setting(1e-4, "Adam's peak learning rate", at_least=0)
    warmup_steps: int = setting(1_000, "steps to reach it (at most a tenth of the run)")
    decay: bool = setting(False, "lower the learning rate linearly, to zero at the end of the run")
    dropout: float = setting(0.1, "dropout rate", at_least=0)
    epochs: int = setting(20, "most passes over the training split")
    dev_every: int = setting(2_000, "most steps between dev scores; each epoch also ends with one")
    dev_examples: int = setting(1_000, "dev examples that are scored")
    patience: int = setting(10, "stop after this many dev scores without a new best")
    precision: str = setting(
        "auto", "auto is bf16 where the hardware has it", choices=("auto", "bf16", "fp32")
    )

    def __post_init__(self) -> None:
        for own in fields(self):
            value, name = getattr(self, own.name), flag(self.prefix + own.name)
            (at_least, at_most), choices = own.metadata["range"], own.metadata["choices"]
            if own.type in (int, float) and not value >= at_least:
                raise UserError(f"{name} must be at least {at_least}, not {value}.")
            if own.type in (int, float) and value > at_most:
                raise UserError(f"{name} must be at most {at_most:,}, not {value}.")
            if choices and value not in choices:
                raise UserError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
        if self.dropout >= 1:
            raise UserError(f"{flag(self.prefix + 'dropout')} must be under 1, not {self.dropout}.")


LOOP_SETTINGS = [own.name for own in fields(LoopSettings)]


def refuse_others(changes: dict[str, Any], allowed: Collection[str], model: str) -> None:
    for name in changes:
        if name not in allowed:
            raise UserError(f"{flag(name)} does not apply to {model}. --help lists each model's flags.")
