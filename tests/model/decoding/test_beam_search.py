from functools import partial

import numpy as np
import pytest
import torch
from support import CPU, answered, batch_of, untrained

from hopgraph.model.data.ragged import Ragged
from hopgraph.model.decoding import beam_search as searching
from hopgraph.model.decoding.beam_search import SpecialTokens, beam_search
from hopgraph.model.gmqs.decoder import Stepper
from hopgraph.model.gmqs.heads import NGramOdds
from hopgraph.model.gmqs.pointer import distribution
from hopgraph.model.gmqs.predicting import LEAST_LENGTH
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
    return candidates_of(table, default, beams=beams, **options)[0]


def candidates_of(table, default=None, *, beams=2, **options):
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
    # [A] is likelier in total, 0.33 against 0.32, but not word for word.
    table = {(): {A: 0.6, B: 0.4}, (A,): {END: 0.55, UNKNOWN: 0.45}, (B,): {C: 1.0}, (B, C): {END: 0.8}}
    assert search_table(table) == [B, C]


def test_length_limits():
    assert len(search_table({}, {END: 0.97, A: 0.01, B: 0.01, C: 0.01}, min_words=4)) == 4
    assert len(search_table({}, {A: 0.4, B: 0.3, C: 0.3}, max_words=5)) == 5


def test_no_trigram_repeats_and_no_unknown_word_is_written():
    answer = search_table({}, {UNKNOWN: 0.6, A: 0.3, B: 0.07, C: 0.03}, beams=1)
    assert answer == [A, A, A, B, A, A, C, A]


def test_greedy_search_runs_beside_the_beams_and_comes_second():
    table = {
        (): {A: 0.4, B: 0.35, C: 0.25},
        (A,): {A: 0.3, B: 0.2, END: 0.1},
        (A, A): {END: 0.1, UNKNOWN: 0.9},
    }
    best, *others = candidates_of(table)
    assert candidates_of(table, with_greedy=True) == [[B], [A, A], *others]
    assert best == [B]


def test_the_other_finished_answers_follow_the_best():
    table = {(): {A: 0.5, B: 0.3, C: 0.2}}
    assert candidates_of(table, beams=3) == [[A], [B], [C]]
    assert candidates_of({(): {A: 1.0}}, beams=3) == [[A]]


@pytest.mark.parametrize(("going_on", "answer"), [(0.4, [A, B, C]), (1e-4, [A, C])])
def test_a_wanted_length_is_reached_only_by_words_that_are_likely(going_on, answer):
    table = {(): {A: 1.0}, (A,): {C: 1 - going_on, B: going_on}, (A, B): {C: 1.0}}
    assert (search_table(table), search_table(table, wanted_words=3)) == ([A, C], answer)


def test_a_repeat_is_refused_at_the_start_of_a_word_and_never_inside_one():
    """A word is A, or B with C after it. Two words may not recur."""
    wished = [A, B, C, B, C, A, B, C]
    table = {tuple(wished[:length]): {word: 0.9, END: 0.1} for length, word in enumerate(wished)}
    special = SpecialTokens(END, [END], 2, torch.arange(7) != C)
    assert search_table(table, beams=1, special=special) == [A, B, C, B, C, A]


def context_of(system, rows):
    batch = batch_of(system, rows)
    return system.network.generator.remember(*system.network.read(batch)[:2], batch)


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
    expected = [beam_search(Remembering(uncached(system, row)), examples=1, **limits)[0][0] for row in rows]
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
    system = untrained(shards, beam_size=1, min_answer_words=3, max_answer_words=20, forecast=False, top_k=1)
    system.network.generator.pointer.vocabulary.bias[END] = 3.5  # so that some answers end by choice
    expected = [greedy(uncached(system, row), 3, 20) for row in rows]
    assert len({len(answer) for answer in expected}) > 1
    assert answered(system, rows).answers == expected


@torch.no_grad()
def test_each_answer_is_held_to_its_own_forecast_length(shards, rows):
    system = untrained(shards, min_answer_words=2, max_answer_words=20)
    system.network.generator.pointer.vocabulary.bias[END] = 50
    system.network.generator.pointer.switch.bias[0] = 20  # so that it ends as soon as it may
    forecast = NGramOdds(None, None, (torch.tensor([0.1, 5.5, 11.5, 99]) / LEAST_LENGTH).log())
    stepper = partial(Stepper, system.network.generator, context_of(system, rows[:4]))
    candidates = system.search(stepper, batch_of(system, rows[:4]), forecast)
    assert [len(best) for best, *_ in candidates] == [2, 6, 12, 20]


@pytest.mark.parametrize("guide", [True, False])
@pytest.mark.parametrize(
    ("every", "sizes"), [(1, [4] * 3 + [3] * 4 + [2] * 6 + [1] * 8), (8, [4] * 8 + [2] * 8 + [1] * 5)]
)
@torch.no_grad()
def test_finished_examples_are_dropped_and_the_host_looks_only_now_and_then(
    shards, rows, monkeypatch, every, sizes, guide
):
    system, fewest = untrained(shards, decoder_layers=2, guide=guide), torch.tensor([12, 2, 20, 6])
    system.network.generator.pointer.vocabulary.bias[END] = 50
    system.network.generator.pointer.switch.bias[0] = 8  # so that each ends as soon as it may
    generator, stepped = system.network.generator, []

    def search(rows, fewest):
        stepper = Stepper(generator, context_of(system, rows), beams=2)
        return beam_search(stepper, examples=len(rows), beams=2, min_words=fewest, max_words=20, device=CPU)

    alone = [search([row], least)[0] for row, least in zip(rows, fewest, strict=False)]
    monkeypatch.setattr(searching, "check_every", lambda device: every)
    generator.pointer.register_forward_pre_hook(lambda _, inputs: stepped.append(len(inputs[0]) // 2))
    assert search(rows[:4], fewest) == alone
    assert stepped == sizes


def test_between_those_looks_search_reads_nothing_back(shards, rows, monkeypatch):
    """Tensors on the meta device have no values, so the first read raises."""
    meta, stepped = torch.device("meta"), []
    system = untrained(shards, device=meta, checked_search=True, forecast_pull=2.0)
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
    monkeypatch.setattr(system, "search", lambda *_: [[answer]])
    (prediction,) = system.predict(rows[:1])
    assert len(prediction["answer"].splitlines()) == len(prediction["citations"]) == lines
