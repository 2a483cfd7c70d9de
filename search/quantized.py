"""The search's pretrained models, in 8-bit integers, for CTranslate2.

That is several times as fast as torch on a CPU, and takes a tenth of the time to import.
"""

import ctypes
import re
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import ctranslate2
from huggingface_hub import cached_assets_path, hf_hub_download
from tokenizers import Tokenizer

from ..errors import UserError

_FILES = ("config.json", "tokenizer.json", "model.safetensors")
# CTranslate2 loads it only at the first matrix product, so it is checked up front.
_CUBLAS = "libcublas.so.12"


def fetch(name: str, revision: str, file: str) -> Path:
    """The path of one of a model's files, downloaded from the Hub unless it is cached."""
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the Hub's client and its HTTP library share no base class
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"The model {name} cannot be loaded ({cause}). It downloads on first use.") from error


def quantized(name: str, revision: str) -> Path:
    """The folder of the converted model. It is made on first use, in Hugging Face's cache."""
    try:
        folder = cached_assets_path("hopgraph", name, revision) / "int8"
        if not folder.exists():
            _convert(name, revision, folder)
    except OSError as error:
        raise UserError(
            f"The 8-bit copy of {name} cannot be saved ({error}). "
            "Set HF_ASSETS_CACHE to a folder that can be written to."
        ) from error
    return folder


def _convert(name: str, revision: str, folder: Path) -> None:
    config, *_ = [fetch(name, revision, file) for file in _FILES]
    from ..model.pretrained import loading, without_hub_kernels  # imported late, since it loads torch

    class Converter(ctranslate2.converters.TransformersConverter):
        """Loads no kernels from the Hub, since a shared index can name an untrusted embedder."""

        def load_model(self, model_class: Any, path: str, config: Any, **options: Any) -> Any:
            config = without_hub_kernels(config)
            return model_class.from_pretrained(path, config=config, use_kernels=False, **options)

    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        converted = Path(scratch, folder.name)
        with loading(name):
            converter = Converter(str(config.parent), copy_files=["tokenizer.json"])
            converter.convert(str(converted), quantization="int8")
        with suppress(OSError):  # another process has made it in the meantime
            converted.rename(folder)


def load_tokenizer(folder: Path) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@cache
def placement(device: str) -> dict[str, Any]:
    """CTranslate2's arguments for a value of --device. "auto" chooses a GPU if one can be used."""
    if not (named := re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)):
        raise UserError(f"--device must be auto, cpu, cuda or cuda:N, not {device!r}.")
    count, number = ctranslate2.get_cuda_device_count(), int(named[1] or 0)
    if device == "cpu" or (device == "auto" and not count):
        return {"device": "cpu"}
    if number >= count:
        raise UserError(f"There is no {device}: {count} CUDA GPUs are visible here. Use --device cpu.")
    try:
        ctypes.CDLL(_CUBLAS)
    except OSError:
        obstacle = f"To search on a GPU, install CUDA 12's cuBLAS, and put {_CUBLAS} on LD_LIBRARY_PATH."
        if device != "auto":
            raise UserError(obstacle) from None
        print(f"{obstacle} Until then, the CPU is used.", file=sys.stderr)
        return {"device": "cpu"}
    return {"device": "cuda", "device_index": number, "compute_type": "auto"}
