"""From a GMQS answer back to what made it: the pointer's choices, word by word.

Shapes: a answer step, s source word, q question word.
"""

from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...pipeline.shards import END
from ..devices import to_device
from ..ragged import Ragged
from ..trace import Origin
from .batch import Batch
from .generator import Context, Generator
from .pointer import Choice


def pointer_shares(generator: Generator, answers: list[list[int]], context: Context, batch: Batch) -> Tensor:
    """gmqs-abs has no extractor. A sentence's score is its mean share of α̂ over the answer."""
    choice, steps = _replay(generator, answers, context)
    copy = choice.copy[:, batch.questions.mask.size(1) :]
    shares = batch.documents.pack(steps.mean(F.normalize(copy, p=1, dim=1, eps=1e-30)))
    return batch.sentences.pad(shares).sum(dim=1)


def word_origins(generator: Generator, answer: list[int], spelt: list[str], context: Context) -> list[Origin]:
    """The largest of eq. 34's three terms for each word, in a batch of one example."""
    choice, source = _replay(generator, [answer], context)[0], context.source
    generated = choice.vocabulary(choice.merged).softmax(dim=1) * choice.log_generate.exp()[:, None]
    asked = source.question.projected.size(1)  # q
    origins = []
    for step, (word, text) in enumerate(zip(answer, spelt, strict=True)):
        copied = choice.copy[step] * (source.words[0] == word)  # [s]
        sentence = int(source.word_sentences[0, copied[asked:].argmax()])
        terms = {
            None: generated[step, word : word + 1].sum().item(),  # 0 for a word outside the vocabulary
            0: copied[:asked].sum().item(),
            sentence + 1: copied[asked:].sum().item(),
        }
        node = max(terms, key=terms.__getitem__)
        origins.append(Origin(text, node, terms[node] / sum(terms.values())))
    return origins


def _replay(generator: Generator, answers: list[list[int]], context: Context) -> tuple[Choice, Ragged]:
    device, ended = context.source.words.device, [[*answer, END] for answer in answers]
    steps = to_device(Ragged.from_lengths(np.array([len(answer) for answer in ended])), device)
    return generator(torch.tensor(list(chain.from_iterable(ended)), device=device), steps, context), steps
