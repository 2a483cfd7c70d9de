"""The most memory that a training step's tensors need, counted on the meta device, with no GPU.

It counts fp32 and unfused attention, so a GPU in bf16 needs less. It leaves out CUDA's own memory.
"""

import argparse
import weakref
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..model.data.arrays import stack
from ..model.data.sampler import micro_batches
from ..model.devices import to_device
from ..model.gmqs.batch import collate
from ..model.gmqs.settings import Settings, base
from ..model.gmqs.task import WordTask
from ..model.systems import SYSTEMS
from ..pipeline.row import Row
from ..pipeline.shards import END, Vocabulary

COPIES_PER_WEIGHT = 4  # the weight itself, its gradient, and Adam's two moments


class PeakMemory(TorchDispatchMode):
    """While active, records the largest total size in bytes of the live tensors that operations return."""

    def __init__(self) -> None:
        super().__init__()
        self.alive: weakref.WeakSet = weakref.WeakSet()
        self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.alive.update(
            tensor.untyped_storage() for tensor in tree_leaves(result) if torch.is_tensor(tensor)
        )
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.alive))
        return result


def worst_case_row(settings: Settings, words: int) -> Row:
    """A row with as many sentences as the settings allow, each of `words` tokens.

    The question, the answer and the first sentence are as long as the settings allow.
    """
    count, longest = settings.max_sentences, [END + 1] * settings.max_sentence_words
    return {
        "question": "Why?",  # the texts choose only the labels, which take the same memory whatever they are
        "sentences": ["It is so."] * count,
        "answer": ["It is so."],
        "word_ids": [longest, longest, *[longest[:words]] * (count - 1)],
        "answer_ids": [END + 1] * settings.max_answer_words,
        "paragraphs": [0] * count,
        "relevance": [0] * count,
        "neighbours": [[0]] * count,
        "similarities": [[0]] * count,
        "topics": [0] * (count + 1),
        "clusters": [[{"node": node, "start": 0, "end": 0} for node in range(count + 1)]],
        "oracles": [[0]],
    }


def peak_gib(settings: Settings, words: int) -> float:
    spellings, meta = list(map(str, range(settings.vocabulary_size))), torch.device("meta")
    vocabulary = Vocabulary(spellings, spellings, [settings.min_word_examples] * len(spellings))
    task = WordTask(SYSTEMS["gmqs-abs-joint"].variant, settings, vocabulary, meta)
    example = task.batcher.encode(worst_case_row(settings, words))
    sizes = example["size"].repeat(settings.batch_size, axis=0)
    largest = max(map(len, micro_batches(np.arange(len(sizes)), sizes, task.batcher.fits)))
    with PeakMemory() as counted:
        task.network(to_device(collate(stack([example] * largest)), meta))["loss"].backward()
    return (
        counted.peak + COPIES_PER_WEIGHT * sum(weights.nbytes for weights in task.network.parameters())
    ) / 2**30


def main() -> None:
    argparse.ArgumentParser(prog="python -m hopgraph.benchmarks.memory", description=__doc__).parse_args()
    print("| `base`, 96 sentences of | GiB | With no limit on a batch |\n|---|---|---|")
    for words in (3, 10, 21, 26, 42, 48):
        bounded, whole = (
            peak_gib(settings, words) for settings in (base(), replace(base(), batch_tokens=2**31))
        )
        print(f"| {words} tokens | {bounded:.1f} | {whole:.1f} |", flush=True)


if __name__ == "__main__":
    main()
