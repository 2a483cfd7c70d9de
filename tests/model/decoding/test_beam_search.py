import numpy as np
import pytest
import torch
from support import CPU, answered, batch_of, untrained

from hopgraph.model.data.ragged import Ragged
from hopgraph.model.decoding import beam_search as searching
from hopgraph.model.decoding.beam_search import beam_search
from hopgraph.model.gmqs.decoder import Stepper
from hopgraph.model.gmqs.pointer import distribution
from hopgraph.pipeline.shards import END, START, UNKNOWN

A, B, C = 4, 5, 6


class Remembering:
    """A step function that keeps no cache: it hands each beam's whole answer so far to `next_word`."""

    def __init__(self, next_word):
        self.next_word, self.answers = next_word, None

    def __call__(self, words, parents):
        pairs = zip(words.tolist(), parents.tolist(), strict=True)
        self.answers = [() if word == START else (*self.answers[parent], word) for word, parent in pairs]
        return torch.stack([self.next_word(answer) for answer in self.answers])


def search_table(table, default=None, *, beams=2, **options):
    def next_word(answer):
        chances = table.get(answer, default or {END: 1.0})
        return torch.tensor([chances.get(word, 0.0) for word in range(7)])

    options = {"min_words": 1, "max_words": 8} | options
    return beam_search(Remembering(next_word), examples=1, beams=beams, device=CPU, **options)[0]


def test_a_beam_finds_what_greedy_search_misses():
    table = {(): {A: 0.6, B: 0.4}, (A,): {END: 0.4, B: 0.3, C: 0.3}, (B,): {C: 1.0}}
    assert search_table(table, beams=1) == [A]
    assert search_table(table, beams=2) == [B, C]


def test_scores_are_normalised_by_length():
    # [A] is likelier in total, 0.33 against 0.32, but its mean log-probability is lower.
    table = {(): {A: 0.6, B: 0.4}, (A,): {END: 0.55, UNKNOWN: 0.45}, (B,): {C: 1.0}, (B, C): {END: 0.8}}
    assert search_table(table) == [B, C]


def test_length_limits():
    assert len(search_table({}, {END: 0.97, A: 0.01, B: 0.01, C: 0.01}, min_words=4)) == 4
    assert len(search_table({}, {A: 0.4, B: 0.3, C: 0.3}, max_words=5)) == 5


def test_no_trigram_repeats_and_no_unknown_word_is_written():
    answer = search_table({}, {UNKNOWN: 0.6, A: 0.3, B: 0.07, C: 0.03}, beams=1)
    assert answer == [A, A, A, B, A, A, C, A]


def context_of(system, rows):
    batch = batch_of(system, rows)
    return system.network.generator.prepare_context(*system.network.read(batch)[:2], batch)


def uncached(system, row):
    """The next word's probabilities by the training path, which reads the whole answer again."""
    context = context_of(system, [row])

    def next_word(answer):
        words = torch.tensor([*answer, END])
        steps = Ragged.from_lengths(np.array([len(words)]))
        choice = system.network.generator(words, steps, context)
        return distribution(choice, context.source.words.expand(len(words), -1))[-1]

    return next_word


@torch.no_grad()
def test_cached_steps_equal_uncached_ones_when_beams_swap(shards, rows):
    system = untrained(shards, decoder_layers=2)
    context = context_of(system, rows[:1])
    cached = Stepper(system.network.generator, context, beams=3)
    plain = Remembering(uncached(system, rows[0]))
    words, parents = torch.full((3,), START), torch.arange(3)
    for position in range(8):
        torch.testing.assert_close(cached(words, parents), plain(words, parents))
        # Runs of source words, so that the copy cues come into play.
        words, parents = context.source.words[0, torch.randint(2, (3,)) + position], torch.randint(3, (3,))


@torch.no_grad()
def test_batched_cached_search_equals_uncached_search(shards, rows):
    system = untrained(shards, beam_size=3, min_answer_words=3, max_answer_words=12)
    limits = {"beams": 3, "min_words": 3, "max_words": 12, "device": CPU}
    expected = [beam_search(Remembering(uncached(system, row)), examples=1, **limits)[0] for row in rows]
    assert answered(system, rows).answers == expected


def greedy(next_word, min_words, max_words):
    answer = []
    while len(answer) < max_words:
        trigrams = set(zip(answer, answer[1:], answer[2:], strict=False))
        word = next(
            word
            for word in next_word(answer).argsort(descending=True).tolist()
            if (word > END or (word == END and len(answer) >= min_words))
            and (*answer[-2:], word) not in trigrams
        )
        if word == END:
            break
        answer.append(word)
    return answer


@torch.no_grad()
def test_a_beam_of_one_is_greedy_search(shards, rows):
    system = untrained(shards, beam_size=1, min_answer_words=3, max_answer_words=20)
    system.network.generator.pointer.vocabulary.bias[END] = 3.5  # so that some answers end by choice
    expected = [greedy(uncached(system, row), 3, 20) for row in rows]
    assert len({len(answer) for answer in expected}) > 1
    assert answered(system, rows).answers == expected


@pytest.mark.parametrize("guide", [True, False])
@pytest.mark.parametrize(
    ("every", "sizes"), [(1, [4] * 3 + [3] * 4 + [2] * 6 + [1] * 8), (8, [4] * 8 + [2] * 8 + [1] * 5)]
)
@torch.no_grad()
def test_finished_examples_are_dropped_at_each_periodic_check(shards, rows, monkeypatch, every, sizes, guide):
    system = untrained(shards, decoder_layers=2, guide=guide)
    generator, stepped = system.network.generator, []
    generator.pointer.vocabulary.bias[END] = 50
    generator.pointer.switch.bias[0] = 8  # so that each ends as soon as it may

    class HeldBack(Stepper):
        """Keeps each example from ending before it has its `fewest` words."""

        def __call__(self, words, parents):
            is_early = (self.position < self.fewest).repeat_interleave(2)
            probabilities = super().__call__(words, parents)
            probabilities[is_early, END] = 0
            return probabilities

        def keep(self, examples):
            super().keep(examples)
            self.fewest = self.fewest[examples]

    def search(rows, fewest):
        stepper = HeldBack(generator, context_of(system, rows), beams=2)
        stepper.fewest = torch.tensor(fewest)
        return beam_search(stepper, examples=len(rows), beams=2, min_words=1, max_words=20, device=CPU)

    fewest = [12, 2, 20, 6]
    alone = [search([row], [least])[0] for row, least in zip(rows, fewest, strict=False)]
    monkeypatch.setattr(searching, "check_every", lambda device: every)
    generator.pointer.register_forward_pre_hook(lambda _, inputs: stepped.append(len(inputs[0]) // 2))
    assert search(rows[:4], fewest) == alone
    assert stepped == sizes


def test_search_reads_nothing_from_the_device_between_its_checks(shards, rows, monkeypatch):
    """Tensors on the meta device have no values, so the first read raises."""
    meta, stepped = torch.device("meta"), []
    system = untrained(shards, device=meta)
    system.network.generator.pointer.register_forward_pre_hook(lambda *_: stepped.append(1))
    with pytest.raises((NotImplementedError, RuntimeError), match="nonzero"):
        answered(system, rows)
    assert len(stepped) == searching.GPU_CHECK_EVERY > 1


@pytest.mark.parametrize(("whole_sentences", "limit", "lines"), [(True, 0, 1), (True, 1, 2), (False, 0, 2)])
def test_a_sentence_that_the_limit_cut_short_is_dropped(
    shards, rows, monkeypatch, whole_sentences, limit, lines
):
    answer = [*rows[0]["word_ids"][1], *rows[0]["word_ids"][2][:3]]
    limits = {"min_answer_words": 1, "max_answer_words": len(answer) + limit, "min_word_examples": 1}
    system = untrained(shards, whole_sentences=whole_sentences, **limits)
    monkeypatch.setattr("hopgraph.model.gmqs.task.beam_search", lambda *_, **__: [answer])
    (prediction,) = system.predict(rows[:1])
    assert len(prediction["answer"].splitlines()) == len(prediction["citations"]) == lines
    assert prediction["answer"].splitlines()[0] == rows[0]["sentences"][0]
