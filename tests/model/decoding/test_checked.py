"""Checked search: what it refuses, what it prefers, and how it ends."""

import backbone_support
import pytest
import torch
from support import CASES, CPU, untrained

from hopgraph.model.decoding.beam_search import SpecialTokens, beam_search
from hopgraph.model.decoding.checked import Check, CheckedStep, Checker, Draft
from hopgraph.model.decoding.splices import Splices, Stretch
from hopgraph.model.gmqs.settings import from_preset
from hopgraph.model.scoring.faults import find_faults
from hopgraph.pipeline.text import tokenize

SOURCE = ["The risk of severe late nosocomial infection was 12.5% in 1,200 men (p<.05), and 7 in two wards."]
WORDS = {"and", "or", "so", "it", "rose", "three", "nos", "we", "saw"}


def is_allowed(*pieces, source=SOURCE):
    checker, draft = Checker(source, WORDS.__contains__), Draft()
    for piece in pieces:
        if not (longer := checker.extend(draft, piece)):
            return False
        draft = longer[0]
    return True


@pytest.mark.parametrize(
    ("pieces", "allowed"),
    [
        ("It| was| 1|2|.|5|%", True),
        ("It| was| 12|.| So", False),  # only a part of the source's number
        ("It| was| 12|.|6", False),
        ("It| was| 7|.| So| ", True),
        ("It| was| 7|.|5", False),
        ("in| 1|,|200| men", True),
        ("in| 200", False),
        ("(|p|<|.|05|)", True),
        ("(|p|<|05", False),
        ("in| two| wards", True),
        ("in| three", False),
        ("It| was| nos|o|com|ial| ", True),
        ("It| was| our|o|com", False),
        ("It| was| noso| infection", False),
        ("We| saw| infection|s| ", True),
        ("the| the", False),
        ("men| and| men", False),
        ("late| infection|,| late| infection", False),
        ("the| risk| of| severe| late| rose|.| So| the| risk| of| severe", True),
        ("the| risk| of| severe| late| rose|.| So| the| risk| of| severe| late", False),
        ("the| risk| of| severe|-|late| rose|.| So| the| risk| of| severe|-|late| ", True),
        # It is refused at the word's first piece, and not in its middle.
        ("risk| of| severe| late| nosocomial| rose|.| So| risk| of| severe| late| nos", False),
        ("late| nosocomial| rose|.| So| late| nos|o|com|ial| ", True),
    ],
)
def test_what_is_refused(pieces, allowed):
    assert is_allowed(*pieces.split("|")) == allowed


@pytest.mark.parametrize("sentence", (CASES / "text/copied-words.txt").read_text().splitlines())
def test_a_copied_sentence_is_allowed_however_it_is_cut(sentence):
    assert is_allowed(*sentence, " ", source=[sentence])
    assert is_allowed(sentence, " ", source=[sentence])


class Scripted:
    """A model that gives each piece a probability by the piece before it. Piece 0 ends the answer."""

    def __init__(self, chances):
        self.pieces = [
            " ",
            "<unused>",
            "<start>",
            *dict.fromkeys(p for own in chances.values() for p in own if p != " "),
        ]
        self.table = torch.tensor(
            [[chances.get(a, {" ": 1.0}).get(b, 0.0) for b in self.pieces] for a in self.pieces]
        )

    def __call__(self, tokens, parents):
        return self.table[tokens]

    def keep(self, examples):
        pass

    def best(self, checker=None, **lengths):
        step = CheckedStep(self, [Check(checker, lambda _, at: self.pieces[at])]) if checker else self
        options = {"min_words": 1, "max_words": 8, "special": SpecialTokens(0, [0], 0)} | lengths
        (answer,) = beam_search(step, examples=1, beams=3, device=CPU, **options)
        return "".join(self.pieces[at] for at in answer)


def test_search_turns_back_from_a_number_that_the_source_lacks():
    model = Scripted(
        {"<start>": {"In": 1.0}, "In": {" 12": 0.9, " 7": 0.1}, " 12": {" men": 1.0}, " 7": {" men": 1.0}}
    )
    assert (model.best(), model.best(Checker(SOURCE))) == ("In 12 men", "In 7 men")


@pytest.mark.parametrize(("going_on", "answer"), [(0.4, "Stir well."), (1e-4, "Stir.")])
def test_a_wanted_length_is_reached_only_by_words_that_are_likely(going_on, answer):
    model = Scripted(
        {"<start>": {"Stir": 1.0}, "Stir": {".": 1 - going_on, " well": going_on}, " well": {".": 1.0}}
    )
    assert (model.best(), model.best(min_words=3), model.best(wanted_words=3)) == (
        "Stir.",
        "Stir well.",
        answer,
    )


@pytest.mark.parametrize(
    ("sentence", "splices"),
    [
        ("Put the dough in a warm place.", 0),
        ("Put the dough.", 0),
        ("Use a damp towel.", 0),  # from "using"
        ("Put the dough in a warm.", 1),
        ("Put the dough in a damp towel.", 1),
        ("Don't open the oven.", 0),
        ("Open the oven.", 3),  # the source has it only after a negation
        ("Place, using a damp towel.", 1),  # there it is a noun
        ("Be hot.", 1),  # only "can be"
        ("Put the oven can be hot.", None),
        ("Open a dough in a warm place, using.", None),  # runs on after a splice
        ("Put.", None),
    ],
)
def test_a_splice_is_where_a_sentence_leaves_its_source(sentence, splices):
    source = ["Put the dough in a warm place, using a damp towel.", "Don't open the oven."]
    source += ["Ovens can be hot."]
    counter, stretch, found = Splices(list(map(tokenize, source))), Stretch(), 0
    for word in tokenize(sentence.lower()):
        if not (longer := counter.extend(stretch, word)):
            found = None
            break
        stretch, found = longer[0], found + longer[1]
    assert found == splices


def test_a_sentence_is_cut_back_to_before_it_is_garbled():
    source = ["Put the dough in a warm place, using a damp towel.", "Leave a tray in the oven."]
    once, twice = "put the dough in a damp towel .", "put the dough in a damp towel , using a tray ."
    words = f"{twice} {once} choose a tray . put the oven towel . if a tray . {once}".split()
    kept = Splices(list(map(tokenize, source))).kept(words)
    assert (
        " ".join(words[at] for at in kept) == f"{once} {once} choose a tray . put the oven . put the dough ."
    )


@pytest.mark.parametrize("backbone", [None, "t5"])
def test_an_untrained_generator_neither_repeats_itself_nor_invents_numbers(shards, rows, backbone, tmp_path):
    def faults(is_checked):
        changes = {"checked_search": is_checked, "min_answer_words": 30}
        if backbone:
            system = backbone_support.untrained(
                backbone_support.save_backbone(backbone, shards, tmp_path), **changes
            )
        else:
            system = untrained(shards, **changes)
        answers = [own["answer"] for own in system.predict(rows)]
        assert all(answers)
        assert not is_checked or answers == [next(system.predict([row]))["answer"] for row in rows]
        return sum(sum(find_faults(*pair)) for pair in zip(rows, answers, strict=True))

    assert faults(True) == 0 < faults(False)


def test_turning_it_off_turns_off_what_needs_it():
    assert from_preset("gmqs-abs", "small", {"checked_search": False}).splice_cost == 0
    with pytest.raises(ValueError, match="need --checked-search"):
        from_preset("gmqs-abs", "paper", {"splice_cost": 2})
