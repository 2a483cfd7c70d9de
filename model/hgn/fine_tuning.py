"""Which of the language model's weights the reader trains (section 4)."""

from typing import Any

from torch import Tensor, nn

from ...errors import UserError
from .settings import ReaderSettings

UNFROZEN_BY = 0.15  # the share of the run after which gradual unfreezing has released every layer


class Adapter(nn.Module):
    """Dense, ReLU, dense, added to a feed-forward network's output. At first it adds nothing."""

    def __init__(self, dense: nn.Linear, width: int) -> None:
        super().__init__()
        self.dense = dense
        self.down, self.up = nn.Linear(dense.out_features, width), nn.Linear(width, dense.out_features)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, states: Tensor) -> Tensor:
        states = self.dense(states)
        return states + self.up(self.down(states).relu())


class FineTuning:
    """Changes `encoder` in place."""

    def __init__(self, encoder: Any, settings: ReaderSettings) -> None:
        self.pretrained: list[nn.Parameter] = list(encoder.parameters())
        self.top_down: list[nn.Module] = []
        encoder.requires_grad_(settings.strategy == "full")
        if settings.strategy == "unfreeze":
            layers = _layers(encoder, settings)
            if settings.layers > len(layers):
                raise UserError(f"{settings.encoder} has {len(layers)} layers. Lower --reader-layers.")
            self.top_down = layers[::-1][: settings.layers]
        elif settings.strategy == "adapters":
            for layer in _layers(encoder, settings):
                # A Transformer block's last linear layer ends its feed-forward network.
                name, dense = [pair for pair in layer.named_modules() if isinstance(pair[1], nn.Linear)][-1]
                layer.set_submodule(name, Adapter(dense, settings.adapter_width))

    def unfreeze(self, progress: float) -> None:
        """The head trains alone at first, and then the layers join it from the top."""
        for number, layer in enumerate(self.top_down, start=1):
            layer.requires_grad_(progress >= UNFROZEN_BY * number / len(self.top_down))


def _layers(encoder: Any, settings: ReaderSettings) -> list[Any]:
    for module in encoder.modules():
        if isinstance(module, nn.ModuleList) and len(module) == encoder.config.num_hidden_layers:
            return list(module)
    raise UserError(
        f"{settings.encoder} has no stack of separate layers. Use --reader-strategy head or full."
    )
