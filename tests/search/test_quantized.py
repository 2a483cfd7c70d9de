"""The 8-bit models: where they run, their cache, and what the reader may answer."""

import pytest

from hopgraph.errors import UserError
from hopgraph.model.prompts import Prompt
from hopgraph.search import quantized
from hopgraph.search.reader import _span_of

placement = quantized.placement.__wrapped__


def test_a_gpu_is_used_only_with_its_library(monkeypatch, capsys):
    monkeypatch.setattr("ctranslate2.get_cuda_device_count", lambda: 2)
    monkeypatch.setattr(quantized, "_CUBLAS", "no-such-library.so")
    assert placement("auto") == {"device": "cpu"}
    assert "cuBLAS" in capsys.readouterr().err
    for device, cause in {"cuda": "cuBLAS", "cuda:2": "2 CUDA GPUs", "gpu": "must be auto"}.items():
        with pytest.raises(UserError, match=cause):
            placement(device)
    monkeypatch.setattr(quantized, "_CUBLAS", None)  # CDLL(None) is this process, which always loads
    assert placement("cuda:1") == {"device": "cuda", "device_index": 1, "compute_type": "auto"}


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(quantized, "cached_assets_path", lambda *_: tmp_path / "file")
    monkeypatch.setattr(quantized, "fetch", lambda *_: tmp_path)
    with pytest.raises(UserError, match="HF_ASSETS_CACHE"):
        quantized.quantized("some/model", "main")


@pytest.mark.parametrize(
    ("tokens", "answer"),
    [
        (["▁Micha", "<unk>", "▁Lem"], "Michał Lem"),
        (["▁1", ",", "250", "."], "1,250"),
        (["▁250"], None),
        (["▁pai"], None),
        (["▁euros", ".", "▁He"], None),
        (["▁Warsaw"], None),
    ],
)
def test_the_reader_gives_only_whole_words_of_one_sentence(tokens, answer):
    context = "Michał Lem paid 1,250 euros. He left."
    span = _span_of(tokens, Prompt("Who?", context, [(0, 28), (29, 37)]))
    assert (span and context[slice(*span)]) == answer
