"""BERT's forward pass, for the search's two small models.

transformers takes longer to import than a first answer may take, and pads its batches.
Shapes: T is the tokens of all the texts, end to end.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch import Tensor

from ..errors import UserError
from ..model.devices import has_bf16

_FILES = ("config.json", "tokenizer.json", "model.safetensors")


def fetch(name: str, revision: str) -> list[str]:
    """The paths of a model's files. Once they are cached, the Hub is not asked."""
    try:
        return [hf_hub_download(name, file, revision=revision) for file in _FILES]
    except Exception as error:  # the Hub's client and its HTTP library share no base class
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"The model {name} cannot be loaded ({cause}). It downloads on first use.") from error


class Bert:
    def __init__(self, name: str, revision: str, device: torch.device) -> None:
        config, tokenizer, weights = fetch(name, revision)
        self.config, self.device = json.loads(Path(config).read_text()), device
        self.tokenizer = Tokenizer.from_file(tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.weights = {name.removeprefix("bert."): tensor for name, tensor in load_file(weights).items()}
        self._is_placed = False

    def states(self, texts: Sequence[Encoding], *, first_only: bool = False) -> Tensor:
        """The last layer's, [T, width]. With `first_only`, each text's first token's, [text, width]."""
        self._place()
        lengths, layers = [len(text) for text in texts], self.config["num_hidden_layers"]
        columns = {
            "word": [id for text in texts for id in text.ids],
            "token_type": [kind for text in texts for kind in text.type_ids],
            "position": [place for length in lengths for place in range(length)],
        }
        ids = {name: torch.tensor(values, device=self.device) for name, values in columns.items()}
        embedded = [self.weights[f"embeddings.{name}_embeddings.weight"][ids[name]] for name in ids]
        states = self._norm("embeddings", embedded[0] + embedded[1] + embedded[2])
        for number in range(layers):
            layer, is_pruned = f"encoder.layer.{number}", first_only and number == layers - 1
            asking = states[ids["position"] == 0] if is_pruned else states
            queries = self._heads(
                f"{layer}.attention.self.query", asking, [1] * len(texts) if is_pruned else lengths
            )
            keys, values = (
                self._heads(f"{layer}.attention.self.{part}", states, lengths) for part in ("key", "value")
            )
            attended = torch.cat(list(map(F.scaled_dot_product_attention, queries, keys, values)), dim=2)
            attended = self.linear(f"{layer}.attention.output.dense", attended[0].transpose(0, 1).flatten(1))
            states = self._norm(f"{layer}.attention.output", attended + asking)
            inner = F.gelu(self.linear(f"{layer}.intermediate.dense", states))
            states = self._norm(f"{layer}.output", self.linear(f"{layer}.output.dense", inner) + states)
        return states

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return F.linear(inputs, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _heads(self, name: str, states: Tensor, lengths: list[int]) -> tuple[Tensor, ...]:
        """For each text, [1, head, token, size]."""
        projected = self.linear(name, states).unflatten(1, (self.config["num_attention_heads"], -1))
        return projected.transpose(0, 1)[None].split(lengths, dim=2)

    def _norm(self, name: str, states: Tensor) -> Tensor:
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return F.layer_norm(states, scale.shape, scale, shift, self.config["layer_norm_eps"])

    def _place(self) -> None:
        """At first use, so that a worker that is given no work takes none of a GPU's memory."""
        if not self._is_placed:
            dtype = torch.bfloat16 if has_bf16(self.device) else torch.float32
            self.weights = {name: tensor.to(self.device, dtype) for name, tensor in self.weights.items()}
            self._is_placed = True
