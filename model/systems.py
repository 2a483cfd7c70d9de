"""The table of models. Their code is imported only when used, so that the command line starts at once."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..errors import UserError
from ..pipeline.datasets import ANSWER, SUPPORT
from .gmqs import settings as gmqs
from .gmqs.settings import Variant
from .hgn import settings as hgn
from .prediction import Predictor
from .settings import Setting

if TYPE_CHECKING:
    from .training.loop import Training
    from .training.run import Run


@dataclass(frozen=True)
class System:
    """A model that `train --model` can name."""

    module: str  # has `train(training, variant, changes)` and `load(run, variant, changes)`
    settings: list[Setting]  # what `changes` may hold
    label: str = ANSWER  # the label that its shards must have
    variant: Any = None  # tells apart the models that share a module
    defaults: Callable[[str], dict[str, Any]] = gmqs.defaults  # each setting's value in a preset

    def train(self, training: "Training", changes: dict[str, Any]) -> None:
        import_module(self.module, __package__).train(training, self.variant, changes)


SYSTEMS = {
    "gmqs-ext": System(".gmqs.system", gmqs.SETTINGS, variant=Variant(has_generator=False)),
    "gmqs-abs": System(
        ".gmqs.system", gmqs.SETTINGS, variant=Variant(has_extractor=False, is_abstractive=True)
    ),
    "gmqs-ext-joint": System(".gmqs.system", gmqs.SETTINGS, variant=Variant()),
    "gmqs-abs-joint": System(".gmqs.system", gmqs.SETTINGS, variant=Variant(is_abstractive=True)),
    "hgn": System(".hgn.system", hgn.SETTINGS, label=SUPPORT, defaults=hgn.defaults),
}


def find_system(model: str) -> System:
    if model not in SYSTEMS:
        raise UserError(f"The model must be one of {', '.join(SYSTEMS)}, not {model!r}.")
    return SYSTEMS[model]


def load_predictor(run: "Run", changes: dict[str, Any]) -> Predictor:
    system = find_system(run.model)
    return import_module(system.module, __package__).load(run, system.variant, changes)
