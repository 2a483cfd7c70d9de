"""Whatever a reader's weights, its answer is a span of one sentence."""

import re

import pytest
import torch
import transformers
from support import CPU
from support.backbones import save_backbone
from support.multihop import save_language_model

from hopgraph.errors import UserError
from hopgraph.model.prompts import Prompt
from hopgraph.model.readers import load_reader

CONTEXT = "Tea: The kettle holds 1,500 grams. It is from Łódź, and it whistles."
SENTENCES = [(5, 34), (35, len(CONTEXT))]


def untrained(kind, shards, folder, seed):
    if kind == "extractive":
        model = transformers.AutoModelForQuestionAnswering.from_pretrained(save_language_model(folder, seed))
    else:
        size = len(transformers.AutoTokenizer.from_pretrained(save_backbone("t5", shards, folder)))
        torch.manual_seed(seed)
        config = transformers.GPT2Config(vocab_size=size, n_embd=16, n_layer=1, n_head=2, eos_token_id=1)
        model = transformers.GPT2LMHeadModel(config) if kind == "causal" else None
    if model:
        model.save_pretrained(folder)
    return load_reader(str(folder), CPU)


@pytest.mark.parametrize("kind", ["extractive", "encoder-decoder", "causal"])
def test_an_answer_is_whole_words_of_an_allowed_sentence(kind, shards, tmp_path):
    reader = untrained(kind, shards, tmp_path, seed=0)
    prompts = [
        Prompt(question, CONTEXT, [span]) for span in SENTENCES for question in ("What?", "Where is it from?")
    ]
    replies = reader.read(prompts)
    assert any(reply.answer for reply in replies)  # otherwise the loop below would check nothing
    for prompt, (answer, span, *_) in zip(prompts, replies, strict=True):
        ((first, last),) = prompt.sentences
        if answer:
            assert first <= span[0] < span[1] <= last
            assert answer == CONTEXT[slice(*span)]
            assert re.search(rf"(?<!\w){re.escape(answer)}(?!\w|,\d)", CONTEXT)


def test_a_model_that_cannot_answer_is_refused(tmp_path):
    with pytest.raises(UserError, match="not trained to answer"):
        load_reader(save_language_model(tmp_path), CPU)


@pytest.mark.parametrize(
    ("context", "question", "answer"),
    [
        (
            "Bad memory gives error number 1007. Report any other.",
            "Which error number does bad memory give?",
            "1007",
        ),
        ("The union was led by Lech Wałęsa until 1990.", "Who led the union?", "Lech Wałęsa"),
    ],
)
def test_an_answer_is_spelled_as_the_text_has_it(handbook, context, question, answer):
    assert handbook._search.reader.read([Prompt(question, context, [(0, len(context))])])[0].answer == answer
