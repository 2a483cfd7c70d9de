"""Hugging Face models, by name or folder. No code that comes with a model is run."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from ..errors import UserError


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Quietly: transformers would otherwise report each head that we replace."""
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


def commit_of(name: str, revision: str | None) -> str | None:
    """The hub's cache keeps each commit's files in a folder named after it."""
    config = transformers.utils.cached_file(name, "config.json", revision=revision)
    return None if Path(name).is_dir() or config is None else Path(config).parent.name


def load_model(kind: Any, config: Any, name: str | None, **options: Any) -> Any:
    """`kind` is an Auto class. With no `name`, the weights are left for the caller to load."""
    options |= {"dtype": torch.float32, "trust_remote_code": False}
    if name is None:
        return kind.from_config(config, **options)
    # transformers would otherwise swap in GPU kernels from the Hub, which are downloaded code.
    return kind.from_pretrained(name, config=config, use_kernels=False, **options)


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if tokenizer.pad_token is None or not tokenizer.is_fast:
        raise UserError(f"{name} has no padding token or no fast tokenizer. Choose an encoder such as BERT.")
    tokenizer.padding_side = "right"
    return tokenizer


def fingerprint(weights: Iterable[Tensor]) -> str:
    """A folder has no revision, and may be written again."""
    digest = hashlib.sha256()
    for tensor in weights:
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()
