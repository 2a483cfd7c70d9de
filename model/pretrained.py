"""Loads Hugging Face models, by name or from a folder. No code that comes with a model is run."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from torch import Tensor

from ..errors import UserError
from .revisions import REVISIONS

_BATCH_TOKENS = {"cpu": 1_024, "cuda": 65_536}  # on a CPU, small batches have less padding and stay in cache
_CONFIG = ("config.json",)
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_VOCABULARIES = ("tokenizer.json", "merges.txt", "vocab.txt")


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn a failure to load `name` into a `UserError`, and silence warnings about replaced heads."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise UserError(
            f"The language model {name} cannot be loaded ({cause}). Give the name of a model on "
            "Hugging Face, or a folder that save_pretrained wrote."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def commit_of(name: str, revision: str | None = None) -> str | None:
    """The Hub commit that `name` resolves to, or None for a local folder."""
    # The Hub's cache keeps each commit's files in a folder named after the commit.
    config = transformers.utils.cached_file(name, "config.json", **_hub_options(name, revision, _CONFIG))
    return None if Path(name).is_dir() or config is None else Path(config).parent.name


def load_config(name: str, revision: str | None = None) -> Any:
    options = _hub_options(name, revision, _CONFIG)
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False, **options)
    return without_hub_kernels(config)


def without_hub_kernels(config: Any) -> Any:
    """Clear the config's choice of kernels. It may name Hub code, which transformers would fetch and run."""
    config._attn_implementation = config._experts_implementation = None  # this also clears nested configs
    return config


def load_model(kind: Any, config: Any, name: str | None, revision: str | None = None, **options: Any) -> Any:
    """Build a model with the Auto class `kind`. With no `name`, the caller must load the weights."""
    options = {"dtype": torch.float32, "trust_remote_code": False} | options
    if name is None:
        return kind.from_config(config, **options)
    # transformers would otherwise swap in GPU kernels from the Hub, which are downloaded code.
    options |= {"use_kernels": False, **_hub_options(name, revision, _WEIGHTS)}
    return kind.from_pretrained(name, config=config, **options)


def load_any_tokenizer(name: str, revision: str | None = None) -> Any:
    options = _hub_options(name, revision, _VOCABULARIES)
    return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False, **options)


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    """Load a tokenizer, and check that it can pad batches and give character offsets."""
    tokenizer = load_any_tokenizer(name, revision)
    if tokenizer.pad_token is None or not tokenizer.is_fast:
        raise UserError(f"{name} has no padding token or no fast tokenizer. Choose an encoder such as BERT.")
    tokenizer.padding_side = "right"
    return tokenizer


def padded_batches(tokens: Any, tokenizer: Any, device: torch.device) -> Iterator[tuple[list[int], Any]]:
    """Yield padded batches of inputs of similar length, each with its inputs' indexes in `tokens`."""
    order = sorted(range(len(tokens["input_ids"])), key=lambda index: -len(tokens["input_ids"][index]))
    while order:
        size = max(1, _BATCH_TOKENS[device.type] // len(tokens["input_ids"][order[0]]))
        indexes, order = order[:size], order[size:]
        batch = {name: [tokens[name][index] for index in indexes] for name in tokenizer.model_input_names}
        yield indexes, tokenizer.pad(batch, return_tensors="pt").to(device)


def _hub_options(name: str, revision: str | None, files: tuple[str, ...]) -> dict[str, Any]:
    """Options for `from_pretrained`: the pinned revision, and whether to stay offline.

    Once one of `files` is cached the Hub is not contacted, as with no network that takes minutes to fail.
    """
    if Path(name).exists():
        return {}
    revision = revision or REVISIONS.get(name)
    is_cached = any(isinstance(try_to_load_from_cache(name, file, revision=revision), str) for file in files)
    return {"revision": revision, "local_files_only": is_cached}


def fingerprint(weights: Iterable[Tensor]) -> str:
    """A hash of the weights. It identifies a model in a local folder, which has no revision."""
    digest = hashlib.sha256()
    for tensor in weights:
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()
