"""A backbone's decoder, one token at a time, for beam search.

Shapes: b example, k beam, t token that is fed, D the backbone's width, v vocabulary.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from inspect import signature
from typing import Any

from torch import Tensor, nn

from .network import BackboneNetwork, EncodedSource

_SOURCE_ARGUMENTS = {"key_value_states", "encoder_hidden_states"}  # as transformers' models name it


class BackboneStepper:
    """Next-token probabilities for `beam_search`, keeping what earlier steps computed.

    An example's beams are one row of queries to its source. `generate` copies the source for each beam, and
    on a CPU reading those copies takes longer than the rest of a step.
    """

    def __init__(self, network: BackboneNetwork, source: EncodedSource, beams: int) -> None:
        self.network, self.source, self.beams = network, source, beams
        self.cross_attentions = list(_innermost_readers(network.backbone.get_decoder()))
        self.written = source.paragraphs.new_zeros(len(source.states) * beams)  # sentences
        self.cache: Any = None
        # transformers renamed it between the versions that we run on.
        self.name = (
            "cache" if "cache" in signature(network.backbone.forward).parameters else "past_key_values"
        )

    def keep(self, examples: Tensor) -> None:
        self.source = EncodedSource(*(tensor[examples] for tensor in self.source))
        self.cache.cross_attention_cache.reorder_cache(examples)

    def __call__(self, tokens: Tensor, parents: Tensor) -> Tensor:
        """Beam i continues beam `parents[i]` with `tokens[i]`: [b × k] each, to [b × k, v]."""
        if self.cache is None:
            fed = tokens.new_tensor(self.network.prompt).expand(len(tokens), -1)
        else:
            fed = tokens[:, None]
            self.cache.self_attention_cache.reorder_cache(parents)
            self.written = self.written[parents] + self.network.ends_sentence(tokens)
        written = self.written[:, None].expand_as(fed).reshape(len(self.source.states), -1)
        with self._sharing_sources():
            output = self.network.decode(self.source, fed, written, use_cache=True, **{self.name: self.cache})
        self.cache = output[self.name]
        return output.logits[:, -1].float().softmax(dim=1)

    @contextmanager
    def _sharing_sources(self) -> Iterator[None]:
        """Cross-attention gets [b, k × t, D] in place of [b × k, t, D]. It does not go by position."""
        examples = len(self.source.states)

        def fold(_: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]] | None:
            if all(kwargs.get(name) is None for name in _SOURCE_ARGUMENTS):  # self-attention
                return None
            states = args[0] if args else kwargs.pop("hidden_states")
            return (states.reshape(examples, -1, states.size(2)), *args[1:]), kwargs

        def unfold(_: nn.Module, args: tuple, output: tuple) -> tuple:
            return output[0].reshape(examples * self.beams, -1, output[0].size(2)), *output[1:]

        with ExitStack() as hooks:
            for module in self.cross_attentions:
                hooks.enter_context(module.register_forward_pre_hook(fold, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(unfold))
            yield


def _innermost_readers(module: nn.Module) -> Iterator[nn.Module]:
    """The modules that can be given the source, and hand it to no other."""
    inner = [reader for child in module.children() for reader in _innermost_readers(child)]
    if not inner and _SOURCE_ARGUMENTS & signature(module.forward).parameters.keys():
        inner = [module]
    yield from inner
