import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import CPU

from hopgraph.model.hgn.answering import ReaderTask
from hopgraph.model.hgn.reader import MAX_ANSWER_TOKENS
from hopgraph.model.hgn.selector import Selection
from hopgraph.model.hgn.settings import paper
from hopgraph.model.training.optimiser import Optimiser

ROW = {
    "id": "x",
    "question": "What city?",
    "plain_titles": ["Amber", "Tern"],
    "sentences": [
        "It sold in 1990.",
        "It was by St.",
        "Corby, of AVON.",
        "It has 19 members.",
        "It is well.",
    ],
    "paragraphs": [0, 0, 0, 1, 1],
    "support": [2, 3],
    "answer": ["AVON"],
    "answerable": True,
}


def reader(language_model, **changes):
    torch.manual_seed(0)
    system = ReaderTask(
        replace(paper().reader, encoder=language_model, **changes), SimpleNamespace(device=CPU)
    )
    system.batcher.rankings["x", ROW["question"]] = [3, 0, 4]
    return system


def passages(system, row=ROW):
    """The row's training passage, in 40 random orders."""
    stored, chosen = json.loads(system.batcher.encode(row)["row"].tobytes())
    return [system.batcher.permuted(stored, chosen, np.random.default_rng(seed)) for seed in range(40)]


def labelled(passage):
    """The text of each span that is labelled as the answer."""
    return [
        passage.text[passage.offsets[first, 0] : passage.offsets[last, 1]] for first, last in passage.spans
    ]


def test_training_permutes_the_facts_with_the_selectors_worst_mistake(language_model):
    found = passages(reader(language_model))
    assert len({passage.text for passage in found}) == 6
    assert "Amber: Corby, of AVON. Tern: It has 19 members. Amber: It sold in 1990." in {
        p.text for p in found
    }
    assert all(labelled(passage) == ["AVON"] for passage in found)
    assert {passage.text for passage in passages(reader(language_model, by_paragraph=True))} == {
        "Amber: It sold in 1990. Corby, of AVON. Tern: It has 19 members.",
        "Tern: It has 19 members. Amber: It sold in 1990. Corby, of AVON.",
    }


@pytest.mark.parametrize(("answer", "support"), [("St. Corby", [1, 2, 3]), ("19", [2, 3]), ("990", [0, 3])])
def test_an_answer_is_found_across_a_sentence_break_and_as_a_whole_word_first(
    language_model, answer, support
):
    found = passages(reader(language_model), ROW | {"answer": [answer], "support": support})
    assert all(labelled(passage) == [answer] for passage in found)


def test_spans_are_a_distribution_over_spans_of_the_original(language_model):
    system = reader(language_model, by_paragraph=True)
    torch.nn.init.normal_(system.network.as_start.weight)
    long = ROW | {"sentences": [*ROW["sentences"][:4], "well " * 50]}
    short, longer = system.batcher.for_answering(ROW, [0, 2, 3]), system.batcher.for_answering(long, [3, 4])
    spans, *_ = system.network.eval().read(system.batcher.collate([short, longer]))
    torch.testing.assert_close(spans.exp().sum(dim=(1, 2)), torch.ones(2))
    originals = [*ROW["plain_titles"], *ROW["sentences"]]
    for text in labelled(short._replace(spans=(spans[0] > -1e3).nonzero().tolist())):
        assert any(text in original for original in originals)
    assert (spans[1] > -1e3).nonzero().diff().max() == MAX_ANSWER_TOKENS - 1

    # The end depends on the start: two starts rank the same two ends differently.
    first = int((short.blocks == 2).argmax())
    preference = spans[0, first : first + 2, first + 3] - spans[0, first : first + 2, first + 2]
    assert abs(preference[0] - preference[1]) > 1e-3

    # Padding changes nothing.
    alone, *_ = system.network.read(system.batcher.collate([short]))
    torch.testing.assert_close(spans[0, : alone.size(1), : alone.size(1)].exp(), alone[0].exp())


def test_the_selectors_question_type_decides_between_a_span_and_yes_or_no(language_model):
    scores = np.array([0, 0, 0.9, 0.8, 0.7])
    span, choice = reader(language_model).answer(
        [ROW, ROW], [Selection(scores, False), Selection(scores, True)]
    )
    # The reader is untrained, but must still quote a selected sentence or its title, and cite that sentence.
    assert set(span.sources) <= {2, 3, 4}
    cited = " ".join(ROW["sentences"][index] for index in span.sources)
    title = ROW["plain_titles"][ROW["paragraphs"][span.sources[0]]]
    assert span.text
    assert span.text in cited or span.text in title
    assert choice.text in ("yes", "no")


def test_an_answer_is_whole_words_and_names_its_sentence(language_model, monkeypatch):
    system, selection = reader(language_model), Selection(np.array([0.9, 0, 0, 0.8, 0]), False)
    passage = system.batcher.for_answering(ROW, selection.to_read(3))
    read = system.network.read
    for words, sentence in {"1990": 0, "19": 3, "Tern": 3}.items():
        start = re.search(rf"\b{words}\b", passage.text).end() - 1
        token = int(np.argmax(passage.offsets[:, 1] > start))  # the word's last piece
        spans = torch.full((1, len(passage.offsets), len(passage.offsets)), -1e4)
        spans[0, token, token] = 0
        monkeypatch.setattr(
            system.network, "read", lambda batch, spans=spans: read(batch)._replace(spans=spans)
        )
        (answer,) = system.answer([ROW], [selection])
        assert (answer.text, answer.sources) == (words, [sentence])


def test_each_loss_is_a_mean_over_the_rows_that_have_its_label(language_model):
    system = reader(language_model)
    span, choice = passages(system)[0], passages(system, ROW | {"answer": ["no"]})[0]
    mixed, spans, choices = (
        system.network.eval()(system.batcher.collate(passages))
        for passages in ([span] * 3 + [choice], [span], [choice])
    )
    assert min(spans["span"], choices["yes_no"]) > 0.1
    torch.testing.assert_close([mixed["span"], mixed["yes_no"]], [spans["span"], choices["yes_no"]])


def test_an_answer_that_the_passage_lacks_has_no_loss(language_model):
    system = reader(language_model)
    batch = system.batcher.collate(passages(system, ROW | {"answer": ["Frome"]})[:1])
    assert system.network(batch)["loss"] == 0


@pytest.mark.parametrize(
    ("strategy", "progress", "expected"),
    [
        ("head", 1, set()),
        ("unfreeze", 0, set()),
        ("unfreeze", 0.1, {"2"}),
        ("unfreeze", 1, {"1", "2"}),
        ("adapters", 1, {"adapter"}),
        ("full", 0, {"embeddings", "0", "1", "2"}),
    ],
)
def test_each_strategy_changes_only_its_own_weights(language_model, strategy, progress, expected):
    system = reader(language_model, strategy=strategy, layers=2)
    before = {name: weight.clone() for name, weight in system.network.named_parameters()}
    system.before_step(progress)
    Optimiser(system).step([(system.batcher.collate(passages(system)[:2]), 1)], 1e-3)
    changed = [name for name, weight in system.network.named_parameters() if not weight.equal(before[name])]
    inner = [
        name.removeprefix("model.bert.").removeprefix("encoder.layer.")
        for name in changed
        if ".bert." in name
    ]
    assert {
        "adapter" if ".up." in name or ".down." in name else name.split(".")[0] for name in inner
    } == expected
    assert "model.qa_outputs.weight" in changed


def test_adapters_follow_each_feed_forward_network_and_start_as_nothing(language_model):
    plain, adapted = reader(language_model), reader(language_model, strategy="adapters", adapter_width=5)
    batch = plain.batcher.collate(passages(plain)[:1])
    layers = adapted.network.model.bert.encoder.layer
    assert [layer.output.dense.down.out_features for layer in layers] == [5, 5, 5]
    torch.testing.assert_close(adapted.network.eval().read(batch)[0], plain.network.eval().read(batch)[0])
